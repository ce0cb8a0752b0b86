"""Adds the node on which a cluster ran an attempt, and the nodes that a cluster is to avoid."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("node", sa.Text()))
    avoided = sa.Column("avoided_nodes", sa.Text(), nullable=False, server_default="{}")
    op.add_column("runners", avoided)
