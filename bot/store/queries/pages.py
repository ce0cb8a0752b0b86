"""What the pages read. Nothing of a repository that the App has left is shown."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import Field, StringConstraints
from sqlalchemy import Select, exists, func, or_, select

from bot.model import CheckReport, EventKind, JobRef, JobSummary, Repository, Value, Verdict
from bot.policy.branch_health import BranchRun
from bot.store.queries.base import Queries, unindexed
from bot.store.tables import attempts, command_events, repositories, runs, subjects

BRANCH_EVENTS = (EventKind.PUSH, EventKind.SCHEDULE)
MAX_EARLIER_PUSHES = 1000

_RAREST_FIRST = ("author", "branch", "verdict", "event")
_COMMON_RUNS = 1000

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
        """Only the index of the rarest value is read, and only until the list is full."""
        if wanted.branch and wanted.event is EventKind.PULL_REQUEST:
            return []  # Those runs have no branch, and reading all of them would find none.
        equal = wanted.model_dump(include=set(_RAREST_FIRST), exclude_none=True)
        equal |= {"author": wanted.author.casefold()} if wanted.author else {}
        allowed = {name: [equal[name]] for name in _RAREST_FIRST if name in equal}
        allowed["repository_id"] = list(repository_ids)
        # A commit or a pull request has so few runs that all of them can be sorted.
        rarest = None if wanted.sha or wanted.pull else await self._rarest(allowed)
        found, run_id = select(runs.c.id), (runs.c.id if rarest else unindexed(runs.c.id))
        for name, values in allowed.items():
            column = runs.c[name] if name == rarest else unindexed(runs.c[name])
            found = found.where(column.in_(values))
        if wanted.event is None:
            found = found.where(runs.c.event != EventKind.ACTIONS)
        if wanted.event is None and wanted.branch:  # A trial is no news of its branch.
            found = found.where(runs.c.event != EventKind.BISECT)
        if wanted.sha:
            found = found.where(runs.c.head_sha.between(wanted.sha, wanted.sha.ljust(64, "f")))
        if wanted.pull:
            pulls = select(subjects.c.id).where(subjects.c.repository_id.in_(repository_ids))
            pulls = pulls.filter_by(event=EventKind.PULL_REQUEST, key=str(wanted.pull))
            found = found.where(runs.c.subject_id.in_(pulls.correlate(None)))
        found = found.where(run_id < before).order_by(run_id.desc()).limit(limit).correlate(None)
        records = _records().where(runs.c.id.in_(found))
        return await self._all(RunRecord, records.order_by(runs.c.id.desc()))

    async def branch_runs(
        self, repository: Repository, event: EventKind, limit: int
    ) -> list[BranchRun]:
        """Those of the default branch's latest pushes or schedules, newest first."""
        return await self._branch_runs(_latest_subjects(repository, event, limit), limit)

    async def branch_runs_with(self, run_ids: Collection[int]) -> list[BranchRun]:
        theirs = select(runs.c.subject_id).where(runs.c.id.in_(run_ids))
        return await self._branch_runs(theirs.correlate(None), len(run_ids))

    async def earlier_runs_of(
        self, repository: Repository, job_ids: Collection[str], before: BranchRun, limit: int
    ) -> list[BranchRun]:
        """Of the pushes to the default branch before that one, the latest that tried such a job."""
        pushes = _latest_subjects(repository, EventKind.PUSH, MAX_EARLIER_PUSHES)
        pushes = pushes.where(subjects.c.id < before.subject_id)
        keys = [f"{job_id}\t" for job_id in job_ids]
        is_theirs = or_(*(func.substr(attempts.c.job_key, 1, len(key)) == key for key in keys))
        tried = exists().where(attempts.c.run_id == runs.c.id, is_theirs)
        trying = select(runs.c.subject_id).where(runs.c.subject_id.in_(pushes), tried)
        return await self._branch_runs(trying.correlate(None), limit)

    async def measuring_jobs(self, repository: Repository, limit: int) -> list[JobRef]:
        """Those that gave benchmark figures in the default branch's latest runs."""
        found = [run for e in BRANCH_EVENTS for run in await self.branch_runs(repository, e, limit)]
        latest = sorted(found, key=lambda run: run.id)[-limit:]
        measuring = [job.ref for run in latest for job in run.jobs if job.measured]
        by_name = {job.name: job for job in {job.key: job for job in measuring}.values()}
        return [by_name[name] for name in sorted(by_name)]

    async def kept_artifacts(self, attempt_ids: Collection[str], now: float) -> set[str]:
        kept = select(attempts.c.id).where(attempts.c.artifact_expires_at > now)
        return set(await self._values(kept.where(attempts.c.id.in_(attempt_ids))))

    async def _rarest(self, allowed: dict[str, list[Any]]) -> str:
        """The column whose values the fewest runs have. Common ones are not counted to the end."""
        if len(allowed) == 1:
            return next(iter(allowed))
        counts = []
        for name, values in allowed.items():
            some = select(runs.c.id).where(runs.c[name].in_(values)).limit(_COMMON_RUNS).subquery()
            counts.append(select(func.count()).select_from(some).scalar_subquery().label(name))
        [row] = await self._rows(select(*counts))
        return min(allowed, key=row.__getitem__)

    async def _branch_runs(self, subject_ids: Select[Any], limit: int) -> list[BranchRun]:
        columns = {each.name: each for each in (*subjects.c, *runs.c)}
        found = select(*(columns[name] for name in BranchRun.model_fields))
        found = found.select_from(runs.join(subjects)).where(runs.c.subject_id.in_(subject_ids))
        newest_first = found.order_by(runs.c.subject_id.desc(), runs.c.id.desc())
        return await self._all(BranchRun, newest_first.limit(limit))


def _latest_subjects(repository: Repository, event: EventKind, limit: int) -> Select[Any]:
    """It reads only an index, and no more of it than the limit."""
    same = {"repository_id": repository.id, "event": event, "branch": repository.default_branch}
    found = select(subjects.c.id).filter_by(**same).correlate(None)
    return found.order_by(subjects.c.id.desc()).limit(limit)


def _records() -> Select[tuple[object, ...]]:
    commands = command_events.c
    waiting = exists().where(commands.subject_id == subjects.c.id, commands.applied_at.is_(None))
    columns = {each.name: each for each in (*subjects.c, *runs.c, waiting.label("has_commands"))}
    return select(*(columns[name] for name in RunRecord.model_fields)).select_from(
        runs.join(subjects)
    )
