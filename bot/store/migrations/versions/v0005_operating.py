"""Adds API tokens, rotated runner tokens, rate-limit pauses, and what runs are filtered by."""

import json
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

BATCH = 1000


def upgrade() -> None:
    op.create_table(
        "api_tokens",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("token_hash", sa.Text(), nullable=False, unique=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("role", "repositories")),
        sa.Column("created_at", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Double()) for name in ("expires_at", "used_at")),
    )
    op.create_table(
        "rate_limit_pauses",
        sa.Column("installation_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("until", sa.Double(), nullable=False),
    )
    op.add_column("runners", sa.Column("previous_token_hash", sa.Text(), index=True))
    op.add_column("runners", sa.Column("previous_token_until", sa.Double()))

    op.add_column("runs", sa.Column("repository_id", sa.BigInteger()))
    for name in ("event", "branch", "verdict"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.execute(
        "UPDATE runs SET (repository_id, event, branch) = "
        "(SELECT repository_id, event, branch FROM subjects WHERE subjects.id = runs.subject_id)"
    )
    _fill_verdicts()
    op.drop_index("ix_runs_author", "runs")
    filters = ("author", "branch", "verdict", "event", "repository_id")
    for name in filters:
        others = [each for each in filters if each != name]
        op.create_index(f"ix_runs_by_{name}", "runs", [name, "id", *others])


def _fill_verdicts() -> None:
    connection, last = op.get_bind(), 0
    batch = sa.text(
        f"SELECT id, reports, superseded FROM runs WHERE id > :last ORDER BY id LIMIT {BATCH}"
    )
    while rows := connection.execute(batch, {"last": last}).all():
        verdicts = [
            {"id": row.id, "verdict": _verdict(row.reports, row.superseded)} for row in rows
        ]
        connection.execute(sa.text("UPDATE runs SET verdict = :verdict WHERE id = :id"), verdicts)
        last = rows[-1].id


def _verdict(reports: str, superseded: str | None) -> str:
    verdict = "queued"
    with suppress(LookupError, TypeError, ValueError):  # It has no report yet, or a damaged one.
        verdict = json.loads(reports)[-1]["verdict"]
    return "cancelled" if superseded and verdict in ("queued", "running") else verdict
