"""Adds the destinations of notifications, their outbox, and the statuses that they report."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "destinations",
        sa.Column("id", ID, primary_key=True),
        sa.Column(
            "repository_id", sa.BigInteger(), sa.ForeignKey("repositories.id"), nullable=False
        ),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("address", "events")),
        *(sa.Column(name, sa.Double()) for name in ("delivered_at", "failed_at")),
        sa.Column("failure", sa.Text()),
    )
    op.create_table(
        "outbox",
        sa.Column("id", ID, primary_key=True),
        sa.Column(
            "destination_id",
            ID,
            sa.ForeignKey("destinations.id", ondelete="CASCADE"),
            nullable=False,
        ),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("key", "message")),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), index=True),
        sa.Column("tries", ID, nullable=False),
        sa.UniqueConstraint("destination_id", "key"),
    )
    op.create_table(
        "branch_statuses",
        sa.Column(
            "repository_id", sa.BigInteger(), sa.ForeignKey("repositories.id"), primary_key=True
        ),
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("kind", "name")),
        sa.Column("status", sa.Text(), nullable=False),
    )
