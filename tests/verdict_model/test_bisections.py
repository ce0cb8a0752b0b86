"""Seeded histories of a fork's pull request, on the real server. BISECT_SEEDS=50 plays more.

A bisection never changes a check, and never runs a commit that nobody approved. The job always
fails for the verdict, and ends at random in a trial, so a trial's pass would be a false green.
"""

import os
from contextlib import asynccontextmanager
from random import Random

import pytest

from bot.engine.background.worker import process_due_subjects
from bot.engine.bisection import reconcile
from bot.engine.publishing.report import bare_check
from bot.model import Verdict
from bot.policy.commands import bisect_commands
from bot.protocol import Outcome, Result
from tests.chaos.simulation import OF_NO_EFFECT, offer_of, open_simulation
from tests.service.pipelines import job, pipeline
from tests.service.test_bisect import check_writes
from tests.support.world import open_world

STEPS = 12
MOVES = ["push", "force_push", "approve", "approve", "bisect", "bisect", "bisect", "race", "cancel"]
OPENING = ["push", "push", "approve", "bisect_the_range"]
OUTCOMES = [Outcome.PASSED, Outcome.MACHINE_FAULT]


class History:
    def __init__(self, simulation, seed):
        self.simulation, self.world, self.random = simulation, simulation.world, Random(seed)
        self.approved, self.named, self.ran = set(), set(), set()
        self.trials, self.step = [], 0

    async def play(self, moves):
        world = self.world
        self.base = await world.configure(pipeline(job("test")))
        self.pull = await world.open_pull_request({"a": ""}, by="outsider")
        self.commits, self.ranges = [self.pull.sha], []
        for self.step, move in enumerate(moves):
            await self.come_to_rest()
            before, head = check_writes(world), self.pull.sha
            await getattr(self, move)()
            await self.come_to_rest()
            for _ in range(self.random.randrange(4)):
                await self.end_a_trial()
            if move != "approve" and head == self.pull.sha:
                assert check_writes(world) == before, "a check was written"
            wanted = "failure" if self.pull.sha in self.approved else "action_required"
            checks = await world.checks(self.pull.sha)
            assert checks["flopgate"].state == wanted, "the check is not the verdict"

    async def push(self):
        self.commits.append(await self.pull.push({"a": str(self.step)}))

    async def force_push(self):
        """Back to an earlier commit, which a range may have approved for its bisection."""
        del self.commits[self.random.randrange(len(self.commits)) + 1 :]
        self.pull.sha, fork = self.commits[-1], self.world.access.git_urls["fork"]
        await self.world.git("reset", "-q", "--hard", self.pull.sha)
        await self.world.git("push", "-qf", fork, self.pull.branch)

    async def approve(self):
        self.approved.add(self.pull.sha)
        await self.pull.comment(f"/ok-to-test {self.pull.sha}")

    async def bisect(self):
        self.ranges.append(list(self.commits))
        now, earlier = self.ranges[-1], self.random.choice(self.ranges)
        by = self.random.choice(["writer", "writer", "writer", "outsider"])
        await self.ask(self.random.choice([None, now, now, earlier]), by)

    async def bisect_the_range(self):
        await self.ask(self.commits, "writer")

    async def race(self):
        """The head moves on, and is approved, before the server hears of the command."""
        await self.ask(self.random.choice([None, self.commits]), "writer")
        late = self.simulation.undelivered.pop()
        await self.push()
        await self.approve()
        await self.come_to_rest()
        self.simulation.undelivered.append(late)

    async def cancel(self):
        await self.pull.comment("/cancel-bisect", by="outsider")

    async def ask(self, commits, by):
        self.named |= set(commits if commits and by == "writer" else [])
        await self.pull.comment(
            f"/bisect test {f'{self.base}..{commits[-1]}' if commits else ''}", by=by
        )

    async def end_a_trial(self):
        if self.trials:
            attempt = self.trials.pop(0)
            usual = Outcome.PASSED if attempt.task.side.sha == self.base else Outcome.FAILED
            result = Result(outcome=self.random.choice([usual, usual, *OUTCOMES]))
            await self.world.services.fleet.finish(attempt, result)
            await self.come_to_rest()

    async def come_to_rest(self):
        world, undelivered = self.world, self.simulation.undelivered
        while undelivered or await self.simulation.is_busy() or await self.claim():
            while undelivered:
                if (delivery := undelivered.pop(0)).name not in OF_NO_EFFECT:
                    await world.github.webhooks.send(delivery)
            await process_due_subjects(world.services)
            world.clock_offset += 10

    async def claim(self):
        services = self.world.services
        async with services.store.transaction() as tx:
            (runner,) = await tx.runners.all()
        await services.fleet.begin_poll(runner, offer_of([each.id for each in self.trials]))
        if (assignment := await services.fleet.claim(runner)) is None:
            return False
        task = assignment.task
        async with services.store.transaction() as tx:
            attempt = await tx.attempts.get(assignment.attempt_id)
        is_trial = "FLOPGATE_BISECT" in task.env
        allowed = self.approved | ({self.base, *self.named} if is_trial else set())
        assert task.side.sha in allowed and task.fork, "an unapproved commit ran"
        if is_trial:
            self.trials.append(attempt)
            self.ran.add(task.side.sha)
        else:
            await services.fleet.finish(attempt, Result(outcome=Outcome.FAILED))
        return True


@asynccontextmanager
async def open_history(folder, seed, monkeypatch):
    async with open_world(folder) as world, open_simulation(world, seed, monkeypatch) as simulation:
        yield History(simulation, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("BISECT_SEEDS", 1))))
async def test_no_check_changes_and_no_unapproved_commit_runs(folder, errors, seed, monkeypatch):
    async with open_history(folder, seed, monkeypatch) as history:
        await history.play([*OPENING, *Random(seed).choices(MOVES, k=STEPS)])
    assert seed or history.ran - history.approved - {history.base}, "no range was put to use"


def let_the_heads_approval_cover_the_range(patch):
    patch.setattr(bisect_commands, "approver", lambda *_: "somebody")
    patch.setattr(History, "bisect", lambda history: history.ask(None, "writer"))


def publish_trials(patch):
    async def send_comment(context, *_):
        report = bare_check("flopgate (bisect)", Verdict.CANCELLED, "superseded", reason="")
        await context.api.checks.create(context.subject.ref_event.sha, "trial", report)

    patch.setattr(reconcile, "send_comment", send_comment)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (let_the_heads_approval_cover_the_range, "an unapproved commit ran"),
        (publish_trials, "a check was written"),
    ],
)
async def test_each_rule_can_be_seen_to_break(folder, monkeypatch, sabotage, complaint):
    async with open_history(folder, 0, monkeypatch) as history:
        sabotage(monkeypatch)
        with pytest.raises(AssertionError, match=complaint):
            await history.play(["push", "push", "approve", *["bisect"] * 60])
