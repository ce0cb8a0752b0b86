"""Repositories whose jobs an operator holds back."""

from sqlalchemy import select, update

from bot.model import Pause
from bot.store.locks import locked_subjects
from bot.store.queries import Queries
from bot.store.tables import pauses, repositories, subjects


class Pauses(Queries):
    async def of(self, repository_id: int) -> Pause:
        return await self._find(Pause, pauses, repository_id=repository_id) or Pause()

    async def reasons(self) -> dict[str, str]:
        """By the names of the paused repositories."""
        paused = select(repositories.c.full_name, pauses.c.reason).join(pauses)
        rows = await self._rows(paused.where(pauses.c.reason.is_not(None)))
        return {row["full_name"]: row["reason"] for row in rows}

    async def set(self, repository_id: int, reason: str | None, now: float) -> None:
        """None resumes. Wakes every subject that waits, since each of those has a deadline."""
        await self._upsert(pauses, {"repository_id": repository_id}, reason=reason, since=now)
        waiting = (subjects.c.repository_id == repository_id) & subjects.c.due_at.is_not(None)
        rows = update(subjects).where(subjects.c.id.in_(locked_subjects(waiting)))
        await self._change(rows.values(wakes=subjects.c.wakes + 1, due_at=now))
