"""The queue, by resource request and in order. The scheduler's queries read no task."""

from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import Select, bindparam, exists, func, select, update

from bot.model import JobRef, Phase, Value
from bot.model.resources import AntiAffinity, Priority, ResourceRequest
from bot.protocol import Task
from bot.store.queries.base import Queries
from bot.store.tables import (
    attempts,
    durations,
    repositories,
    resource_requests,
    runs,
    served_runs,
    subjects,
)

KEPT_DURATIONS = 10
SAMPLED_TASKS = 64

_QUEUED = attempts.c.phase == Phase.QUEUED
_ORDER = (attempts.c.priority, attempts.c.virtual_time, attempts.c.place)


class QueueEntry(Value):
    """A queued attempt's place, and what the scheduler weighs."""

    id: str
    place: int
    resources_id: int
    priority: Priority
    virtual_time: float
    created_at: float
    expected_seconds: float | None
    anti_affinity: AntiAffinity | None


class QueueEntryDetails(QueueEntry):
    """A queue entry, with what the pages and the estimates show of it."""

    run_id: int
    job: str
    author: str
    event: str
    key: str
    pull_number: int | None
    estimate: str | None
    estimate_at: float


class Queue(Queries):
    async def resources_id(self, repository_id: int, resources: ResourceRequest) -> int:
        key = {"repository_id": repository_id, "digest": resources}
        while not (found := await self._value(select(resource_requests.c.id).filter_by(**key))):
            await self._insert_new(resource_requests, **key, resources=resources)
        return int(found)

    async def resource_requests(self) -> dict[int, ResourceRequest]:
        """Those that have an attempt queued."""
        rows = await self._rows(
            select(resource_requests.c.id, resource_requests.c.resources, repositories.c.full_name)
            .join(repositories)
            .where(repositories.c.installed)
            .where(exists().where(_QUEUED, attempts.c.resources_id == resource_requests.c.id))
        )
        return {row["id"]: replace(row["resources"], repository=row["full_name"]) for row in rows}

    async def front(self, resources_id: int, length: int) -> list[QueueEntry]:
        """Read off an index, so the rest of the queue costs nothing."""
        return await self._all(
            QueueEntry, _entries().filter_by(resources_id=resources_id).limit(length)
        )

    async def first_actions_tasks(self, repository_id: int) -> list[Task]:
        """Some of those that wait for each kind of machine."""
        own = select(*resource_requests.c["id", "resources"]).filter_by(repository_id=repository_id)
        tasks = []
        for row in (each for each in await self._rows(own) if each["resources"].for_actions):
            queued = select(attempts.c.task).where(_QUEUED).filter_by(resources_id=row["id"])
            tasks += await self._values(queued.order_by(*_ORDER).limit(SAMPLED_TASKS))
        return [task for task in tasks if task]

    async def entries(self) -> list[QueueEntryDetails]:
        own = attempts.c["run_id", "job", "author", "estimate", "estimate_at"]
        return await self._all(
            QueueEntryDetails,
            _entries()
            .add_columns(*own, subjects.c.event, subjects.c.key, served_runs.c.pull_number)
            .select_from(attempts.join(runs).join(subjects).outerjoin(served_runs)),
        )

    async def backlog_ends(self, author: str) -> float:
        """The virtual time at which an author's unfinished attempts end."""
        unfinished = attempts.c.phase.in_([Phase.QUEUED, Phase.PENDING, Phase.RUNNING])
        latest = select(func.max(attempts.c.backlog_ends))
        return await self._value(latest.where(unfinished, attempts.c.author == author)) or 0

    async def virtual_time_of(self, attempt_id: str) -> tuple[float, float]:
        [row] = await self._rows(
            select(*attempts.c["virtual_time", "backlog_ends"]).filter_by(id=attempt_id)
        )
        return row["virtual_time"], row["backlog_ends"]

    async def prioritise(self, run_id: int, priority: Priority) -> bool:
        others = update(attempts).where(_QUEUED, attempts.c.priority != priority)
        return await self._change(others.filter_by(run_id=run_id).values(priority=priority))

    async def set_estimates(self, estimates: Mapping[str, str], now: float) -> None:
        row = update(attempts).where(attempts.c.id == bindparam("attempt"))
        await self._connection.execute(
            row.values(estimate=bindparam("text"), estimate_at=now),
            [{"attempt": attempt, "text": text} for attempt, text in estimates.items()],
        )

    async def durations(self, repository_id: int, job: JobRef) -> list[float]:
        known = select(durations.c.seconds).filter_by(repository_id=repository_id)
        by_key, by_name = (known.filter_by(job=each) for each in job)
        return await self._value(by_key) or await self._value(by_name) or []

    async def add_duration(self, repository_id: int, job: JobRef, seconds: float) -> None:
        await self._advisory_lock(f"durations of {repository_id} {job.key}")
        latest = [*await self.durations(repository_id, job), seconds][-KEPT_DURATIONS:]
        key = {"repository_id": repository_id, "job": job.key}
        await self._upsert(durations, key, seconds=latest)


def _entries() -> Select[tuple[object, ...]]:
    columns = [attempts.c[name] for name in QueueEntry.model_fields]
    return select(*columns).where(_QUEUED).order_by(*_ORDER)
