"""Reruns the workflows that a `wait-for` job lists: once for each of the job's attempts."""

from dataclasses import dataclass

import structlog

from bot.engine.actions.dispatch import LOST_SECONDS, is_already_running
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import Attempt, Decision, Phase, Rerun
from bot.pipeline.job import Job
from bot.policy.actions.reruns import (
    has_failed_jobs,
    is_overtaken,
    listed_runs,
    needs_whole_rerun,
    reruns_for,
    skipped_itself,
    was_gated_by_flopgate,
)
from bot.policy.run_state import RunState
from bot.protocol import Outcome, Result
from bot.render import wording

log = structlog.get_logger()


async def sync_reruns(
    context: ReconcileContext, state: RunState, decision: Decision, seen: set[tuple[str, Phase]]
) -> bool:
    """Syncs each watching attempt once. False if all had been seen."""
    watches = [
        _RerunSender(context, state, job, attempt)
        for planned_job in decision.jobs
        if (attempt := planned_job.status.attempt) and attempt.phase is Phase.WATCHING
        if (job := state.pipeline.jobs[planned_job.job_id]).rerun_workflows
        if attempt.reruns != [] and (attempt.id, attempt.phase) not in seen
    ]
    for watch in watches:
        seen.add((watch.attempt.id, watch.attempt.phase))
        try:
            await watch.sync()
        except GitHubError as error:
            await watch.explain(error)
    return bool(watches)


@dataclass(frozen=True)
class _RerunSender:
    context: ReconcileContext
    state: RunState
    job: Job
    attempt: Attempt

    async def sync(self) -> None:
        runs = self.state.snapshot.workflow_runs
        planned = await self._plan() if self.attempt.reruns is None else self.attempt.reruns
        due = {each.run.workflow: each for each in planned}
        for name, rerun in list(due.items()):
            if name not in runs:
                continue
            if is_overtaken(rerun, runs[name]):
                del due[name]
            elif (
                self._is_served(rerun)
                and rerun.missed_gate
                and skipped_itself(rerun, self.job, self.state.snapshot)
            ):
                await self._start_over(rerun)
            elif self._is_needless(rerun) and runs[name].conclusion:
                del due[name]
            elif runs[name].conclusion and self.context.clock() >= rerun.not_before:
                await self._send(rerun, due)
        await self._save(due)

    async def explain(self, error: GitHubError) -> None:
        if not error.is_final or is_already_running(error):
            log.warning("Actions is not answering", job=self.attempt.job, error=str(error))
            return
        reason = wording("rerun_refused", workflows=self.job.rerun_workflows, message=error.detail)
        async with self.context.store.transaction() as tx:
            result = Result(outcome=Outcome.MACHINE_FAULT, reason=reason)
            await tx.attempts.finish(self.attempt.id, result, self.context.clock())

    async def _start_over(self, rerun: Rerun) -> None:
        """The run is cancelled first, or its served jobs would run twice."""
        [served] = [each for each in self.state.snapshot.served_runs if each.id == rerun.run.id]
        async with self.context.store.transaction() as tx:
            await tx.subjects.wake(served.subject_id, self.context.clock())
            served = await tx.served_runs.get(served.subject_id)
            if not served.rerun_whole and served.attempt == rerun.run.attempt:
                await tx.served_runs.cancel(served)
                await tx.served_runs.request_reruns(
                    served.subject_id, [e.job.id for e in served.jobs]
                )
                await tx.served_runs.change(served.subject_id, rerun_whole=True)

    def _is_needless(self, rerun: Rerun) -> bool:
        """A gate that opens for served jobs reruns those that were refused, and no others."""
        return rerun.missed_gate and self.attempt.number == 1 and self._is_served(rerun)

    def _is_served(self, rerun: Rerun) -> bool:
        gate = self.state.pipeline.gates.get(self.job.gate or "")
        return was_gated_by_flopgate(rerun.run, self.job, gate, self.state.snapshot)

    async def _plan(self) -> list[Rerun]:
        snapshot, gate = self.state.snapshot, self.job.gate
        runs = listed_runs(self.job, snapshot.workflow_runs)
        opened_at = 0.0
        if runs and gate and snapshot.pull:
            labels = self.state.pipeline.gates[gate].labels
            opened_at = await self.context.api.actions.labelled_at(snapshot.pull.number, labels)
        # The label itself may be about to start a newer run.
        settled_at = self.context.clock() + self.context.settings.settle_seconds
        return reruns_for(runs, self.attempt, opened_at, settled_at)

    async def _send(self, rerun: Rerun, due: dict[str, Rerun]) -> None:
        """It stays due until a read shows the new attempt, whatever becomes of the answer."""
        actions, name = self.context.api.actions, rerun.run.workflow
        run = self.state.snapshot.workflow_runs[name]
        # Where Flopgate kept the gate, no job skipped itself for want of the label.
        whole = not self._is_served(rerun) and needs_whole_rerun(rerun, await actions.jobs(run))
        if not (whole or has_failed_jobs(run)):
            del due[name]
            return
        due[name] = rerun.model_copy(update={"not_before": self.context.clock() + LOST_SECONDS})
        await self._save(due)
        await actions.rerun(run.id, whole=whole)

    async def _save(self, due: dict[str, Rerun]) -> None:
        async with self.context.store.transaction() as tx:
            await tx.dispatches.save_reruns(self.attempt.id, list(due.values()))
