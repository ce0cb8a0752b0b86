"""Deletes what is older than the operator wants to keep."""

from collections.abc import Collection, Sequence

from sqlalchemy import Table, delete, exists, select

from bot.model import Phase
from bot.store.queries.base import Queries
from bot.store.tables import (
    archive_deletions,
    attempts,
    audit_log,
    command_events,
    flakes,
    metadata,
    outbox,
    runs,
    sent_checks,
    subjects,
)

RUNS_AT_A_TIME = 20
SUBJECTS_AT_A_TIME = 2000
OUTBOX_EXTRA_SECONDS = 86_400
"""However short the retention, a message outlasts its retries and what could repeat it."""


class Retention(Queries):
    async def old_runs(self, cutoff: float) -> tuple[list[int], list[str]]:
        """Some runs that nothing has happened to since the cutoff, and their attempts."""
        alive = (
            (attempts.c.finished_at.is_(None) & (attempts.c.phase != Phase.WATCHING))
            | (attempts.c.finished_at >= cutoff)
            | attempts.c.artifact_expires_at.is_not(None)
        )
        old = (
            select(runs.c.id)
            .join(subjects)
            .where(runs.c.created_at < cutoff, subjects.c.due_at.is_(None))
            .where(~exists().where(attempts.c.run_id == runs.c.id, alive))
        )
        run_ids = await self._values(old.order_by(runs.c.created_at).limit(RUNS_AT_A_TIME))
        own = select(attempts.c.id).where(attempts.c.run_id.in_(run_ids))
        return run_ids, await self._values(own)

    async def delete_runs(self, run_ids: Sequence[int]) -> None:
        await self._delete_with_dependents(runs, run_ids)

    async def delete_the_rest(self, cutoff: float) -> None:
        await self._change(delete(audit_log).where(audit_log.c.at < cutoff))
        old = outbox.c.created_at < cutoff - OUTBOX_EXTRA_SECONDS
        await self._change(delete(outbox).where(old, outbox.c.due_at.is_(None)))
        await self._change(delete(flakes).where(flakes.c.seen_at < cutoff))
        await self._change(
            delete(command_events).where(
                command_events.c.applied_at < cutoff, command_events.c.responded
            )
        )
        shown = exists().where(runs.c.head_sha == sent_checks.c.sha)
        await self._change(delete(sent_checks).where(sent_checks.c.sent_at < cutoff, ~shown))
        idle = await self._rows(
            select(subjects.c.id, subjects.c.last_seen)
            .where(subjects.c.created_at < cutoff, subjects.c.due_at.is_(None))
            .where(~exists().where(runs.c.subject_id == subjects.c.id))
            .where(~exists().where(command_events.c.subject_id == subjects.c.id))
            .with_for_update(skip_locked=True)
        )
        # An open pull request keeps its approvals, and what the sweep compares it with.
        over = [row["id"] for row in idle if not (row["last_seen"] and row["last_seen"].open)]
        await self._delete_with_dependents(subjects, over[:SUBJECTS_AT_A_TIME])

    async def _delete_with_dependents(self, parent: Table, ids: Sequence[int]) -> None:
        for table in reversed(metadata.sorted_tables):
            for key in table.foreign_keys:
                if key.references(parent):
                    await self._change(delete(table).where(key.parent.in_(ids)))
        await self._change(delete(parent).where(parent.c.id.in_(ids)))


AT_A_TIME = 500


class ArchiveDeletions(Queries):
    async def plan(self, name: str, at: float) -> None:
        await self._upsert(archive_deletions, {"name": name}, due_at=at)

    async def due(self, now: float) -> list[str]:
        names = select(archive_deletions.c.name).where(archive_deletions.c.due_at <= now)
        return await self._values(names.limit(AT_A_TIME))

    async def forget(self, names: Collection[str]) -> None:
        await self._change(delete(archive_deletions).where(archive_deletions.c.name.in_(names)))
