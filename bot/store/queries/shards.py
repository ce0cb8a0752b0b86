"""The times of sharded jobs' tests, which of them each run goes by, and earlier shards."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Select, delete, exists, func, insert, select

from bot.model import Attempt, EventKind, JobRef, PinnedTimes, Run
from bot.pipeline.fields import MAX_LEGS
from bot.results.splitting import expected_times
from bot.store.queries.base import Queries, in_history_of
from bot.store.queries.pages import BRANCH_EVENTS
from bot.store.tables import attempts, repositories, runs, test_time_pins, test_times

_LOCK = "test times"
"""Keeps two shards' times from replacing each other, and a row from going while it is pinned."""
_UNPINNED = ~exists().where(test_time_pins.c.times_id == test_times.c.id)
_PINNED = select(*test_times.c[tuple(PinnedTimes.model_fields)]).join(test_time_pins)


class ShardHistory(Queries):
    async def is_of_default_branch(self, run_id: int) -> bool:
        """Whether it tests that branch itself, and not something that would be merged into it."""
        found = select(runs.c.id).where(
            runs.c.id == run_id,
            runs.c.event.in_([*BRANCH_EVENTS, EventKind.MANUAL]),
            runs.c.repository_id == repositories.c.id,
            runs.c.branch == repositories.c.default_branch,
        )
        return await self._value(found) is not None

    async def record(
        self, repository_id: int, leg_key: str, listed: Mapping[str, int | None], now: float
    ) -> None:
        """A test that this shard did not time keeps its time. One that is not listed loses it."""
        await self._advisory_lock(_LOCK)
        job_id = leg_key.partition("\t")[0]
        leg = {"repository_id": repository_id, "job_id": job_id, "leg_key": leg_key}
        newest = select(test_times.c.times).filter_by(**leg).order_by(test_times.c.id.desc())
        before = await self._value(newest.limit(1)) or {}
        times = {key: before[key] for key in listed if key in before}
        times |= {key: time for key, time in listed.items() if time is not None}
        expected = expected_times(listed, times)
        summary = {"seconds": sum(expected) / 1000, "longest": max(expected) / 1000}
        new = insert(test_times).values(**leg, **summary, times=times, recorded_at=now)
        older = test_times.c.id < await self._value(new.returning(test_times.c.id))
        await self._change(delete(test_times).filter_by(**leg).where(older, _UNPINNED))

    async def times(self, times_id: int) -> dict[str, int]:
        return await self._value(select(test_times.c.times).filter_by(id=times_id)) or {}

    async def pinned(self, run_id: int) -> list[PinnedTimes]:
        return await self._all(PinnedTimes, _PINNED.where(test_time_pins.c.run_id == run_id))

    async def pin_newest(self, run_id: int, job_id: str, repository_id: int) -> None:
        newest = func.max(test_times.c.id)
        of_job = select(newest).filter_by(repository_id=repository_id, job_id=job_id)
        of_legs = of_job.group_by(test_times.c.leg_key)
        await self._pin(run_id, of_legs.order_by(newest.desc()).limit(MAX_LEGS))

    async def pin_again(self, run_id: int, job_id: str, earlier_run_id: int) -> bool:
        """False if that run has no times for the job."""
        theirs = _PINNED.where(test_time_pins.c.run_id == earlier_run_id)
        return await self._pin(run_id, theirs.where(test_times.c.job_id == job_id))

    async def hand_on_times(self, earlier_run_id: int, run_id: int) -> None:
        await self._pin(run_id, _PINNED.where(test_time_pins.c.run_id == earlier_run_id))

    async def pin_as_before(self, run: Run, job_id: str) -> bool:
        """False unless the subject's previous run has times for the job."""
        others = (runs.c.subject_id == run.subject_id) & (runs.c.id < run.id)
        previous = await self._value(select(func.max(runs.c.id)).where(others))
        return previous is not None and await self.pin_again(run.id, job_id, previous)

    async def delete_times_before(self, cutoff: float) -> None:
        await self._advisory_lock(_LOCK)
        await self._change(delete(test_times).where(test_times.c.recorded_at < cutoff, _UNPINNED))

    async def on_earlier_commits(self, run: Run, job: JobRef) -> list[Attempt]:
        """The subject's latest attempts of any leg of the job, newest first and without tasks."""
        found = (
            select(*attempts.c["id", "run_id", "job", "job_key", "number", "phase", "created_at"])
            .add_columns(attempts.c.result)
            .join(runs)
            .where(runs.c.subject_id == run.subject_id, runs.c.head_sha != run.spec.head_sha)
            .where(in_history_of(attempts, job, any_leg=True), attempts.c.started_at.is_not(None))
        )
        return await self._all(Attempt, found.order_by(attempts.c.place.desc()).limit(MAX_LEGS))

    async def _pin(self, run_id: int, ids: Select[Any]) -> bool:
        await self._advisory_lock(_LOCK)
        pins = [{"run_id": run_id, "times_id": each} for each in await self._values(ids)]
        return bool(pins) and await self._change(insert(test_time_pins).values(pins))
