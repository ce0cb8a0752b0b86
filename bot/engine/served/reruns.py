"""Asks GitHub to cancel a served run, or to run its jobs again."""

from bot.engine.actions.dispatch import LOST_SECONDS, is_already_running
from bot.engine.actions.workflow_jobs import FORCE_AFTER_SECONDS
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import ServedRun
from bot.policy.actions.admission import PULL_EVENTS
from bot.policy.actions.reruns import has_failed_jobs
from bot.policy.actions.served_jobs import ServedJobView
from bot.render import wording


async def sync_cancellation(context: ReconcileContext, served: ServedRun) -> float | None:
    """Returns when to look again."""
    has_concluded = served.run and served.run.conclusion and served.run.attempt == served.attempt
    if served.cancelled_attempt < served.attempt or served.has_ended or has_concluded:
        return None
    now, sent_at = context.clock(), served.cancel_sent_at
    if sent_at and now < sent_at + FORCE_AFTER_SECONDS:
        return sent_at + FORCE_AFTER_SECONDS
    try:
        await context.api.actions.cancel(served.id, force=sent_at is not None)
    except GitHubError as error:
        if not error.is_final:  # A 409 means that it has ended.
            raise
    await _change(context, cancel_sent_at=now)
    return now


async def sync_rerun(
    context: ReconcileContext, served: ServedRun, due: list[ServedJobView]
) -> float | None:
    """Returns when to look again. GitHub reruns nothing while any job of the run is going."""
    now = context.clock()
    if not (due and served.has_ended and served.run):
        return None
    if served.rerun_at is None:
        # The label that opened the gate may be about to start a newer run.
        await _change(context, rerun_at=(at := now + context.settings.settle_seconds))
        return at
    if now < served.rerun_at:
        return served.rerun_at
    newer = await _newer(context, served)
    replaced = {each.job.name for run in newer for each in run.jobs if each.job.state != "skipped"}
    if not (due := [each for each in due if each.job.name not in replaced]):
        return None
    # It may yet have these jobs, and a rerun could cancel it through a `concurrency` group.
    if not all(each.has_ended for each in newer):
        return now + LOST_SECONDS
    # It stays due until the next attempt shows, whatever becomes of the answer.
    await _change(context, rerun_at=now + LOST_SECONDS, rerun_sent_at=now)
    actions = context.api.actions
    try:
        have_failed = has_failed_jobs(served.run) and all(
            each.job.state != "success" for each in due
        )
        if have_failed and not served.rerun_whole:
            await actions.rerun(served.id)
        elif served.rerun_whole or sum(each.record.rerun_requested for each in due) > 1:
            await actions.rerun(served.id, whole=True)
        else:
            await actions.rerun_job(due[0].job.id)
    except GitHubError as error:
        if not error.is_final:
            # It has probably not happened. A read comes first, and shows if it has.
            await _change(context, rerun_at=now + 2 * context.settings.settle_seconds)
            raise
        if not is_already_running(error):
            problem = wording(
                "rerun_refused", workflows=[served.run.workflow], message=error.detail
            )
            await _change(context, rerun_problem=problem, rerun_sent_at=None)
    return now


async def _newer(context: ReconcileContext, served: ServedRun) -> list[ServedRun]:
    """The later runs of the same workflow for the same commit of a pull request."""
    assert served.run
    if served.run.event not in PULL_EVENTS:
        return []
    async with context.store.transaction() as tx:
        others = await tx.served_runs.on_commit(context.subject.repository.id, served.head_sha)
    same, number = (
        (served.run.workflow, served.run.event),
        served.origin.pull_number if served.origin else None,
    )
    later = (each for each in others if each.id > served.id and each.may_be_for(number))
    return [each for each in later if each.run and (each.run.workflow, each.run.event) == same]


async def _change(context: ReconcileContext, **values: object) -> None:
    async with context.store.transaction() as tx:
        await tx.served_runs.change(context.subject.id, **values)
