"""Runs and jobs in Actions that Flopgate serves. Their subject's row guards them."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, exists, select, update

from bot.model import (
    ActionsConfig,
    ActionsJob,
    Attempt,
    EventKind,
    RefEvent,
    ServedJob,
    ServedRun,
    WorkflowRun,
)
from bot.protocol import JobOrigin
from bot.store.queries.base import Queries, lookup
from bot.store.queries.subjects import Subjects
from bot.store.tables import attempts, repositories, runs, served_jobs, served_runs

_JOBS = lookup(ServedJob, served_jobs, "subject_id").order_by(served_jobs.c.id)


class ServedRuns(Queries):
    async def config(self, repository_id: int) -> ActionsConfig | None:
        """None too for a repository that the App is not installed on."""
        stored = select(repositories.c.actions_config).filter_by(id=repository_id, installed=True)
        config: ActionsConfig | None = await self._value(stored)
        return config

    async def track(self, repository_id: int, run_id: int, head: RefEvent, now: float) -> int:
        """Finds or makes the run's subject, and locks it. A new one is due."""
        subjects = Subjects(self._connection)
        is_new = await subjects.start(repository_id, EventKind.ACTIONS, str(run_id), head, now)
        subject_id = await subjects.lock(repository_id, EventKind.ACTIONS, str(run_id))
        assert subject_id
        if is_new:
            row = {"repository_id": repository_id, "id": run_id, "head_sha": head.sha}
            await self._insert_new(served_runs, subject_id=subject_id, read_at=now, **row)
        return subject_id

    async def note_run(self, subject_id: int, run: WorkflowRun) -> bool:
        """False if it is no news. Events come in any order, and reads can lag."""
        known = await self._value(select(served_runs.c.run).filter_by(subject_id=subject_id))
        if known and _progress(run) < _progress(known):
            return False
        if known and (run.attempt, run.conclusion) == (known.attempt, known.conclusion):
            return False
        afresh = ("cancel_sent_at", "rerun_at", "rerun_sent_at", "rerun_whole", "rerun_problem")
        is_rerun = known and run.attempt > known.attempt
        await self.change(subject_id, run=run, **dict.fromkeys(afresh if is_rerun else ()))
        return True

    async def note_origin(self, subject_id: int, origin: JobOrigin) -> None:
        """Every job and attempt of a run has the same event, so the first account stands."""
        unknown = update(served_runs).filter_by(subject_id=subject_id, origin=None)
        await self._change(unknown.values(origin=origin))

    async def note_job(
        self, subject_id: int, job: ActionsJob, config: ActionsConfig, now: float
    ) -> None:
        """Keeps the newest report of a job that fits a label set. Some reports lack the labels."""
        known = await self._value(select(served_jobs.c.job).filter_by(id=job.id))
        if known is None:
            if config.matching(job.labels) and job.state != "skipped":
                row = {"job": job, "runner_name": job.runner_name, "changed_at": now}
                await self._insert_new(
                    served_jobs, id=job.id, subject_id=subject_id, seen_at=now, **row
                )
            return
        runner_name = job.runner_name or known.runner_name
        job = job.model_copy(update={"labels": known.labels, "runner_name": runner_name})
        if job.progress >= known.progress and job != known:
            stored = update(served_jobs).filter_by(id=job.id)
            await self._change(stored.values(job=job, runner_name=runner_name, changed_at=now))

    async def get(self, subject_id: int) -> ServedRun:
        [served] = await self._load(served_runs.c.subject_id == subject_id)
        return served

    async def on_commit(self, repository_id: int, sha: str) -> list[ServedRun]:
        return await self._load(_on_commit(repository_id, sha))

    async def subject_on_runner(self, run_id: int, runner_name: str) -> int | None:
        """That of the run, once both it and the job that the runner has taken are known."""
        mine = select(served_jobs.c.subject_id).filter_by(runner_name=runner_name)
        known = select(served_runs.c.subject_id).where(
            served_runs.c.subject_id.in_(mine),
            served_runs.c.id == run_id,
            served_runs.c.run.is_not(None),
        )
        subject_id: int | None = await self._value(known)
        return subject_id

    async def pull_number(self, subject_id: int) -> int | None:
        stored = select(served_runs.c.pull_number).filter_by(subject_id=subject_id)
        number: int | None = await self._value(stored)
        return number

    async def has_job(self, job_id: int) -> bool:
        return bool(await self._value(select(exists().where(served_jobs.c.id == job_id))))

    async def has_jobs_going(self, repository_id: int, sha: str) -> bool:
        going = select(served_jobs.c.job).join_from(
            served_jobs, served_runs, served_jobs.c.subject_id == served_runs.c.subject_id
        )
        jobs = await self._values(going.where(_on_commit(repository_id, sha)))
        return any(not job.finished for job in jobs)

    async def of_pull(self, repository_id: int, number: int, sha: str) -> list[int]:
        """The subjects of the runs that a change of this pull request may concern."""
        following = (served_runs.c.pull_number == number) & served_runs.c.follows_pull
        concerned = _on_commit(repository_id, sha) | following
        mine = select(served_runs.c.subject_id).filter_by(repository_id=repository_id)
        return await self._values(mine.where(concerned))

    async def request_reruns(self, subject_id: int, job_ids: Iterable[int]) -> None:
        chosen = update(served_jobs).where(served_jobs.c.id.in_(job_ids))
        await self._change(chosen.values(rerun_requested=True))
        await self.change(subject_id, rerun_problem=None, rerun_at=0)

    async def cancel(self, served: ServedRun) -> None:
        """A rerun that is on its way is cancelled too."""
        jobs = update(served_jobs).filter_by(subject_id=served.subject_id)
        await self._change(jobs.values(rerun_requested=False))
        attempt = served.attempt + (served.rerun_sent_at is not None)
        await self.change(served.subject_id, cancelled_attempt=attempt, rerun_whole=None)

    async def change(self, subject_id: int, **values: Any) -> None:
        await self._change(update(served_runs).filter_by(subject_id=subject_id).values(values))

    async def _load(self, which: ColumnElement[bool]) -> list[ServedRun]:
        rows = await self._rows(select(served_runs).where(which).order_by(served_runs.c.id))
        for row in rows:
            own = select(attempts).join(runs).where(runs.c.subject_id == row["subject_id"])
            row["jobs"] = await self._all(ServedJob, _JOBS, subject_id=row["subject_id"])
            row["attempts"] = await self._all(Attempt, own.order_by(attempts.c.place))
        return [ServedRun.model_validate(row) for row in rows]


def _on_commit(repository_id: int, sha: str) -> ColumnElement[bool]:
    return (served_runs.c.repository_id == repository_id) & (served_runs.c.head_sha == sha)


def _progress(run: WorkflowRun) -> tuple[int, bool]:
    """A run that waits for GitHub's own approval has `action_required`, and may yet begin."""
    return run.attempt, run.conclusion not in (None, "action_required")
