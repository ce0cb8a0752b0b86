"""The figures behind /metrics. They come from the database, so every process gives the same."""

from collections.abc import Collection
from typing import Literal

from sqlalchemy import ColumnElement, func, select

from bot.model import Phase, RateLimit, Value
from bot.store.queries.base import Queries, unindexed
from bot.store.tables import (
    attempts,
    gpu_use,
    outbox,
    repositories,
    runs,
    served_runs,
    subjects,
    timers,
)

STORE_FULL_TIMER = "store full"


class Backlog(Value):
    size: int
    oldest_at: float | None


class MetricQueries(Queries):
    async def ping(self) -> None:
        await self._value(select(1))

    async def note_problem(self, timer: str, now: float, over_seconds: float) -> bool:
        """Notes that it is there. True, for one process, if it had not been seen for so long."""
        await self._advisory_lock(timer)
        seen_at = await self._seen_at(timer)
        await self._upsert(timers, {"name": timer}, fired_at=now)
        return now - seen_at >= over_seconds

    async def store_full_at(self) -> float:
        """When something last did not fit; 0 for never."""
        return await self._seen_at(STORE_FULL_TIMER)

    async def _seen_at(self, timer: str) -> float:
        return await self._value(select(timers.c.fired_at).filter_by(name=timer)) or 0

    async def outbox(self) -> Backlog:
        found = select(func.count().label("size"), func.min(outbox.c.created_at).label("oldest_at"))
        return Backlog.model_validate(await self._row(found.where(_is_set(outbox.c.due_at))))

    async def queue(self) -> Backlog:
        found = select(
            func.count().label("size"), func.min(attempts.c.created_at).label("oldest_at")
        )
        return Backlog.model_validate(
            await self._row(found.where(attempts.c.phase == Phase.QUEUED))
        )

    async def due_subjects(self, now: float) -> Backlog:
        found = select(func.count().label("size"), func.min(subjects.c.due_at).label("oldest_at"))
        due = found.join_from(subjects, repositories).where(
            subjects.c.due_at <= now, repositories.c.installed
        )
        return Backlog.model_validate(await self._row(due))

    async def failing_subjects(self) -> int:
        failing = _is_set(subjects.c.due_at) & (subjects.c.failures > 0)
        return int(await self._value(select(func.count()).where(failing)))

    async def waits(self, since: float) -> list[float]:
        """Of the attempts that have started since then, shortest first."""
        wait = attempts.c.started_at - attempts.c.created_at
        return await self._values(select(wait).where(attempts.c.started_at >= since).order_by(wait))

    async def rate_limits(self) -> dict[int, RateLimit]:
        """By installation, as of the last sweep."""
        rows = await self._rows(
            select(repositories.c.installation_id, repositories.c.rate_limit).where(
                repositories.c.installed, repositories.c.rate_limit.is_not(None)
            )
        )
        return {row["installation_id"]: row["rate_limit"] for row in rows}


def _is_set(time: ColumnElement[float]) -> ColumnElement[bool]:
    """For IS NOT NULL, SQLite would read the whole table in place of the index."""
    return time >= 0


class UsageShare(Value):
    """What one author's runs of a subject, or a job in all its runs, have used."""

    repository: str
    gpu_hours: float
    attempts: int
    job: str = ""
    author: str = ""
    event: str = ""
    key: str = ""
    pull_number: int | None = None
    """Of a run in Actions."""


class SampledStep(Value):
    """The sampled GPU time of a job's step, in all its runs."""

    repository: str
    job: str
    step: str
    gpu_hours: float
    idle_hours: float


_GROUPS = {
    "subject": [runs.c.author, subjects.c.event, subjects.c.key, served_runs.c.pull_number],
    "job": [attempts.c.job],
}


class UsageQueries(Queries):
    async def shares(
        self,
        by: Literal["subject", "job"],
        since: float,
        now: float,
        repository_ids: Collection[int] | None,
    ) -> list[UsageShare]:
        held_until = func.coalesce(attempts.c.released_at, attempts.c.finished_at, now)
        seconds = held_until - attempts.c.started_at
        group = [repositories.c.full_name.label("repository"), *_GROUPS[by]]
        found = (
            select(*group, func.count().label("attempts"))
            .add_columns(func.sum(attempts.c.gpu_count * seconds / 3600).label("gpu_hours"))
            .select_from(attempts.join(runs).join(subjects).join(repositories))
            .outerjoin(served_runs, served_runs.c.subject_id == subjects.c.id)
            .where(attempts.c.started_at >= since, attempts.c.gpu_count > 0)
            .group_by(*group)
        )
        if repository_ids is not None:
            found = found.where(unindexed(repositories.c.id).in_(repository_ids))
        return await self._all(UsageShare, found)

    async def sampled_steps(
        self, since: float, repository_ids: Collection[int] | None
    ) -> list[SampledStep]:
        group = [repositories.c.full_name.label("repository"), gpu_use.c.job, gpu_use.c.step]
        found = (
            select(*group, func.sum(gpu_use.c.seconds / 3600).label("gpu_hours"))
            .add_columns(func.sum(gpu_use.c.idle_seconds / 3600).label("idle_hours"))
            .select_from(gpu_use.join(runs).join(subjects).join(repositories))
            .where(gpu_use.c.started_at >= since)
            .group_by(*group)
        )
        if repository_ids is not None:
            found = found.where(unindexed(repositories.c.id).in_(repository_ids))
        return await self._all(SampledStep, found)
