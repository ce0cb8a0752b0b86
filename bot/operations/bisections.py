"""Starts a bisection of a range of the default branch."""

from dataclasses import dataclass

from bot.engine.bisection.starting import fetch_range, start_bisection
from bot.engine.branch_history import MAX_BRANCH_RUNS
from bot.engine.pipeline_files import parse_in_thread
from bot.engine.services import Services
from bot.github.client import GitHubError
from bot.github.contents import Contents
from bot.model import EventKind, JobState, JobSummary, RefEvent, RefSubject, Repository, Snapshot
from bot.model.bisections import BisectionPlan, Target
from bot.model.runs import Run, RunSpec
from bot.operations.base import (
    InvalidArgumentError,
    OperationError,
    Operator,
    audit,
    find_repository,
)
from bot.operations.endpoints import operation
from bot.operations.runs import find_run
from bot.operations.start import StartedRun, pipeline_of_ref
from bot.pipeline.schema import PIPELINE_PATH, Pipeline
from bot.pipeline.shards import without_shard
from bot.policy.bisection.targets import CannotBisectError, require_room, target_among
from bot.policy.branch_health import BranchRun
from bot.policy.jobs.decide import decide
from bot.policy.pipeline_source import pipeline_of
from bot.policy.run_state import RunState
from bot.store.queries.api_tokens import Role

BISECTED_EVENTS = (EventKind.PUSH, EventKind.SCHEDULE, EventKind.MANUAL)


@operation("POST /bisections", Role.OPERATE)
async def bisect_branch(
    services: Services,
    by: Operator,
    repo: str,
    job: str,
    only: str | None = None,
    good: str | None = None,
    bad: str | None = None,
    run: int | None = None,
) -> StartedRun:
    """Searches the default branch for the commit that broke a job, or `only` one test or case.

    The range ends at `bad`, or at the commit of `run`, or at that of the job's latest run. It
    starts at `good`, or at the job's last pass. The run that is returned has the `bisection`.
    """
    async with services.store.transaction() as tx:
        branch = _Branch(services, by, await find_repository(tx, by, repo))
    repository_id = branch.repository.id
    try:
        state = await branch.bad_end(job, bad, run)
        target = _target(job, only or "", state)
        start = await branch.commit("good", good or await branch.last_pass(target, state))
        plan = BisectionPlan(
            target=target,
            commits=await fetch_range(branch.contents, start, state.run.spec.head_sha),
            spec=state.run.spec,
            run_id=state.run.id or None,
            origin=state.snapshot.subject,
            started_by=by.public_name,
        )
        async with services.store.transaction() as tx:
            await tx.bisections.lock_starts(repository_id)
            require_room(target, await tx.bisections.going_on(repository_id, plan.spec.base_branch))
            first = await start_bisection(tx, plan, services.clock())
            what = " ".join(["bisect", *target.names])
            await audit(tx, by, what, f"run {first.run_id}", str(plan.commits), repository_id)
    except CannotBisectError as error:
        raise OperationError(str(error)) from error
    except GitHubError as error:
        raise OperationError(f"GitHub is not answering: {error}") from error
    url = f"{services.settings.public_url}/runs/{first.run_id}"
    return StartedRun(id=first.run_id, sha=first.sha, url=url)


@dataclass(frozen=True)
class _Branch:
    """The default branch's commits and runs, as an operator may name them."""

    services: Services
    by: Operator
    repository: Repository

    @property
    def contents(self) -> Contents:
        return self.services.github.api(self.repository).contents

    async def commit(self, argument: str, ref: str) -> str:
        """Any other commit that GitHub has may be a fork's, which must not get the secrets."""
        name = self.repository.default_branch
        tip = await self.contents.tip(name)
        found = await self.contents.commit(ref)
        diff = await self.contents.diff(tip, found.sha) if tip and found else None
        if not (found and diff and diff.merge_base == found.sha):
            raise InvalidArgumentError(argument, f"{ref} is no commit of {name}")
        return found.sha

    async def bad_end(self, job: str, bad: str | None, run_id: int | None) -> RunState:
        if run_id is None:
            sha = await self.commit("bad", bad) if bad else None
            if (run_id := await self._latest_run(job, sha)) is None:
                return await self._manual_start(sha)
        elif bad:
            raise InvalidArgumentError("bad", "the run says which commit is bad")
        state = await self._stored_run(run_id)
        await self.commit("run", state.run.spec.head_sha)  # A forced push may have taken it away.
        return state

    async def last_pass(self, target: Target, state: RunState) -> str:
        """In the same series of runs, since another may give the job other inputs."""
        subject = state.snapshot.subject
        assert isinstance(subject, RefSubject)
        for run in await self._runs(subject.event):
            rows = _rows_of(target.leg, run) or _rows_of(target.job_id, run)
            is_earlier = run.subject_id < subject.id
            is_same = run.ref_event.schedule == subject.ref_event.schedule
            if is_earlier and is_same and rows and all(r.state is JobState.PASSED for r in rows):
                return run.ref_event.sha
        raise InvalidArgumentError("good", f"no earlier pass of {target.leg} is known, so name one")

    async def _runs(self, event: EventKind) -> list[BranchRun]:
        async with self.services.store.transaction() as tx:
            return await tx.pages.branch_runs(self.repository, event, MAX_BRANCH_RUNS)

    async def _latest_run(self, job: str, sha: str | None) -> int | None:
        """Of each series the latest with a result, and of those rather one where the job failed."""
        latest: dict[tuple[EventKind, int | None], tuple[bool, int]] = {}
        for event in BISECTED_EVENTS:
            for run in await self._runs(event):
                states = {row.state for row in _rows_of(job, run)}
                failed = not states.isdisjoint([JobState.FAILED, JobState.ALLOWED_FAILURE])
                if (failed or JobState.PASSED in states) and sha in (None, run.ref_event.sha):
                    latest.setdefault((event, run.ref_event.schedule), (failed, run.id))
        return max(latest.values())[1] if latest else None

    async def _stored_run(self, run_id: int) -> RunState:
        async with self.services.store.transaction() as tx:
            record, repository = await find_run(tx, self.by, run_id)
            subject, run = await tx.subjects.get(record.subject_id), await tx.runs.get(run_id)
            attempts, times = await tx.attempts.of_run(run_id), await tx.shards.pinned(run_id)
        is_here = (repository.id, record.branch) == (self.repository.id, repository.default_branch)
        if not (is_here and record.event in BISECTED_EVENTS):
            name = self.repository.default_branch
            raise InvalidArgumentError("run", f"it is no push, schedule or manual start of {name}")
        await parse_in_thread(run.spec.base_file, run.spec.head_file)
        if not isinstance(pipeline := pipeline_of(run.spec), Pipeline):
            raise OperationError(f"The pipeline file of run {run_id} is invalid.")
        snapshot = Snapshot(subject, trusted=True)
        return RunState(snapshot, pipeline, run, attempts, self.services.clock(), test_times=times)

    async def _manual_start(self, sha: str | None) -> RunState:
        """For a commit on which the job has not run: what `flopgate start` would begin with."""
        name, now = self.repository.default_branch, self.services.clock()
        sha, pipeline = await pipeline_of_ref(
            self.contents, name, sha or await self.contents.tip(name)
        )
        subject = RefSubject(
            id=0,
            repository=self.repository,
            key="",
            created_at=now,
            event=EventKind.MANUAL,
            ref_event=RefEvent(branch=name, sha=sha),
        )
        spec = RunSpec(
            head_sha=sha,
            base_branch=name,
            base_tip=sha,
            merge_base="",
            changed=None,
            head_file=await self.contents.file(sha, PIPELINE_PATH),
        )
        run = Run(id=0, subject_id=0, spec=spec)
        return RunState(Snapshot(subject, trusted=True), pipeline, run, [], now)


def _rows_of(job: str, run: BranchRun) -> list[JobSummary]:
    rows = run.counted_jobs
    return [row for row in rows if job in (row.name, without_shard(row.name), row.job_id)]


def _target(job: str, only: str, state: RunState) -> Target:
    counted = [each for each in decide(state).jobs if each.counted]
    legs = [each for each in counted if job in (each.name, without_shard(each.name))]
    if not (legs := legs or [each for each in counted if each.job_id == job]):
        raise InvalidArgumentError("job", f"{job} is none of {', '.join(state.pipeline.jobs)}")
    return target_among(legs, only, state)
