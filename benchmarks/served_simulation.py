"""The simulation, with machines that serve Actions jobs.

Each goes through the server's own registration, admission and result. In place of GitHub's runner
program, the fake hands it the oldest job that fits, which is often not the one it was started for.
"""

import heapq
import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar

import click

from benchmarks.project import JOBS
from benchmarks.simulation import Simulation, Start
from bot.devtools.fake_github import runner_jobs
from bot.devtools.fake_github.state import GitHubState
from bot.engine.live_state import StaleReadError
from bot.engine.served.admission import JobUnknownError, admit
from bot.engine.served.registrations import register
from bot.github.client import GitHubError
from bot.model import RUNNER_PREFIX, Attempt
from bot.pipeline.spec import CAPABILITIES, SERVES_ACTIONS
from bot.protocol import Offer, Outcome, Result
from bot.runner.actions.hook import origin_of
from bot.runner.actions.run import ADMISSION_SECONDS, IDLE_SECONDS

CONCLUSIONS = {Outcome.PASSED: "success", Outcome.CANCELLED: "cancelled"}
CANCELLED = Result(outcome=Outcome.CANCELLED, reason="Actions ended the job as cancelled.")
LONGEST_STALL_SECONDS = 3600


@dataclass
class JitRunner:
    """A just-in-time runner. Like a real one, it asks the server again until its time is up."""

    attempt: Attempt
    gives_up_at: float
    is_registered: bool = False
    taken: runner_jobs.TakenJob | None = None
    is_admitted: bool = False

    @property
    def name(self) -> str:
        return RUNNER_PREFIX + self.attempt.id


@dataclass
class ServedSimulation(Simulation):
    offer: ClassVar[Offer] = Simulation.offer.model_copy(
        update={"capabilities": [*CAPABILITIES, SERVES_ACTIONS]}
    )

    unused: Counter[str] = field(default_factory=Counter)
    """The runners that ran no job, by the reason."""
    _runners: dict[str, JitRunner] = field(default_factory=dict)
    _outcomes: dict[str, dict[str, Outcome]] = field(default_factory=lambda: defaultdict(dict))
    """By commit and job: how it last ended on a machine."""

    def right_verdicts(self, sha: str) -> list[str]:
        outcomes = list(self._outcomes[sha].values())
        if Outcome.FAILED in outcomes:
            return ["failure"]
        return ["success"] if outcomes == [Outcome.PASSED] * JOBS else []

    async def end_jobs(self) -> None:
        cancelled = {i for i, e in self._runners.items() if e.taken and e.taken.job.cancelling}
        self._ends = [(0, *e[1:3], CANCELLED) if e[1] in cancelled else e for e in self._ends]
        heapq.heapify(self._ends)
        while self._ends and self._ends[0][0] <= self.clock():
            _, attempt_id, _, result = heapq.heappop(self._ends)
            runner = self._runners[attempt_id]
            assert runner.taken
            self._outcomes[runner.taken.run.trigger.commit.sha][runner.taken.job.check.name] = (
                result.outcome
            )
            await self._end(runner, result, CONCLUSIONS.get(result.outcome, "failure"))
        await self.settle()

    async def start_jobs(self) -> None:
        await super().start_jobs()
        # All register before any hook asks, since the program takes a while to start.
        for stage in (self._give_up, self._register, self._take, self._ask):
            for runner in [each for each in self._runners.values() if not each.is_admitted]:
                # Where the server answers 5xx, the runner asks again.
                with suppress(GitHubError, JobUnknownError, StaleReadError):
                    await stage(runner)
            await self.site.github.webhooks.settled()

    async def _has_work(self) -> bool:
        """Also while a rerun may be about to be asked for, which a check then waits for."""
        runs_go = any(run.status != "completed" for run in self._state.actions.runs.values())
        checks_go = any(conclusion is None for _, conclusion in self.check_states.values())
        if self.starts and self.clock() > self.starts[-1] + LONGEST_STALL_SECONDS:
            raise click.ClickException("Nothing has started for an hour, and work is left.")
        return bool(self._runners) or runs_go or checks_go

    @property
    def _state(self) -> GitHubState:
        return self.site.github.state

    async def _begin(self, attempt: Attempt) -> None:
        self._runners[attempt.id] = JitRunner(attempt, self.clock() + IDLE_SECONDS)

    async def _give_up(self, runner: JitRunner) -> None:
        await self._reload(runner)
        if not runner.attempt.is_active:
            await self._drop(runner, Outcome.CANCELLED, "stopped by the server")
        elif self.clock() > runner.gives_up_at:
            await self._drop(runner, Outcome.MACHINE_FAULT, "gave up")

    async def _register(self, runner: JitRunner) -> None:
        if not runner.is_registered:
            await register(self.services, runner.attempt)
            runner.is_registered = True

    async def _take(self, runner: JitRunner) -> None:
        if runner.taken is None and self._state.runners.named(runner.name):
            runner.taken = runner_jobs.take_job(self._state, runner.name)
            if runner.taken:
                runner.gives_up_at = self.clock() + ADMISSION_SECONDS

    async def _ask(self, runner: JitRunner) -> None:
        if not (taken := runner.taken):
            return
        origin = origin_of(taken.environment, json.dumps(taken.event).encode())
        admission = await admit(self.services, runner.attempt, origin)
        if admission.state != "admitted":
            outcome = Outcome.CANCELLED if admission.state == "refused" else Outcome.MACHINE_FAULT
            await self._drop(runner, outcome, admission.state)
            return
        runner.is_admitted = True
        start = Start(taken.job.check.name, taken.run.trigger.commit.sha, self.clock())
        self._work(runner.attempt, start)

    async def _drop(self, runner: JitRunner, outcome: Outcome, reason: str) -> None:
        self.unused[reason] += 1
        await self._end(runner, Result(outcome=outcome, reason=reason), "failure")

    async def _end(self, runner: JitRunner, result: Result, conclusion: str) -> None:
        if runner.taken:
            runner_jobs.finish_job(self._state, runner.taken.job, conclusion)
        del self._runners[runner.attempt.id]
        await self.services.fleet.finish(runner.attempt, result)

    async def _reload(self, runner: JitRunner) -> None:
        async with self.services.store.transaction() as tx:
            attempt = await tx.attempts.get(runner.attempt.id)
        assert attempt
        runner.attempt = attempt
