"""Reads a served run from GitHub, when events leave a doubt. They save most of the requests."""

from bot.engine.actions.dispatch import LOST_SECONDS
from bot.engine.live_state import REREADS
from bot.engine.publishing.check_runs import COMFORTABLE_SHARE
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import ServedRun
from bot.settings import Settings

SWEEPS_BETWEEN_READS = 5
"""For a run whose events seem to be arriving."""


def next_read_at(context: ReconcileContext, served: ServedRun) -> float | None:
    """A run with no served job is read only for a lost event, so not while requests are scarce."""
    at, now = _doubted_from(served, context.settings), context.clock()
    limit = context.github.rate_limit(context.subject.repository.installation_id)
    if (
        at is not None
        and served.run
        and not served.jobs
        and limit
        and limit.share_left(now) < COMFORTABLE_SHARE
    ):
        return max(at, limit.resets_at)
    return at


def _doubted_from(served: ServedRun, settings: Settings) -> float | None:
    if served.read_wanted or (served.run is None and not served.has_ended):
        return 0
    last, settle = served.read_at, settings.settle_seconds
    moments = [] if served.has_ended else [last + SWEEPS_BETWEEN_READS * settings.sweep_seconds]
    if served.run and not served.has_ended:
        if served.attempt > served.run.attempt:
            moments.append(last + settle / REREADS)
        elif served.run.conclusion:
            ended_at = max((each.changed_at for each in served.jobs), default=0)
            moments.append(last + min(max(last - ended_at, 0), LOST_SECONDS))
    # What Flopgate knows to have happened, and has had no event for.
    unfinished = {each.job.id for each in served.jobs if not each.job.finished}
    silences = [
        attempt.finished_at
        for attempt in served.attempts
        if attempt.started_at and attempt.jit_runner and attempt.jit_runner.job_id in unfinished
    ]
    if served.jobs and not (unfinished or served.has_ended):
        silences.append(max(each.changed_at for each in served.jobs))
        moments.append(last + settings.sweep_seconds)
    silences += [served.rerun_sent_at, served.cancel_sent_at]
    moments += [at + settle for at in silences if at and last < at + settle]
    return min(moments, default=None)


async def read_run(context: ReconcileContext, served: ServedRun) -> None:
    now, actions = context.clock(), context.api.actions
    async with context.store.transaction() as tx:  # First, so that no later wish is lost.
        await tx.served_runs.change(served.subject_id, read_wanted=False)
    try:
        run = await actions.run(served.id)
        jobs = await actions.jobs(run)
    except GitHubError as error:
        is_gone = error.status == 404 and now > context.subject.created_at + LOST_SECONDS
        after = {"confirmed_attempt": served.attempt} if is_gone else {"read_wanted": True}
        async with context.store.transaction() as tx:
            await tx.served_runs.change(served.subject_id, read_at=now, **after)
        if is_gone:
            return
        raise
    async with context.store.transaction() as tx:
        await tx.served_runs.note_run(served.subject_id, run)
        if config := await tx.served_runs.config(context.subject.repository.id):
            for job in jobs:
                await tx.served_runs.note_job(served.subject_id, job, config, now)
        # A job can stay `queued` for ever in a run that has ended.
        has_ended = run.conclusion not in (None, "action_required") and (
            all(job.finished for job in jobs) or now > run.updated_at + LOST_SECONDS
        )
        confirmed = max(served.confirmed_attempt, run.attempt if has_ended else 0)
        await tx.served_runs.change(served.subject_id, read_at=now, confirmed_attempt=confirmed)
