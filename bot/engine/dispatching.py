"""Gets an attempt its run in Actions, exactly once.

The intent is stored before each request. A run does not show its inputs, so if the answer is lost
the run is found by elimination: the App started it, after the newest run that was there before,
and no other attempt has it. Taking turns at each workflow leaves at most one such run.
"""

from dataclasses import dataclass
from typing import Any

from bot.engine.parts import Work
from bot.github.wire import PAGE_SIZE, GitHubError
from bot.model import Attempt, Dispatch, Phase
from bot.policy.workflow_jobs import UNSUCCESSFUL
from bot.protocol import Outcome, Result

LOST_SECONDS = 60
"""A request that has shown no effect for this long had none."""


class OvertakenError(Exception):
    """This reconcile stalled, and another has dealt with the attempt meanwhile."""


def is_already_running(error: GitHubError) -> bool:
    return error.status == 403 and "already running" in error.said


@dataclass
class Errand:
    """One attempt's business with Actions."""

    work: Work
    attempt: Attempt
    dispatch: Dispatch

    @property
    def wanted(self) -> bool:
        return self.attempt.phase is not Phase.DONE

    @property
    def may_be_on_its_way(self) -> bool:
        sent_at = self.dispatch.sent_at
        return sent_at is not None and self.work.clock() < sent_at + LOST_SECONDS

    async def note(self, **changes: Any) -> None:
        if (changed := self.dispatch.model_copy(update=changes)) != self.dispatch:
            async with self.work.store.transaction() as tx:
                if not await tx.dispatches.replace(self.attempt.id, self.dispatch, changed):
                    raise OvertakenError
            self.dispatch = changed

    async def finish(self, result: Result) -> None:
        """Ends the attempt. Its run may still have to be cancelled."""
        async with self.work.store.transaction() as tx:
            await tx.attempts.finish(self.attempt.id, result, self.work.clock())
        self.attempt = self.attempt.model_copy(update={"phase": Phase.DONE})

    async def close(self, result: Result | None = None) -> None:
        """Nothing of it is running in Actions, or can be reached there."""
        async with self.work.store.transaction() as tx:
            if result:
                await tx.attempts.finish(self.attempt.id, result, self.work.clock())
            await tx.dispatches.close(self.attempt.id)


async def confirm(errand: Errand) -> None:
    """Takes the next step towards a run that is known to be this attempt's."""
    if errand.dispatch.run_id:
        await _rerun(errand, errand.dispatch.run_id)
    elif errand.dispatch.sent_at is None or await _was_lost(errand):
        await (_dispatch(errand) if errand.wanted else errand.close())


async def _dispatch(errand: Errand) -> None:
    work, dispatch = errand.work, errand.dispatch
    async with work.store.transaction() as tx:
        turn = (work.subject.repository.id, dispatch.workflow, errand.attempt.id, work.clock())
        if not await tx.dispatches.take_turn(*turn):
            return
    newest = await work.api.actions.dispatched(dispatch.workflow, count=1)
    await errand.note(sent_at=work.clock(), after_number=newest[0].number if newest else 0)
    run_id = await work.api.actions.dispatch(dispatch.workflow, dispatch.ref, dispatch.inputs)
    await errand.note(accepted=True, run_id=run_id, confirmed=run_id is not None)


async def _was_lost(errand: Errand) -> bool:
    """Looks for the run of a request that named none. True if there is none, and will be none."""
    work, dispatch = errand.work, errand.dispatch
    recent = await work.api.actions.dispatched(dispatch.workflow, count=PAGE_SIZE)
    login = await work.github.login()
    new = {run.id for run in recent if run.number > dispatch.after_number and run.actor == login}
    async with work.store.transaction() as tx:
        new -= await tx.dispatches.known(new)
        alone = await tx.dispatches.has_turn(errand.attempt.id)
    sees_all = len(recent) < PAGE_SIZE or recent[-1].number <= dispatch.after_number
    if len(new) == 1 and alone:
        await errand.note(run_id=new.pop(), confirmed=True)
    elif new or not alone or not sees_all:
        reason = f"GitHub did not say which run of {dispatch.workflow} is this commit's."
        await errand.close(Result(outcome=Outcome.MACHINE_FAULT, reason=reason))
    elif not errand.may_be_on_its_way:
        return not (dispatch.accepted and errand.wanted)
    return False


async def _rerun(errand: Errand, run_id: int) -> None:
    actions = errand.work.api.actions
    try:
        run = await actions.run(run_id)
        if errand.dispatch.sent_at is None and run.conclusion in UNSUCCESSFUL:
            # Somebody may have rerun it by hand, and that failure is no answer to this request.
            await errand.note(run_attempt=max(errand.dispatch.run_attempt, run.attempt + 1))
        if run.attempt >= errand.dispatch.run_attempt:
            await errand.note(confirmed=True)
        elif not errand.may_be_on_its_way and not errand.wanted:
            await errand.close()
        elif not errand.may_be_on_its_way:
            await errand.note(sent_at=errand.work.clock())
            await actions.rerun(run_id)
            await errand.note(confirmed=True)
    except GitHubError as error:
        if not error.is_final or is_already_running(error):
            raise
        # The run is too old, or deleted, so a new one takes its place.
        await errand.note(run_id=None, run_attempt=1, url=None, sent_at=None, artifacts=[])
        await confirm(errand)
