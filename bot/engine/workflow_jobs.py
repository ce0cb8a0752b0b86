"""Follows the runs of `workflow:` jobs to their end, and cancels those that nobody wants."""

from contextlib import suppress

import structlog

from bot.engine.dispatching import Errand, OvertakenError, confirm
from bot.engine.parts import Work
from bot.engine.workflow_artifacts import with_files
from bot.github.wire import GitHubError
from bot.model import Attempt, Phase
from bot.policy.workflow_jobs import has_ended, overdue, refusal, result_of

FOLLOW_SECONDS = 60
CONFIRM_SECONDS = 5
FORCE_AFTER_SECONDS = 300
"""A job with `if: always()` outlives an ordinary cancellation."""

log = structlog.get_logger()


async def tend_workflows(work: Work, seen: set[tuple[str, Phase]]) -> bool:
    """Looks after each attempt once for each phase. False if all had been seen."""
    unseen = [each for each in await _open(work) if (each.id, each.phase) not in seen]
    for attempt in unseen:
        assert attempt.dispatch
        seen.add((attempt.id, attempt.phase))
        with suppress(OvertakenError):
            await _tend(Errand(work, attempt, attempt.dispatch))
    return bool(unseen)


async def next_look(work: Work) -> float | None:
    """When to read the runs again, in case no webhook comes."""
    moments, now = [], work.clock()
    for attempt in await _open(work):
        assert attempt.dispatch and attempt.task
        moments.append(now + (FOLLOW_SECONDS if attempt.dispatch.confirmed else CONFIRM_SECONDS))
        if (deadline := attempt.created_at + attempt.task.timeout_seconds) > now:
            moments.append(deadline)
    return min(moments, default=None)


async def _open(work: Work) -> list[Attempt]:
    async with work.store.transaction() as tx:
        return await tx.dispatches.open(work.subject.id)


async def _tend(errand: Errand) -> None:
    attempt = errand.attempt
    try:
        if not errand.dispatch.confirmed:
            await confirm(errand)
        if errand.dispatch.confirmed:
            await (_follow(errand) if errand.wanted else _cancel(errand))
    except GitHubError as error:
        if _is_settled(error, errand):
            await errand.close(refusal(errand.dispatch, error.status, error.said))
        else:  # Trouble with Actions must not hold up the other jobs, or the check.
            log.warning("Actions is not answering", job=attempt.job, error=str(error))
    assert attempt.task
    if errand.wanted and (late := overdue(attempt.task, attempt.created_at, errand.work.clock())):
        await errand.finish(late)


def _is_settled(error: GitHubError, errand: Errand) -> bool:
    """A run that has only just begun may not be there to read, rerun or cancel yet."""
    too_early = errand.dispatch.run_id and (errand.may_be_on_its_way or error.status == 409)
    return error.is_final and not too_early


async def _follow(errand: Errand) -> None:
    actions, dispatch = errand.work.api.actions, errand.dispatch
    assert dispatch.run_id
    run = await actions.run(dispatch.run_id)
    if run.attempt < dispatch.run_attempt:
        return  # The read lags, and its result is that of the attempt before.
    jobs = await actions.jobs(run)
    await errand.note(run_attempt=run.attempt, url=run.url, jobs=jobs)
    if has_ended(run, jobs):
        ended = errand.dispatch.model_copy(update={"conclusion": run.conclusion})
        result, artifacts = await with_files(errand.work, errand.attempt, ended, result_of(ended))
        await errand.note(conclusion=run.conclusion, artifacts=artifacts)
        await errand.close(result)


async def _cancel(errand: Errand) -> None:
    actions, dispatch, now = errand.work.api.actions, errand.dispatch, errand.work.clock()
    assert dispatch.run_id
    run = await actions.run(dispatch.run_id)
    if run.conclusion:
        if run.attempt >= dispatch.run_attempt or not errand.may_be_on_its_way:
            await errand.close()
    elif dispatch.cancelled_at is None:
        await actions.cancel(run.id, force=False)
        await errand.note(cancelled_at=now)
    elif now >= dispatch.cancelled_at + FORCE_AFTER_SECONDS:
        await actions.cancel(run.id, force=True)
        await errand.close()
