"""Plays a machine that serves Actions jobs: the real protocol, without GitHub's runner program."""

import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from bot.devtools.fake_github import runner_jobs
from bot.model import RUNNER_PREFIX
from bot.pipeline.spec import CAPABILITIES, SERVES_ACTIONS
from bot.protocol import Outcome, Result
from bot.runner.actions.hook import origin_of
from bot.runner.agent.client import AttemptClient, ServerClient
from tests.support.fleet import offer_of

PIPELINE = """
version: 1
permissions: {quiet-seconds: 0}
gates:
  ci: {labels: [run-ci], required: true}
  extra: {labels: [run-ci, run-ci-extra]}
actions-runners:
  - {labels: [self-hosted, h100-1], gpus: 1, gate: ci}
  - {labels: [self-hosted, h100-2], gpus: 2, gate: extra}
  - {labels: [self-hosted, whole]}
jobs:
  gpu: {gate: ci, wait-for: ["test*"], rerun-workflows: [gpu.yml]}
"""
_OUTCOMES = {"success": Outcome.PASSED, "failure": Outcome.FAILED, "cancelled": Outcome.CANCELLED}


def job(label="h100-1", **keys):
    return {"runs-on": ["self-hosted", label], "steps": [{"run": "true"}]} | keys


def workflow(jobs, on="pull_request", file="gpu.yml", **keys):
    return {f".github/workflows/{file}": json.dumps({"on": on, "jobs": jobs, **keys})}


def jobs_of(world, run=-1):
    """The latest attempt's, by name."""
    return list(world.github.state.actions.runs.values())[run].jobs


async def reached(world, look):
    async def looking():
        return look()

    return await world.until(looking)


async def nothing_registered(world):
    await reached(world, lambda: not world.github.state.runners.registered)


@dataclass
class PlayedRunner:
    """One attempt's just-in-time runner."""

    machine: "PlayedMachine"
    assignment: Any
    client: AttemptClient
    taken: Any = None

    @property
    def name(self):
        return RUNNER_PREFIX + self.assignment.attempt_id

    @property
    def state(self):
        return self.machine.world.github.state

    async def take(self, job=None):
        """Returns the hook's answer. A refusal ends the job, as the real hook does."""
        self.taken = runner_jobs.take_job(self.state, self.name, job)
        event = json.dumps(self.taken.event).encode()
        admission = await self.client.admission(origin_of(self.taken.environment, event))
        if admission.state != "admitted":
            outcome = Outcome.CANCELLED if admission.state == "refused" else Outcome.MACHINE_FAULT
            await self.end("failure", outcome, admission.reason)
        return admission

    async def end(self, conclusion="success", outcome=None, reason=""):
        runner_jobs.finish_job(self.state, self.taken.job, conclusion)
        await self.report(outcome or _OUTCOMES[conclusion], reason)

    async def report(self, outcome, reason=""):
        self.machine.holding.remove(self.assignment.attempt_id)
        await self.client.send_result(Result(outcome=outcome, reason=reason))


@dataclass
class PlayedMachine:
    world: Any
    server: ServerClient
    token: str
    offered: dict
    holding: list = field(default_factory=list)

    @classmethod
    async def start(
        cls, world, stack: AsyncExitStack, name="box", gpus=4, repositories=("*",), **offer
    ):
        server = await stack.enter_async_context(ServerClient.connect(world.access.bot_url))
        own = {"capabilities": [*CAPABILITIES, SERVES_ACTIONS], "fork_host_jobs": True}
        token = await world.runner_token(name, repositories)
        return cls(world, server, token, dict(offer_of(gpus)) | own | offer)

    async def claim(self):
        """First lets the server catch up, or it could get the refusal of a gate that has opened."""
        await self.world.settled(within=float(self.world.values["settle_seconds"]))

        def offer():
            return offer_of(0).model_copy(update=self.offered | {"holding": self.holding})

        assignment = await self.world.until(lambda: self.server.claim(self.token, offer))
        self.holding.append(assignment.attempt_id)
        return PlayedRunner(self, assignment, AttemptClient(self.server, assignment))

    async def listen(self):
        runner = await self.claim()
        await runner.client.jit_config()
        return runner

    async def start_job(self, job=None):
        runner = await self.listen()
        assert (await runner.take(job)).state == "admitted"
        return runner

    async def run_job(self, conclusion="success"):
        """Returns the name of the job that it ran."""
        runner = await self.start_job()
        await runner.end(conclusion)
        return runner.taken.job.check.name

    async def refusal(self, job=None):
        admission = await (await self.listen()).take(job)
        assert admission.state == "refused"
        return admission.reason
