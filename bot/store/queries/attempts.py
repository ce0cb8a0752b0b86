"""Attempts, as the engine sees them: added, stopped and reset."""

from collections.abc import Collection
from secrets import token_hex
from typing import Any

from sqlalchemy import ColumnElement, bindparam, case, func, insert, select, update

from bot.model import Attempt, EventKind, JitRunner, JobRef, Phase, Run, Value
from bot.protocol import ArtifactRef, Outcome, Result
from bot.store.queries.base import Queries, in_history_of, lookup, of_job, unindexed
from bot.store.queries.locks import Locks
from bot.store.tables import attempts, runs

LAST_RUN = 2**63 - 1

# Names are unique with numbers, and one job can take over another's name.
_LAST_NUMBER = [
    select(func.coalesce(func.max(attempts.c.number), 0))
    .where(attempts.c.run_id == bindparam("run"), column == bindparam(value))
    .scalar_subquery()
    for column, value in ((attempts.c.job, "name"), (attempts.c.job_key, "key"))
]
_NEXT_NUMBER = case((_LAST_NUMBER[0] > _LAST_NUMBER[1], _LAST_NUMBER[0]), else_=_LAST_NUMBER[1]) + 1
_NEXT_TRY = insert(attempts).values(number=_NEXT_NUMBER)
_QUEUE_COLUMNS = attempts.c[
    "task",
    "resources_id",
    "author",
    "priority",
    "virtual_time",
    "backlog_ends",
    "expected_seconds",
    "anti_affinity",
]
_OF_RUN = lookup(Attempt, attempts, "run_id").order_by(attempts.c.place)


class PastAttempt(Value):
    sha: str
    attempt: Attempt


class EarlierAttempt(Attempt):
    sha: str
    fingerprint: str | None
    artifact_expires_at: float | None


class Attempts(Queries):
    async def add(self, run_id: int, job: JobRef, phase: Phase, now: float, **values: Any) -> None:
        row = {"id": token_hex(16), "run_id": run_id, "job": job.name, "job_key": job.key}
        key = row | {"run": run_id, "name": job.name, "key": job.key}
        times = {"created_at": now, "finished_at": now if phase is Phase.DONE else None}
        await self._connection.execute(_NEXT_TRY, key | times | values | {"phase": phase})

    async def get(self, attempt_id: str) -> Attempt | None:
        return await self._find(Attempt, attempts, id=attempt_id)

    async def locked(self, attempt_id: str) -> Attempt:
        """Locks its subject first. Until then it can move to another run."""
        locked_run = None
        while (attempt := await self._get(Attempt, attempts, id=attempt_id)).run_id != locked_run:
            await Locks(self._connection).runs([locked_run := attempt.run_id])
        return attempt

    async def set_jit_runner(self, attempt_id: str, runner: JitRunner, **values: Any) -> None:
        row = update(attempts).filter_by(id=attempt_id)
        await self._change(row.values(jit_runner=runner, **values))

    async def move(self, attempt_id: str, run_id: int, job: JobRef, runner: JitRunner) -> None:
        """Makes it a try of another job, because its just-in-time runner serves that one."""
        key = {"run": run_id, "name": job.name, "key": job.key}
        number = await self._connection.scalar(select(_NEXT_NUMBER), key)
        place = {"run_id": run_id, "job": job.name, "job_key": job.key, "number": number}
        await self.set_jit_runner(attempt_id, runner, **place)

    async def queue_again(self, attempt: Attempt, runner: JitRunner) -> None:
        """Adds an attempt of the same job, at the place in the queue that this one had."""
        [entry] = await self._rows(select(*_QUEUE_COLUMNS).filter_by(id=attempt.id))
        job, at = attempt.ref, attempt.created_at
        await self.add(attempt.run_id, job, Phase.QUEUED, at, jit_runner=runner, **entry)

    async def by_id(self, attempt_ids: Collection[str]) -> dict[str, Attempt]:
        found = await self._all(Attempt, select(attempts).where(attempts.c.id.in_(attempt_ids)))
        return {attempt.id: attempt for attempt in found}

    async def of_run(self, run_id: int) -> list[Attempt]:
        return await self._all(Attempt, _OF_RUN, run_id=run_id)

    async def of_job(self, run_id: int, job: JobRef) -> list[Attempt]:
        mine = select(attempts).where(attempts.c.run_id == run_id, of_job(attempts, job))
        return await self._all(Attempt, mine.order_by(attempts.c.place))

    async def on_subject(
        self, subject_id: int, job: JobRef, limit: int = 100
    ) -> list[EarlierAttempt]:
        """A job's latest attempts on any commit of a subject, newest first."""
        found = (
            select(attempts, runs.c.head_sha.label("sha"))
            .join(runs)
            .where(runs.c.subject_id == subject_id, of_job(attempts, job))
        )
        return await self._all(EarlierAttempt, found.order_by(attempts.c.place.desc()).limit(limit))

    async def finish(self, attempt_id: str, result: Result, now: float, **values: Any) -> bool:
        """False if it had finished already: the first result counts."""
        return await self._finish(attempts.c.id == attempt_id, result, now, **values)

    async def withdraw(self, attempt_ids: Collection[str], reason: str, now: float) -> None:
        await self._withdraw(attempts.c.id.in_(attempt_ids), reason, now)

    async def withdraw_all(self, run_ids: Collection[int], reason: str, now: float) -> None:
        await self._withdraw(attempts.c.run_id.in_(run_ids), reason, now)

    async def reset(self, attempt_ids: Collection[str], reason: str, now: float) -> None:
        """Lets their jobs start afresh. Unfinished ones are cancelled with the reason."""
        which = attempts.c.id.in_(attempt_ids)
        await self._withdraw(which, reason, now)
        await self._change(update(attempts).where(which).values(is_reset=True))

    async def built_before(self, fingerprint: str, usable_until: float) -> Attempt | None:
        same = select(attempts).where(
            attempts.c.fingerprint == fingerprint, attempts.c.artifact_expires_at > usable_until
        )
        found = await self._all(Attempt, same.order_by(attempts.c.place.desc()).limit(5))
        return next((attempt for attempt in found if attempt.outcome is Outcome.PASSED), None)

    async def keep_artifact(self, artifact: ArtifactRef, expires_at: float) -> None:
        row = update(attempts).where(attempts.c.id == artifact.attempt_id)
        await self._change(row.values(artifact=artifact, artifact_expires_at=expires_at))

    async def expire_artifacts(self, now: float) -> None:
        old = update(attempts).where(attempts.c.artifact_expires_at <= now)
        await self._change(old.values(artifact_expires_at=None))

    async def before_on_commit(self, run: Run) -> list[Attempt]:
        """Those of the subject's earlier runs of the same commit."""
        same = (runs.c.subject_id == run.subject_id) & (runs.c.head_sha == run.spec.head_sha)
        found = select(attempts).join(runs).where(same, runs.c.id < run.id)
        return await self._all(Attempt, found.order_by(attempts.c.place))

    async def on_branch(
        self,
        repository_id: int,
        branch: str,
        job: JobRef,
        *,
        limit: int,
        events: Collection[EventKind] = (EventKind.PUSH,),
        up_to_run: int = LAST_RUN,
        any_leg: bool = False,
    ) -> list[PastAttempt]:
        """A job's latest finished attempts on a branch, oldest first."""
        rows = await self._rows(
            select(attempts, runs.c.head_sha)
            .select_from(attempts.join(runs))
            .where(runs.c.branch == branch, runs.c.id <= up_to_run)
            .where(unindexed(runs.c.repository_id) == repository_id)
            .where(unindexed(runs.c.event).in_(events))
            .where(in_history_of(attempts, job, any_leg=any_leg))
            # Not by phase: SQLite would take the queue's index, and read every finished attempt.
            .where(attempts.c.finished_at.is_not(None), ~attempts.c.is_reset)
            .order_by(runs.c.id.desc(), attempts.c.place.desc())
            .limit(limit)
        )
        return [
            PastAttempt(sha=row["head_sha"], attempt=Attempt.model_validate(row))
            for row in reversed(rows)
        ]

    async def _withdraw(self, which: ColumnElement[bool], reason: str, now: float) -> None:
        result = Result(outcome=Outcome.CANCELLED, reason=reason)
        await self._finish(which, result, now, is_reset=True)

    async def _finish(
        self, which: ColumnElement[bool], result: Result, now: float, **values: Any
    ) -> bool:
        unfinished = update(attempts).where(which, attempts.c.phase != Phase.DONE)
        return await self._change(
            unfinished.values(phase=Phase.DONE, result=result, finished_at=now, **values)
        )
