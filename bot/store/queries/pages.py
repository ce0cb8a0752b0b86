"""What the pages read. Nothing of a repository that the App has left is shown."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field, StringConstraints
from sqlalchemy import Select, exists, func, select

from bot.model import CheckReport, EventKind, JobRef, JobSummary, Repository, Value, Verdict
from bot.store.queries.base import Queries
from bot.store.tables import attempts, command_events, repositories, runs, subjects

BRANCH_EVENTS = (EventKind.PUSH, EventKind.SCHEDULE)

PullNumber = Annotated[int, Field(ge=1, lt=2**31)]
ShaPrefix = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{4,64}$", to_lower=True)]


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
    verdict: Verdict
    due_at: float | None
    failures: int
    has_commands: bool
    """Some are still to be applied."""

    def is_outdated(self, now: float) -> bool:
        """Whether something has happened that its reports may not show yet."""
        is_due = self.due_at is not None and self.due_at <= now
        return is_due or self.failures > 0 or self.has_commands


class RunFilter(Value):
    """Which runs to list. Runs in Actions are listed only if `event` asks for them."""

    event: EventKind | None = None
    branch: str | None = None
    author: str | None = None
    verdict: Verdict | None = None
    pull: PullNumber | None = None
    sha: ShaPrefix | None = None


class PageQueries(Queries):
    async def repositories(self) -> list[Repository]:
        installed = select(repositories).where(repositories.c.installed)
        return await self._all(Repository, installed.order_by(func.lower(repositories.c.full_name)))

    async def run(self, run_id: int) -> RunRecord | None:
        return await self._one(RunRecord, _records().where(runs.c.id == run_id))

    async def latest_runs(
        self, repository_ids: Collection[int], wanted: RunFilter, before: int, limit: int
    ) -> list[RunRecord]:
        found = _records().where(runs.c.repository_id.in_(repository_ids), runs.c.id < before)
        equal = wanted.model_dump(include={"event", "branch", "verdict"}, exclude_none=True)
        found = found.where(*(runs.c[name] == value for name, value in equal.items()))
        if wanted.event is None:
            found = found.where(runs.c.event != EventKind.ACTIONS)
        if wanted.author:
            found = found.where(runs.c.author == wanted.author.casefold())
        if wanted.sha:
            found = found.where(runs.c.head_sha.between(wanted.sha, wanted.sha.ljust(64, "f")))
        if wanted.pull:
            found = found.where(subjects.c.repository_id.in_(repository_ids))
            found = found.where(subjects.c.event == EventKind.PULL_REQUEST)
            found = found.where(subjects.c.key == str(wanted.pull))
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
    commands = command_events.c
    waiting = exists().where(commands.subject_id == subjects.c.id, commands.applied_at.is_(None))
    columns = {each.name: each for each in (*subjects.c, *runs.c, waiting.label("has_commands"))}
    return select(*(columns[name] for name in RunRecord.model_fields)).select_from(
        runs.join(subjects)
    )
