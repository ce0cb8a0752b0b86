"""The real server, database and fake GitHub, as a history's product. Nothing runs unasked."""

import asyncio
from contextlib import AsyncExitStack, contextmanager

import pytest

from bot.asyncutil import within
from bot.engine.background.worker import process_due_subjects
from bot.pipeline.schema import PIPELINE_PATH
from bot.protocol import Health, Outcome, Result
from tests.chaos.simulation import OF_NO_EFFECT, offer_of, open_simulation
from tests.support.world import open_world


class OnServer:
    def __init__(self, loop, simulation):
        self.wait, self.simulation, self.world, self.services = (
            loop.run,
            simulation,
            simulation.world,
            simulation.services,
        )
        self.pull, self.held = None, {}

    def open(self, base_file, head_file, files):
        if self.pull:
            self._run(self.pull.edit(state="closed"))
            self.held.clear()
        self.change_base(base_file)
        self.pull = self._run(self.world.open_pull_request(files | {PIPELINE_PATH: head_file}))
        return self.pull.sha

    def push(self, files):
        return self._run(self.pull.push(files))

    def change_base(self, base_file):
        self.wait(self.world.configure(base_file))

    def label(self, name, on):
        self._run(self.pull.label(name) if on else self.pull.unlabel(name))

    def command(self, text):
        self._run(self.pull.comment(text, by="admin"))

    def claim(self):
        return self.wait(self._claim())

    def finish(self, attempt_id, passed, **reported):
        result = Result(outcome=Outcome.PASSED if passed else Outcome.FAILED, **reported)
        return self._run(self.services.fleet.finish(self.held.pop(attempt_id), result))

    def check(self):
        return self._check().state

    def summary(self):
        return self._check().summary

    def _check(self):
        return self.wait(self.world.checks(self.pull.sha))["flopgate"]

    def _run(self, action):
        self.world.clock_offset += 2
        answer = self.wait(action)
        self.wait(self._come_to_rest())
        return answer

    async def _come_to_rest(self):
        undelivered = self.simulation.undelivered
        while undelivered or await self.simulation.is_busy():
            while undelivered:
                if (delivery := undelivered.pop(0)).name not in OF_NO_EFFECT:
                    await self.world.github.webhooks.send(delivery)
            await process_due_subjects(self.services)
            self.world.clock_offset += 10

    async def _claim(self):
        fleet, claimed = self.services.fleet, []
        async with self.services.store.transaction() as tx:
            (runner,) = await tx.runners.all()
        while True:
            await fleet.begin_poll(runner, offer_of(list(self.held), slots=99))
            if (assignment := await fleet.claim(runner)) is None:
                return claimed
            async with self.services.store.transaction() as tx:
                self.held[assignment.attempt_id] = await tx.attempts.get(assignment.attempt_id)
            if len(self.held) % 2:  # It uploads from now on, which says nothing of its result.
                await fleet.release(self.held[assignment.attempt_id], Health())
            claimed.append((assignment.attempt_id, assignment.task))


@contextmanager
def on_server(folder):
    """Hypothesis is not asynchronous, so the server gets a loop that turns only when asked."""

    async def serve(opened, done):
        async with AsyncExitStack() as stack:
            world = await stack.enter_async_context(open_world(folder))
            opened.set_result(await stack.enter_async_context(open_simulation(world, 0, patch)))
            await done.wait()

    async def start():
        opened, done = asyncio.get_running_loop().create_future(), asyncio.Event()
        serving = asyncio.create_task(serve(opened, done))
        await asyncio.wait([opened, serving], return_when=asyncio.FIRST_COMPLETED)
        return (opened if opened.done() else serving).result(), done, serving

    with asyncio.Runner() as loop, pytest.MonkeyPatch.context() as patch:
        simulation, done, serving = loop.run(start())
        try:
            yield OnServer(loop, simulation)
        finally:
            done.set()
            loop.run(within(serving, 60))
