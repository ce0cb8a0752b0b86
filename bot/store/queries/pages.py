"""What the pages read. Nothing of a repository that the App has left is shown."""

from collections.abc import Collection

from sqlalchemy import Select, func, select

from bot.model import CheckReport, EventKind, JobRef, JobSummary, Repository, Value
from bot.store.queries.base import Queries
from bot.store.tables import attempts, repositories, runs, subjects

BRANCH_EVENTS = (EventKind.PUSH, EventKind.SCHEDULE)


class RunRecord(Value):
    """A run, as the pages show it."""

    id: int
    subject_id: int
    repository_id: int
    event: EventKind
    key: str
    branch: str | None
    head_sha: str
    author: str
    created_at: float
    superseded: str | None
    reports: list[CheckReport]
    """The run's own check is the last."""
    jobs: list[JobSummary]


class PageQueries(Queries):
    async def repositories(self) -> list[Repository]:
        installed = select(repositories).where(repositories.c.installed)
        return await self._all(Repository, installed.order_by(func.lower(repositories.c.full_name)))

    async def run(self, run_id: int) -> RunRecord | None:
        return await self._one(RunRecord, _records().where(runs.c.id == run_id))

    async def latest_runs(
        self, repository_ids: Collection[int], before: int, limit: int
    ) -> list[RunRecord]:
        found = _records().where(subjects.c.repository_id.in_(repository_ids), runs.c.id < before)
        found = found.where(subjects.c.event != EventKind.ACTIONS)  # GitHub lists those.
        return await self._all(RunRecord, found.order_by(runs.c.id.desc()).limit(limit))

    async def measuring_jobs(self, repository: Repository, limit: int) -> list[JobRef]:
        """Those that gave benchmark figures in the default branch's latest runs."""
        latest = await self._values(
            select(runs.c.jobs)
            .join(subjects)
            .where(subjects.c.repository_id == repository.id, subjects.c.event.in_(BRANCH_EVENTS))
            .where(subjects.c.branch == repository.default_branch)
            .order_by(runs.c.id.desc())
            .limit(limit)
        )
        measuring = [job.ref for jobs in reversed(latest) for job in jobs if job.measured]
        by_name = {job.name: job for job in {job.key: job for job in measuring}.values()}
        return [by_name[name] for name in sorted(by_name)]

    async def kept_artifacts(self, attempt_ids: Collection[str], now: float) -> set[str]:
        kept = select(attempts.c.id).where(attempts.c.artifact_expires_at > now)
        return set(await self._values(kept.where(attempts.c.id.in_(attempt_ids))))


def _records() -> Select[tuple[object, ...]]:
    columns = [(runs if name in runs.c else subjects).c[name] for name in RunRecord.model_fields]
    return select(*columns).select_from(runs.join(subjects))
