"""The reconcile: the one path from any event to its consequences. It is safe to repeat."""

from bot.engine.actions.workflow_jobs import next_poll, sync_workflow_runs
from bot.engine.apply import decide_and_apply
from bot.engine.autofix import autofix
from bot.engine.bisection.pull_requests import stop_unwanted_bisections
from bot.engine.bisection.reconcile import reconcile_bisection
from bot.engine.commands import apply_command, ignore_commands
from bot.engine.live_state import LiveState, StaleReadError, fetch_live_state, live_state_of
from bot.engine.permissions import PermissionResolver
from bot.engine.publishing.publish import publish
from bot.engine.publishing.report import RunReport, build_report, internal_error
from bot.engine.run_state import load_run_state
from bot.engine.runs import current_run
from bot.engine.served.discovery import tell_served_runs
from bot.engine.served.reconcile import reconcile_served_run
from bot.engine.services import ReconcileContext, Services
from bot.github.client import GitHubError
from bot.model import CachedRead, CommandEvent, EventKind, JobState
from bot.policy.run_state import RunState
from bot.store.errors import TryAgainError

CACHED_READ_SECONDS = 900
# A decision costs as much as the run has jobs, so one for each result would cost their square.
LARGE_RUN_JOBS, SECONDS_PER_JOB, LONGEST_INTERVAL_SECONDS = 50, 0.008, 5


async def reconcile(subject_id: int, services: Services) -> float | None:
    """Returns when to reconcile again, if only time has to pass."""
    async with services.store.transaction() as tx:
        context = ReconcileContext(**vars(services), subject=await tx.subjects.get(subject_id))
        # Taken before the read, so that no command meets a state older than itself.
        commands = await tx.command_events.pending(subject_id)
    if context.subject.event is EventKind.ACTIONS:
        return await reconcile_served_run(context, commands)
    if context.subject.event is EventKind.BISECT:
        return await reconcile_bisection(context)
    cached_read = context.subject.cached_read
    if (
        cached_read
        and cached_read.generation == context.subject.generation
        and context.clock() < cached_read.next_decision_at
    ):
        return cached_read.next_decision_at
    try:
        report = await _from_cached_read(context) or await _from_github(context, commands)
    except StaleReadError as stale:
        return stale.retry_at
    resend_at = await publish(context, report)
    moments = [resend_at, report.changes_at if report else None, await next_poll(context)]
    return min(filter(None, moments), default=None)


async def _from_cached_read(context: ReconcileContext) -> RunReport | None:
    """While only its own jobs move, a run goes by the last read. It never ends on one."""
    cached_read = context.subject.cached_read
    if cached_read is None:
        return None
    if (
        cached_read.generation == context.subject.generation
        and context.clock() < cached_read.read_at + CACHED_READ_SECONDS
    ):
        report = await _advance(
            context, live_state_of(context.subject, cached_read.pull), [], cached_read
        )
        if report.has_pending_jobs:
            await _space_decisions(context, cached_read, report)
            return report
    async with context.store.transaction() as tx:
        await tx.subjects.cache_read(context.subject.id, None)
    return None


async def _space_decisions(
    context: ReconcileContext, cached_read: CachedRead, report: RunReport
) -> None:
    """Only while jobs are queued, so that the runners have work meanwhile."""
    jobs = report.jobs
    if len(jobs) >= LARGE_RUN_JOBS and any(job.state is JobState.QUEUED for job in jobs):
        at = context.clock() + min(len(jobs) * SECONDS_PER_JOB, LONGEST_INTERVAL_SECONDS)
        async with context.store.transaction() as tx:
            await tx.subjects.cache_read(
                context.subject.id, cached_read.model_copy(update={"next_decision_at": at})
            )


async def _from_github(context: ReconcileContext, commands: list[CommandEvent]) -> RunReport | None:
    live = await fetch_live_state(context)
    report = None
    if await current_run(context, live):
        report = await _advance(context, live, commands, None)
    else:
        await ignore_commands(commands, context, live.head_sha)
        await sync_workflow_runs(context, seen=set())
    await tell_served_runs(context, live)
    await stop_unwanted_bisections(context, live)
    return report


async def _advance(
    context: ReconcileContext,
    live: LiveState,
    commands: list[CommandEvent],
    cached_read: CachedRead | None,
) -> RunReport:
    try:
        resolver = await PermissionResolver.of(context, live.author, cached_read)
        for command in commands:
            live = await apply_command(command, context, live, resolver)
        state, decision = await decide_and_apply(
            context, await load_run_state(context, live.pull, resolver, cached_read)
        )
        if cached_read is None:  # Or the next live read would find the fix, and drop its note.
            state = await autofix(context, state, decision)
        report = await build_report(context, state, decision, resolver.permissions)
    except (GitHubError, TryAgainError):
        raise
    except Exception:
        # Whatever the check said before may no longer be true.
        await publish(context, await internal_error(context))
        raise
    if report.has_pending_jobs and cached_read is None:
        await _cache_read(context, state, resolver)
    return report


async def _cache_read(
    context: ReconcileContext, state: RunState, resolver: PermissionResolver
) -> None:
    cached_read = CachedRead(
        generation=context.subject.generation,
        read_at=context.clock(),
        pull=state.snapshot.pull,
        commit_checks=state.snapshot.commit_checks if state.snapshot.actions else None,
        default_tip=resolver.default_tip,
        roles=resolver.roles,
    )
    async with context.store.transaction() as tx:
        await tx.subjects.cache_read(context.subject.id, cached_read)
