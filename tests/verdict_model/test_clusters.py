"""Seeded histories of a cluster's jobs, on the real server. CLUSTER_SEEDS=50 plays more.

The provisioner and its runners are played over HTTP, so that they can do what a cluster rarely
does: start a job twice, start one that was cancelled, lose one, or end one in any state.
"""

import os
from contextlib import suppress
from random import Random
from secrets import token_hex

import pytest

from bot import protocol
from bot.fleet import clusters
from bot.protocol import ClusterJob, Outcome, Result
from bot.runner.agent.client import AttemptClient, ServerClient
from bot.runner.errors import CancelledByServerError
from bot.runner.gpus.discovery import discover
from tests.service.pipelines import job, pipeline
from tests.support.fleet import offer_of

STEPS = 40
MOVES = {
    **{"poll": 6, "start": 4, "start_again": 2, "report": 3, "report_unstarted": 1},
    **{"end": 2, "lose": 1, "approve": 3, "push": 1, "cancel": 1},
}
QUIET = "permissions: {quiet-seconds: 0}"
PASS = Result(outcome=Outcome.PASSED)
CAPACITY = protocol.ClusterCapacity(name="Slurm", gpus=2)
OFFER = offer_of(0).model_copy(
    update={"labels": ["box"], "slots": 4, "fork_host_jobs": True, "cluster": CAPACITY}
)


class History:
    def __init__(self, world, server, token, seed):
        self.world, self.server, self.token, self.random = world, server, token, Random(seed)
        self.jobs, self.submitted, self.running = {}, [], []
        self.approved, self.passed, self.started = set(), set(), set()

    async def play(self, moves):
        await self.world.configure(pipeline(job("test", gpus=1), top=QUIET))
        self.pull = await self.world.open_pull_request({"a": ""}, by="outsider")
        for move in ["approve", "poll", *moves]:
            await getattr(self, move)()
            await self.world.settled(within=0.1)
            if (check := await self.pull.check()).state == "success":
                assert self.pull.sha in self.passed, f"green without a pass: {check.summary}"
        await self.bring_to_green()

    async def bring_to_green(self):
        await self.push()
        await self.approve()

        async def work():
            await self.poll()
            await self.start()
            await self.report(Outcome.PASSED)
            return (await self.pull.check()).state == "success"

        await self.world.until(work)
        self.jobs.clear()
        assert (await self.poll()).wanted == []

    async def poll(self):
        self.world.clock_offset += 10  # Past its back-off.
        report = protocol.ClusterReport(offer=OFFER, jobs=[*self.jobs.values()], wait_seconds=0.1)
        orders = await self.server.poll(self.token, report)
        for each in orders.submit:
            assert each.task.side.sha in self.approved, "an unapproved commit was submitted"
            self.submitted.append(each)
            self.set_job(each, "pending")
        for unwanted in self.jobs.keys() - orders.wanted:
            del self.jobs[unwanted]
        return orders

    async def start(self, submission=None):
        if not (submission := submission or (self.submitted and self.submitted[-1])):
            return
        start = protocol.Start(token=token_hex(16), node="node1", gpus=discover(1))
        if assignment := await self.server.start(submission.attempt_id, submission.token, start):
            assert assignment.attempt_id not in self.started, "an attempt ran twice"
            assert assignment.task.side.sha == self.pull.sha, "an earlier commit ran"
            assert await self.server.start(submission.attempt_id, "", start) == assignment
            self.started.add(assignment.attempt_id)
            self.running.append(assignment)
            self.set_job(submission, "running")

    async def start_again(self):
        await self.start(self.submitted and self.random.choice(self.submitted))

    async def report(self, outcome=None):
        if self.running:
            assignment = self.running.pop()
            outcome = outcome or self.random.choice([Outcome.PASSED, Outcome.FAILED])
            with suppress(CancelledByServerError):
                await AttemptClient(self.server, assignment).send_result(Result(outcome=outcome))
                if outcome is Outcome.PASSED:
                    self.passed.add(assignment.task.side.sha)

    async def report_unstarted(self):
        """With a submission's token, which is all that the cluster has ever held."""
        for submission in self.submitted[-1:]:
            with pytest.raises(CancelledByServerError):
                await AttemptClient(self.server, submission).send_result(PASS)

    async def end(self):
        for submission in self.submitted[-1:]:
            outcome = self.random.choice([Outcome.MACHINE_FAULT] * 3 + [Outcome.FAILED])
            self.set_job(submission, "ended", outcome=outcome, declined=self.random.random() < 0.3)

    async def lose(self):
        self.jobs.clear()

    async def approve(self):
        self.approved.add(self.pull.sha)
        await self.pull.command(f"/ok-to-test {self.pull.sha}")
        await self.pull.command("/rerun-failed-ci")

    async def push(self):
        await self.pull.push({"a": token_hex(4)})
        await self.pull.check("action_required")

    async def cancel(self):
        await self.pull.command("/cancel-ci")

    def set_job(self, submission, state, **more):
        key = submission.attempt_id
        self.jobs[key] = ClusterJob(attempt_id=key, name="1", state=state, **more)


async def play(world, seed, moves):
    async with ServerClient.connect(world.access.bot_url) as server:
        await History(world, server, await world.runner_token("lab"), seed).play(moves)


@pytest.mark.slow
@pytest.mark.core
@pytest.mark.parametrize("seed", range(int(os.environ.get("CLUSTER_SEEDS", 1))))
async def test_only_a_runner_that_started_once_can_pass_an_attempt(idle_repo, seed):
    await play(idle_repo, seed, Random(seed).choices([*MOVES], [*MOVES.values()], k=STEPS))


async def test_a_node_that_cannot_start_a_runner_is_avoided_at_no_cost(idle_repo):
    async with ServerClient.connect(idle_repo.access.bot_url) as server:
        history = History(idle_repo, server, await idle_repo.runner_token("lab"), 0)
        await idle_repo.configure(pipeline(job("test", gpus=1)))
        history.approved.add((await idle_repo.open_pull_request({"a": ""})).sha)

        for node in "abcd":
            [submission] = (await idle_repo.until(history.poll, lambda o: o.submit)).submit
            history.set_job(submission, "ended", sick_node=node, reason="No driver.")

    assert submission.avoided_nodes == ["a", "b", "c"]


@pytest.mark.slow
@pytest.mark.long
async def test_a_pass_by_the_clusters_word_would_be_seen(idle_repo, monkeypatch):
    monkeypatch.setattr(clusters, "_result_of", lambda *_: PASS)

    with pytest.raises(AssertionError, match="green without a pass"):
        await play(idle_repo, 0, ["poll", "start", "end", "poll", "poll"])
