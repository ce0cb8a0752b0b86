"""Loads a decision's input, from the store and from GitHub."""

from dataclasses import replace

from bot.engine.permissions import PermissionResolver
from bot.engine.pipeline_files import parse_in_thread
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import CachedRead, CommitChecks, PullRequest, Run, Snapshot, WorkflowRun
from bot.pipeline.schema import PIPELINE_PATH, Pipeline
from bot.policy.actions.served_checks import (
    counts_for,
    current_views,
    without_others_refusals,
    without_refusals,
)
from bot.policy.actions.served_jobs import ServedState
from bot.policy.pipeline_source import parse_cached, pipeline_of
from bot.policy.run_state import RunState
from bot.render import wording


async def load_run_state(
    context: ReconcileContext,
    pull: PullRequest | None,
    resolver: PermissionResolver,
    cached_read: CachedRead | None = None,
) -> RunState:
    async with context.store.transaction() as tx:
        subject, run = (
            await tx.subjects.get(context.subject.id),
            await tx.runs.latest(context.subject.id),
        )
        assert run
        attempts = await tx.attempts.of_run(run.id)
        earlier = [
            attempt
            for other in await tx.runs.with_jobs_of(subject.id, run.spec)
            if other.id != run.id
            for attempt in await tx.attempts.of_run(other.id)
        ]
        pause = await tx.pauses.of(subject.repository.id)
        actions = await tx.served_runs.config(subject.repository.id)
        on_head = (
            await tx.served_runs.on_commit(subject.repository.id, run.spec.head_sha)
            if actions
            else []
        )
    await parse_in_thread(run.spec.base_file, run.spec.head_file)
    pipeline, test_times = _usable_pipeline(run), []
    if any(job.shards for job in pipeline.jobs.values()):
        async with context.store.transaction() as tx:
            test_times = await tx.shards.pinned(run.id)
    served = [each for each in on_head if counts_for(each, subject)]
    snapshot = Snapshot(
        subject, pull, trusted=True, pause=pause, actions=actions, served_runs=served
    )
    if pull and pull.fork:
        trusted, approved_by = await resolver.trust_in(pull, subject.id)
        snapshot = replace(snapshot, trusted=trusted, approved_by=approved_by)
    if pull and resolver.permissions.cooldown_minutes:
        snapshot = replace(snapshot, cooldown_until=await _cooldown_until(context, run, resolver))
    if any(job.wait_for for job in pipeline.jobs.values()):
        found = _reusable(cached_read, snapshot) or await _commit_checks(context, run.spec.head_sha)
        others = [each for each in on_head if not counts_for(each, subject)]
        snapshot = _with_checks(snapshot, without_others_refusals(found, others, actions))
    notices = list(dict.fromkeys(resolver.problems))
    if run.spec.fork and PIPELINE_PATH in (run.spec.changed or []):
        notices.append(wording("fork_edit_ignored", path=PIPELINE_PATH))
    snapshot = replace(snapshot, notices=notices)
    return RunState(snapshot, pipeline, run, attempts, context.clock(), earlier, test_times)


def _usable_pipeline(run: Run) -> Pipeline:
    """With an invalid file nothing runs, but commands still work, on the base branch's gates."""
    pipeline, base = pipeline_of(run.spec), parse_cached(run.spec.base_file)
    if isinstance(pipeline, Pipeline):
        return pipeline
    if isinstance(base, Pipeline):
        return base.model_copy(update={"jobs": {}})
    return Pipeline.model_construct(version=1, jobs={})


async def _cooldown_until(
    context: ReconcileContext, run: Run, resolver: PermissionResolver
) -> float:
    async with context.store.transaction() as tx:
        starts = await tx.runs.cooldown_starts(context.subject.repository.id, resolver.author)
    if not starts or run.id in starts:
        return 0
    author = await resolver.actor(resolver.author)
    minutes = author.cooldown_minutes(resolver.permissions.cooldown_minutes)
    return max(starts.values()) + 60 * minutes if minutes else 0


def _reusable(cached_read: CachedRead | None, snapshot: Snapshot) -> CommitChecks | None:
    """While served jobs go, their own events say more, and any other check's outdates the read."""
    going = (ServedState.QUEUED, ServedState.RUNNING)
    is_busy = any(view.state in going for view in current_views(snapshot))
    return cached_read.commit_checks if cached_read and is_busy else None


async def _commit_checks(context: ReconcileContext, sha: str) -> CommitChecks:
    # Before the checks, so that those are never older than a run that has ended.
    found = await _runs_on(context, sha)
    runs = found or []
    checks = await context.api.checks.others(sha)
    # A `workflow` job's run is listed on a branch's tip, whichever commit it tests.
    dispatched = [run for run in runs if run.event == "workflow_dispatch"]
    login = await context.github.login() if dispatched else None
    own = [run for run in dispatched if run.actor == login]
    own_suites = {run.check_suite_id for run in own} - {None}
    return CommitChecks(
        checks=[check for check in checks if check.suite_id not in own_suites],
        runs=[run for run in runs if run not in own],
        runs_forbidden=found is None,
    )


def _with_checks(snapshot: Snapshot, found: CommitChecks) -> Snapshot:
    seen = without_refusals(found, snapshot)
    by_age = sorted(seen.runs, key=lambda run: run.number) if snapshot.pull else []
    return replace(
        snapshot,
        commit_checks=found,
        other_checks=seen.checks,
        other_runs=seen.runs,
        runs_forbidden=seen.runs_forbidden,
        workflow_runs={run.workflow: run for run in by_age if run.event == "pull_request"},
    )


async def _runs_on(context: ReconcileContext, sha: str) -> list[WorkflowRun] | None:
    """None if the App may not read them."""
    try:
        return await context.api.actions.runs(head_sha=sha)
    except GitHubError as error:
        if not error.is_final:
            raise
        return [] if error.status == 404 else None  # An Enterprise Server may have no Actions.
