"""Adds the times of sharded jobs' tests, and which of them each run goes by."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "test_times",
        sa.Column("id", ID, primary_key=True),
        sa.Column(
            "repository_id", sa.BigInteger(), sa.ForeignKey("repositories.id"), nullable=False
        ),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("job_id", "leg_key")),
        *(
            sa.Column(name, sa.Double(), nullable=False)
            for name in ("recorded_at", "seconds", "longest")
        ),
        sa.Column("times", sa.Text(), nullable=False),
    )
    op.create_index("ix_test_times_leg", "test_times", ["repository_id", "job_id", "leg_key"])
    op.create_table(
        "test_time_pins",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("times_id", ID, sa.ForeignKey("test_times.id"), primary_key=True, index=True),
    )
