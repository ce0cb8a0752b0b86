"""Reruns the workflows that a `wait-for` job lists: once for each of the job's attempts."""

from dataclasses import dataclass

import structlog

from bot.engine.dispatching import LOST_SECONDS, is_already_running
from bot.engine.parts import Work
from bot.github.wire import GitHubError
from bot.model import Attempt, Decision, Phase, Rerun
from bot.pipeline.job import Job
from bot.policy.facts import Facts
from bot.policy.workflow_reruns import (
    has_failed_jobs,
    is_overtaken,
    listed_runs,
    needs_whole_rerun,
    reruns_for,
)
from bot.protocol import Outcome, Result

log = structlog.get_logger()


async def tend_reruns(
    work: Work, facts: Facts, decision: Decision, seen: set[tuple[str, Phase]]
) -> bool:
    """Looks after each watching attempt once. False if all had been seen."""
    watches = [
        _Watch(work, facts, job, attempt)
        for status in decision.jobs
        if (attempt := status.standing.attempt) and attempt.phase is Phase.WATCHING
        if (job := facts.pipeline.jobs[status.job_id]).rerun_workflows
        if attempt.reruns != [] and (attempt.id, attempt.phase) not in seen
    ]
    for watch in watches:
        seen.add((watch.attempt.id, watch.attempt.phase))
        try:
            await watch.tend()
        except GitHubError as error:
            await watch.explain(error)
    return bool(watches)


@dataclass(frozen=True)
class _Watch:
    work: Work
    facts: Facts
    job: Job
    attempt: Attempt

    async def tend(self) -> None:
        runs = self.facts.snapshot.workflow_runs
        planned = await self._plan() if self.attempt.reruns is None else self.attempt.reruns
        due = {each.run.workflow: each for each in planned}
        for name, rerun in list(due.items()):
            if name not in runs:
                continue
            if is_overtaken(rerun, runs[name]):
                del due[name]
            elif runs[name].conclusion and self.work.clock() >= rerun.not_before:
                await self._send(rerun, due)
        await self._save(due)

    async def explain(self, error: GitHubError) -> None:
        if not error.is_final or is_already_running(error):
            log.warning("Actions is not answering", job=self.attempt.job, error=str(error))
            return
        reason = f"GitHub refused to rerun {' or '.join(self.job.rerun_workflows)}: {error.said}."
        async with self.work.store.transaction() as tx:
            result = Result(outcome=Outcome.MACHINE_FAULT, reason=reason)
            await tx.attempts.finish(self.attempt.id, result, self.work.clock())

    async def _plan(self) -> list[Rerun]:
        snapshot, gate = self.facts.snapshot, self.job.gate
        runs = listed_runs(self.job, snapshot.workflow_runs)
        opened_at = 0.0
        if runs and gate and snapshot.pull:
            labels = self.facts.pipeline.gates[gate].labels
            opened_at = await self.work.api.actions.labelled_at(snapshot.pull.number, labels)
        # The label itself may be about to start a newer run.
        settled_at = self.work.clock() + self.work.settings.settle_seconds
        return reruns_for(runs, self.attempt, opened_at, settled_at)

    async def _send(self, rerun: Rerun, due: dict[str, Rerun]) -> None:
        """It stays due until a read shows the new attempt, whatever becomes of the answer."""
        actions, name = self.work.api.actions, rerun.run.workflow
        run = self.facts.snapshot.workflow_runs[name]
        whole = needs_whole_rerun(rerun, await actions.jobs(run))
        if not (whole or has_failed_jobs(run)):
            del due[name]
            return
        due[name] = rerun.model_copy(update={"not_before": self.work.clock() + LOST_SECONDS})
        await self._save(due)
        await actions.rerun(run.id, whole=whole)

    async def _save(self, due: dict[str, Rerun]) -> None:
        async with self.work.store.transaction() as tx:
            await tx.dispatches.save_reruns(self.attempt.id, list(due.values()))
