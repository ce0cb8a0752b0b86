"""Adds bisections."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "bisections",
        sa.Column("subject_id", ID, sa.ForeignKey("subjects.id"), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("plan", "trials")),
        sa.Column("stopped", sa.Text()),
        sa.Column("going", sa.Boolean(), nullable=False),
    )
