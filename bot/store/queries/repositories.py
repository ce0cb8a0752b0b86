"""The repositories that the App is installed on, and how far each has been swept."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import func, select, update

from bot.model import ActionsConfig, Pause, Repository, Value
from bot.store.queries.base import Queries
from bot.store.queries.locks import locked_subjects
from bot.store.tables import pauses, rate_limit_pauses, repositories, subjects, timers

SWEEP_TIMER = "sweep"


class SweepMarks(Value):
    """How far the sweep has read a repository."""

    adopted_at: float
    pulls_until: float
    comments_until: float
    schedules_until: float
    tips: dict[str, str] | None
    actions_config: ActionsConfig | None


class Repositories(Queries):
    async def note(self, repository: Repository, now: float, *, live: bool = False) -> None:
        """Nothing that happened before a repository was first noted is acted on.

        Only a `live` read makes a private one public, since an event may be an old one.
        """
        second = float(int(now))
        marks = ("adopted_at", "pulls_until", "comments_until", "schedules_until")
        values = repository.model_dump() | {"installed": True}
        changes = {k: v for k, v in values.items() if k != "private" or v or live}
        # Mostly nothing has changed, and then webhooks need not queue for the row.
        if await self._find(Repository, repositories, **changes):
            return
        if not await self._insert_new(repositories, **values, **dict.fromkeys(marks, second)):
            await self.mark(repository.id, **changes)

    async def installed_ids(self) -> set[int]:
        return set(await self._values(select(repositories.c.id).where(repositories.c.installed)))

    async def uninstall(self, ids: Collection[int]) -> None:
        gone = repositories.c.id.in_(ids)
        await self._change(update(repositories).where(gone).values(installed=False))

    async def keep_only_accounts(self, logins: Collection[str]) -> None:
        name = func.lower(repositories.c.full_name)
        others = [~name.startswith(f"{login}/", autoescape=True) for login in logins]
        await self._change(update(repositories).where(*others).values(installed=False))

    async def get(self, repository_id: int) -> Repository:
        return await self._get(Repository, repositories, id=repository_id)

    async def installed(self, repository_id: int) -> Repository | None:
        return await self._find(Repository, repositories, id=repository_id, installed=True)

    async def named(self, full_name: str) -> Repository | None:
        same = func.lower(repositories.c.full_name) == full_name.lower()
        found = select(repositories).where(same, repositories.c.installed)
        return await self._one(Repository, found)

    async def marks(self, repository_id: int) -> SweepMarks:
        return await self._get(SweepMarks, repositories, id=repository_id)

    async def mark(self, repository_id: int, **marks: Any) -> None:
        row = update(repositories).where(repositories.c.id == repository_id)
        await self._change(row.values(marks))

    async def reset_timer(self, timer: str) -> None:
        await self._change(update(timers).where(timers.c.name == timer).values(fired_at=0))

    async def claim_timer(self, timer: str, now: float, every: float) -> bool:
        """True for one process each period."""
        due = update(timers).where(timers.c.name == timer, timers.c.fired_at <= now - every)
        return await self._change(due.values(fired_at=now)) or await self._insert_new(
            timers, name=timer, fired_at=now
        )


class Pauses(Queries):
    """An operator's pause of a repository's jobs, and GitHub's of an installation's requests."""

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

    async def rate_limited_until(self, installation_id: int) -> float:
        until = select(rate_limit_pauses.c.until).filter_by(installation_id=installation_id)
        return await self._value(until) or 0

    async def extend_rate_limit(self, installation_id: int, until: float) -> None:
        """Never shortens a pause: answers to several processes come in any order."""
        key = {"installation_id": installation_id}
        if not await self._insert_new(rate_limit_pauses, **key, until=until):
            shorter = update(rate_limit_pauses).where(rate_limit_pauses.c.until < until)
            await self._change(shorter.filter_by(**key).values(until=until))
