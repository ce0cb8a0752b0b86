"""Adds the runs and jobs of Actions that Flopgate's machines serve."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(name: str, *kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *kind, nullable=False, **options)


def upgrade() -> None:
    op.add_column("repositories", sa.Column("actions_config", sa.Text()))
    op.add_column("attempts", sa.Column("jit_runner", sa.Text()))
    op.create_table(
        "served_runs",
        required("subject_id", INTEGER, sa.ForeignKey("subjects.id"), primary_key=True),
        required("repository_id", sa.BigInteger(), sa.ForeignKey("repositories.id")),
        required("id", sa.BigInteger()),
        required("head_sha", sa.Text(), index=True),
        sa.Column("pull_number", INTEGER, index=True),
        required("read_at", sa.Double()),
        sa.Column("rerun_whole", sa.Boolean()),
        *(required(name, sa.Boolean()) for name in ("follows_pull", "read_wanted")),
        *(required(name, INTEGER) for name in ("confirmed_attempt", "cancelled_attempt")),
        *(sa.Column(name, sa.Text()) for name in ("run", "origin", "live_pull", "rerun_problem")),
        *(sa.Column(name, sa.Double()) for name in ("cancel_sent_at", "rerun_at", "rerun_sent_at")),
    )
    op.create_table(
        "served_jobs",
        sa.Column("id", sa.BigInteger(), primary_key=True, autoincrement=False),
        required("subject_id", INTEGER, sa.ForeignKey("subjects.id"), index=True),
        required("job", sa.Text()),
        sa.Column("runner_name", sa.Text(), index=True),
        *(required(name, sa.Double()) for name in ("seen_at", "changed_at")),
        required("rerun_requested", sa.Boolean()),
    )
