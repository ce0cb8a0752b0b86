"""The real server on a virtual clock, with played machines. Nothing happens in the background."""

from contextlib import AsyncExitStack, asynccontextmanager, suppress

from sqlalchemy import func, select

from bot.devtools.sandbox.environment import allow_runners
from bot.engine.background.worker import process_due_subjects
from bot.engine.served import admission
from bot.protocol import Admission, Offer
from bot.runner.agent.client import AttemptClient, _OutageError
from bot.runner.errors import CancelledByServerError
from bot.store.tables import subjects
from tests.chaos.simulation import open_simulation
from tests.support.served import PlayedMachine, PlayedRunner
from tests.support.world import open_world

SWEEP_SECONDS = 60
HOOK_TRIES = 12
MOST_ROUNDS = 500


class Server:
    def __init__(self, world, undelivered, machines):
        self.world, self.machines = world, machines
        self.undelivered = undelivered
        self.delivers = True
        """Whether GitHub's webhooks arrive."""

    async def deliver(self):
        while self.delivers and self.undelivered:
            assert await self.world.github.webhooks.send(self.undelivered.pop(0)) == 202

    async def run_for(self, seconds):
        """Does all that falls due in that time."""
        world, end = self.world, self.world.services.clock() + seconds
        for _ in range(MOST_ROUNDS):
            await self.deliver()
            await process_due_subjects(world.services)
            if self.delivers and self.undelivered:
                continue
            async with world.services.store.engine.begin() as connection:
                due_at = await connection.scalar(select(func.min(subjects.c.due_at)))
            is_over = due_at is None or due_at > end
            # A little further, since a sum of floats may fall short of the moment.
            world.clock_offset += max(0, (end if is_over else due_at) - world.services.clock())
            world.clock_offset += 0.001
            if is_over:
                return
        raise AssertionError("The server does not come to rest.")

    async def claim(self):
        """The runners that the machines start now. It does not wait, as their long polls do."""
        fleet, started = self.world.services.fleet, []
        while True:
            before = len(started)
            for machine in self.machines:
                async with self.world.services.store.transaction() as tx:
                    record = await tx.runners.with_token(machine.token)
                offer = Offer(**machine.offered | {"holding": machine.holding})
                await fleet.begin_poll(record, offer)
                if assignment := await fleet.claim(record):
                    machine.holding.append(assignment.attempt_id)
                    runner = PlayedRunner(machine, assignment, Client(self, machine, assignment))
                    await runner.client.jit_config()
                    started.append(runner)
            if len(started) == before:
                return started


class Client(AttemptClient):
    """An attempt's client whose hook waits on the virtual clock."""

    def __init__(self, server, machine, assignment):
        super().__init__(machine.server, assignment)
        self.virtual = server

    async def admission(self, origin):
        body, headers = origin.model_dump_json(), {"Content-Type": "application/json"}
        with suppress(CancelledByServerError):
            for _ in range(HOOK_TRIES):
                await self.virtual.deliver()
                with suppress(_OutageError):
                    async with self._request("POST", "admission", headers, data=body) as response:
                        return Admission.model_validate_json(await response.read())
                await self.virtual.run_for(5)
        return Admission(state="machine_fault", reason="The server did not admit it.")

    async def send_result(self, result):
        with suppress(CancelledByServerError):
            await super().send_result(result)

    async def is_stopped(self):
        """Not by the route, which is a long poll."""
        return not await self.virtual.world.services.fleet.renew(self._assignment.attempt_id)


@asynccontextmanager
async def open_server(folder, project, monkeypatch):
    monkeypatch.setattr(admission, "EVENT_WAITS", 1)  # No event can arrive meanwhile.
    async with open_world(folder) as world, AsyncExitStack() as stack:
        allow_runners(world.github)
        world.github.state.actions.pass_hosted_jobs = False
        world.values |= {
            "sweep_seconds": str(SWEEP_SECONDS),
            "actions_hold_seconds": str(project.hold_seconds),
        }
        simulation = await stack.enter_async_context(open_simulation(world, 0, monkeypatch))
        machines = [await PlayedMachine.start(world, stack, name, 8) for name in ("east", "west")]
        server = Server(world, simulation.undelivered, machines)
        await world.configure(project.pipeline, project.workflow)
        await world.sweep()
        await server.run_for(10)
        yield server
