"""People, webhooks and a machine that take seeded steps against the real server.

Nothing runs in the background and the clock is virtual, so a seed always plays the same moves.
"""

from contextlib import asynccontextmanager, suppress
from datetime import datetime
from random import Random

from aiohttp import web

from bot.devtools.fake_github import model
from bot.devtools.sandbox.client import SandboxError
from bot.engine.background.worker import process_due_subjects
from bot.engine.services import open_services
from bot.pipeline.spec import CAPABILITIES
from bot.protocol import Health, Offer, Outcome, Result
from bot.settings import Settings
from handlers.app import make_app
from tests.chaos.invariants import JOBS, Invariants
from tests.service.pipelines import job, pipeline

PIPELINE = pipeline(job("lint"), job("test", gate="ci"), job("kernels", gate="extra"))
LABELS = ["run-ci", "run-ci", "run-ci-extra", "docs"]
MOVES = ["push", "label", "unlabel", "approve", "approve", "rerun", "click", "retarget", "lag"]
MAINTAINER = "admin"
OF_NO_EFFECT = ("check_run.created", "check_run.completed", "check_suite.requested", "push")


class Simulation:
    def __init__(self, world, services, seed, undelivered):
        self.world, self.services, self.undelivered = world, services, undelivered
        self.random, self.invariants = Random(seed), Invariants()
        self.pulls, self.delivered, self.running, self.step = [], [], [], 0
        self.lagging_at = {}

    async def play(self, steps, moves=MOVES, settle_every=8):
        await self.world.push({}, "release", start="main")
        for number, author in enumerate(["writer", "outsider", "outsider"]):
            self.pulls.append(await self.world.open_pull_request({"a": str(number)}, by=author))
        for step in range(1, steps + 1):
            move, pull = getattr(self, self.random.choice(moves)), self.random.choice(self.pulls)
            self.step = step
            with suppress(SandboxError):  # GitHub refuses some, such as removing an absent label.
                await move(pull)
            await self.deliver_some()
            if self.random.random() < 0.15:
                await self.world.sweep()
            await process_due_subjects(self.services)
            await self.work(claims=self.random.randrange(4))
            self.invariants.review_checks(self.world.github.exchanges)
            self.world.clock_offset += self.random.choice([0, 1, 2, 70, 200])
            if step % settle_every == 0:
                await self.settle()

    async def settle(self):
        """One sweep, and no webhook, must put every check right."""
        await self.world.sweep()
        while True:
            await process_due_subjects(self.services)
            await self.work(claims=9)
            if not (self.running or await self.is_busy()):
                break
            self.world.clock_offset += 2
        self.invariants.review_checks(self.world.github.exchanges)
        for pull in self.pulls:
            check = (await self.world.checks(pull.sha)).get("flopgate")
            self.invariants.review_settled(
                pull, check, await pull.labels(), await pull.bot_comments()
            )

    async def is_busy(self):
        async with self.services.store.transaction() as tx:
            return await tx.reconcile_leases.any_due(self.services.clock() + 60)

    async def push(self, pull):
        await pull.push({"a": f"{pull.number} {self.step}"})

    async def label(self, pull):
        by, name = self.random.choice([MAINTAINER, "triager"]), self.random.choice(LABELS)
        if by == MAINTAINER and name != "docs":
            self.invariants.approved.add(pull.sha)
        await pull.label(name, by=by)

    async def unlabel(self, pull):
        await pull.unlabel(self.random.choice(LABELS))

    async def approve(self, pull):
        by = self.random.choice([MAINTAINER, MAINTAINER, "outsider"])
        named = [f"/ok-to-test {pull.sha}", f"/run-ci {pull.sha}"]
        command = self.random.choice([*named, "/run-ci", "/run-ci-extra"])
        if by == MAINTAINER:
            self.invariants.approved.add(pull.sha)
        if by == MAINTAINER and command not in named:
            # If GitHub hides a push from both webhook and read, the head before it counts.
            self.invariants.approved.add(self.lagging_at.get(pull.number))
        await pull.comment(command, by=by)

    async def rerun(self, pull):
        name = self.random.choice(JOBS)
        command, asked = self.random.choice(
            [(f"/rerun {name}", [name]), ("/rerun-failed-ci", JOBS)]
        )
        self.invariants.asked(pull, asked, failures_only=asked is JOBS)
        await pull.comment(command, by=MAINTAINER)

    async def click(self, pull):
        if check := (await self.world.checks(pull.sha)).get("flopgate"):
            button = "run" if check.state == "action_required" else "rerun-failed-ci"
            await self.world.click(check, button, by=MAINTAINER)
            if button == "run":
                self.invariants.approved.add(pull.sha)
            else:
                self.invariants.asked(pull, JOBS, failures_only=True)

    async def retarget(self, pull):
        base = (await self.world.api("GET", f"pulls/{pull.number}"))["base"]["ref"]
        self.invariants.asked(pull, JOBS)
        self.invariants.retargeted.add(pull.sha)
        await pull.edit(base="main" if base == "release" else "release")

    async def lag(self, pull):
        """The next reads do not show what happens next."""
        reads = self.random.randint(1, 3)
        self.world.github.faults.lag(self.world.access.repo, pull.number, reads=reads)
        self.lagging_at[pull.number] = pull.sha
        await self.random.choice([self.push, self.label, self.unlabel])(pull)

    async def deliver_some(self):
        waiting = [each for each in self.undelivered if each.name not in OF_NO_EFFECT]
        self.undelivered.clear()
        self.random.shuffle(waiting)
        for delivery in waiting:
            fate = self.random.choices(["on time", "late", "lost"], [6, 2, 2])[0]
            if fate == "late":
                self.undelivered.append(delivery)
            elif fate == "on time":
                self.delivered.append(delivery)
                assert await self.world.github.webhooks.send(delivery) == 202
        comments = [each for each in self.delivered if each.event == "issue_comment"]
        for delivery in [self.random.choice(some) for some in (self.delivered, comments) if some]:
            await self.world.github.webhooks.send(delivery)

    async def work(self, claims):
        """Takes up to so many jobs, and ends some of those in hand."""
        fleet = self.services.fleet
        async with self.services.store.transaction() as tx:
            (runner,) = await tx.runners.all()
        await fleet.begin_poll(runner, offer_of([attempt.id for attempt in self.running], slots=0))
        if preparations := await fleet.preparations(runner, []):
            for task in preparations.new.values():
                self.invariants.started(task)  # What may not run may not be prepared either.
        for _ in range(claims):
            await fleet.begin_poll(runner, offer_of([attempt.id for attempt in self.running]))
            if assignment := await fleet.claim(runner):
                self.invariants.started(assignment.task)
                async with self.services.store.transaction() as tx:
                    self.running.append(await tx.attempts.get(assignment.attempt_id))
                if len(self.running) % 2:
                    await fleet.release(self.running[-1], Health())
            elif not self.running:
                return
            if self.running and self.random.random() < 0.8:
                attempt = self.running.pop(self.random.randrange(len(self.running)))
                passed = self.random.random() < 0.85
                result = Result(outcome=Outcome.PASSED if passed else Outcome.FAILED)
                if await fleet.finish(attempt, result):
                    self.invariants.finished(attempt.task, passed)


def offer_of(holding, slots=9):
    kinds = dict.fromkeys(["containers", "host_jobs", "fork_host_jobs"], True)
    return Offer(
        labels=["box"],
        gpus=[],
        slots=slots,
        holding=holding,
        capabilities=CAPABILITIES,
        prepares=9,
        **kinds,
    )


@asynccontextmanager
async def open_simulation(world, seed, monkeypatch):
    class Shifted(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.fromtimestamp(began + world.clock_offset, zone)

    await world.configure(PIPELINE)
    await world.settled()
    began = world.services.clock() // 1 + 1
    await world.stop_server()
    monkeypatch.setattr(model, "datetime", Shifted)
    world.github.limits.lift()
    settings = Settings.of(world.values | {"settle_seconds": "5"})
    async with open_services(settings, lambda: began + world.clock_offset) as world.services:
        await world.runner_token("box")
        server = web.AppRunner(make_app(world.services))
        await server.setup()
        try:
            await web.TCPSite(server, "127.0.0.1", int(world.access.bot_url.split(":")[-1])).start()
            with world.github.webhooks.held() as undelivered:
                yield Simulation(world, world.services, seed, undelivered)
        finally:
            await server.cleanup()
