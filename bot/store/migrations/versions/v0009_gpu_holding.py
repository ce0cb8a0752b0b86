"""Adds the jobs that runners prepare, when attempts released their GPUs, and the GPUs' use."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("runners", sa.Column("preparing", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("attempts", sa.Column("released_at", sa.Double()))
    op.drop_index("ix_attempts_started", "attempts")
    covered = ["started_at", "released_at", "finished_at", "gpu_count", "run_id", "job"]
    op.create_index("ix_attempts_started", "attempts", covered)
    op.create_table(
        "gpu_use",
        sa.Column("id", ID, primary_key=True),
        sa.Column("run_id", ID, sa.ForeignKey("runs.id"), nullable=False, index=True),
        sa.Column("started_at", sa.Double(), nullable=False, index=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("job", "step")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("seconds", "idle_seconds")),
    )
