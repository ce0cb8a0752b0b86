"""The reconcile of a run in Actions: read, queue, stop, rerun, and tell the commit's check."""

from bot.engine.commands import ignore_commands
from bot.engine.live_state import StaleReadError
from bot.engine.notifications.runs import notify_of_served_run
from bot.engine.served.live_pull import read_live_pull
from bot.engine.served.queue import Blockers, run_for, sync_queue, take
from bot.engine.served.reading import next_read_at, read_run
from bot.engine.served.registrations import sync_registrations
from bot.engine.served.reruns import sync_cancellation, sync_rerun
from bot.engine.services import ReconcileContext
from bot.model import ActionsConfig, CommandEvent, JobState, JobSummary, LivePull, ServedRun
from bot.policy.actions.admission import PULL_EVENTS, RunCause, blocker_of
from bot.policy.actions.served_checks import rest_of, row_of
from bot.policy.actions.served_jobs import ServedJobView, ServedState, views_of
from bot.policy.branch_health import with_voided
from bot.protocol import Admission
from bot.store.database import Transaction

LIVE_PULL_SECONDS = 900


async def reconcile_served_run(
    context: ReconcileContext, commands: list[CommandEvent]
) -> float | None:
    """Returns when to reconcile again. The only command here is an operator's cancellation."""
    async with context.store.transaction() as tx:
        served, config = await _load(tx, context)
        if commands:
            await tx.served_runs.cancel(served)
    if commands:
        await ignore_commands(commands, context, served.head_sha)
    read_at = next_read_at(context, served)
    if config and read_at is not None and read_at <= context.clock():
        await read_run(context, served)
        async with context.store.transaction() as tx:
            served, config = await _load(tx, context)
    try:
        await _refresh_pull(context, served, config)
    except StaleReadError as stale:
        return stale.retry_at

    async with context.store.transaction() as tx:
        served, config = await _load(tx, context)
        views = views_of(served, config) if served.run else []
        blockers = _blockers(served, views)
        await _stop_blocked(tx, context, views, blockers)
        moments: list[float | None] = [
            *await sync_queue(tx, context, served, views, blockers, config)
        ]
    context.fleet.changed.notify()
    await _publish(context, served, views, blockers)

    queued = {e.job.id: not blockers[e.job.id] for e in views if e.state is ServedState.QUEUED}
    due = [e for e in views if e.state is ServedState.RERUN_DUE and not blockers[e.job.id]]
    moments.append(await sync_cancellation(context, served))
    moments.append(await sync_rerun(context, served, due))
    moments += await sync_registrations(context, served, queued)
    moments.append(next_read_at(context, served) if config else None)
    return min((max(at, context.clock()) for at in moments if at is not None), default=None)


async def _load(
    tx: Transaction, context: ReconcileContext
) -> tuple[ServedRun, ActionsConfig | None]:
    """First moves each attempt to the job that GitHub says its runner has."""
    served = await tx.served_runs.get(context.subject.id)
    taken = {each.id for each in served.attempts if each.jit_runner and each.jit_runner.taken}
    for record in served.jobs if served.run else []:
        if record.attempt_id and record.attempt_id not in taken:
            attempt = await tx.attempts.get(record.attempt_id)
            if attempt and attempt.jit_runner and not attempt.jit_runner.taken:
                await take(tx, attempt.id, served, record.job, context.clock())
                served = await tx.served_runs.get(context.subject.id)
    return served, await tx.served_runs.config(context.subject.repository.id)


async def _refresh_pull(
    context: ReconcileContext, served: ServedRun, config: ActionsConfig | None
) -> None:
    """While only its own jobs move, the run goes by the last read. The hook never does."""
    cause, last = served.run and RunCause(served.run, served.origin), served.live_pull
    views = views_of(served, config)
    if not (
        cause and cause.is_about_a_pull and any(e.state is not ServedState.ENDED for e in views)
    ):
        return
    if last and _is_current(last, served, context):
        return
    live = await read_live_pull(context, cause, served.pull_number)
    was_wanted = bool(last and last.pull and not cause.outdated_by(last.pull))
    outdated = live.pull and cause.outdated_by(live.pull)
    async with context.store.transaction() as tx:
        await tx.served_runs.change(
            served.subject_id,
            live_pull=live,
            pull_number=live.pull and live.pull.number,
            follows_pull=not outdated,
        )
        if live.pull and live.pull.state.head_sha != served.head_sha and served.attempt == 1:
            former = await tx.subjects.pull_that_had(context.subject.repository.id, served.head_sha)
            was_wanted |= former == live.pull.number
        # Only on a change that was seen, since a read may not show the run's commit yet.
        if was_wanted and outdated and cause.run.event in PULL_EVENTS:
            await tx.served_runs.cancel(served)


def _is_current(last: LivePull, served: ServedRun, context: ReconcileContext) -> bool:
    number = served.origin and served.origin.pull_number
    return (
        last.generation == context.subject.generation
        and context.clock() < last.read_at + LIVE_PULL_SECONDS
        and number in (None, served.pull_number)
    )


def _blockers(served: ServedRun, views: list[ServedJobView]) -> Blockers:
    return {
        view.job.id: blocker_of(
            RunCause(served.run, served.origin), served.live_pull, view.label_set
        )
        for view in views
        if served.run
    }


async def _stop_blocked(
    tx: Transaction, context: ReconcileContext, views: list[ServedJobView], blockers: Blockers
) -> None:
    """A gate that closes stops its jobs. They count as refused, and so run again when it opens."""
    for view in views:
        attempt, blocker, live = view.attempt, blockers[view.job.id], view.served.live_pull
        if not (attempt and attempt.jit_runner and attempt.is_active and blocker and live):
            continue
        is_going = attempt.jit_runner.state == "admitted" and not view.job.finished
        is_news = live.pull is not None and live.read_at > attempt.jit_runner.answered_at
        if is_going and is_news and blocker.state is not JobState.CANCELLED:
            refused = Admission(state="refused", reason=blocker.reason)
            runner = attempt.jit_runner.model_copy(update={"admission": refused, "stopped": True})
            await tx.attempts.set_jit_runner(attempt.id, runner)
            await tx.attempts.withdraw([attempt.id], blocker.reason, context.clock())


async def _publish(
    context: ReconcileContext,
    served: ServedRun,
    views: list[ServedJobView],
    blockers: Blockers,
) -> None:
    """Stores the rows for the run's page, and wakes the commit's check if they have changed."""
    if not (served.run and served.jobs):
        return
    unended = {
        view.job.id: blockers[view.job.id] for view in views if view.state is not ServedState.ENDED
    }
    rows = [row_of(view, unended.get(view.job.id)) for view in views]
    rows += rest_of(served, rows)
    jobs = [JobSummary.of(row) for row in rows]
    async with context.store.transaction() as tx:
        record = await tx.pages.run(await run_for(tx, served, context.clock()))
    if record is None or record.jobs == (jobs := with_voided(record.jobs, jobs)):
        return
    async with context.store.without_lease.transaction() as tx:  # First, so that none is lost.
        await tx.subjects.wake_commit(
            context.subject.repository.id, served.head_sha, context.clock()
        )
    context.wakeup.notify()
    async with context.store.transaction() as tx:
        await tx.runs.report(record.id, [], jobs)
        await notify_of_served_run(tx, context, record.id, served, jobs)
