"""The runner's main loop: claims jobs from the server, runs them, and sends heartbeats."""

import asyncio
import contextlib
from functools import partial
from pathlib import Path

import structlog
from pydantic import ValidationError

from bot.asyncutil import first_of, uninterrupted, wait_at_most, within
from bot.pipeline.spec import CAPABILITIES, SERVES_ACTIONS
from bot.protocol import Assignment, Gpu, Offer
from bot.runner.agent.attempt import AttemptRunner, AttemptServices
from bot.runner.agent.client import ServerClient
from bot.runner.agent.gpu_use import GpuSampler
from bot.runner.agent.health import HealthMonitor
from bot.runner.agent.preparation import Preparer
from bot.runner.agent.quiet import QuietLock
from bot.runner.agent.token import RunnerToken
from bot.runner.config import RunnerConfig
from bot.runner.gpus.discovery import links, shared_labels
from bot.runner.machine.resources import MACHINE_LABELS, open_machine

SHORTEST_CLAIM_SECONDS = 0.1
HEARTBEAT_SECONDS = 15.0
FIRST_PROBE_SECONDS = 10.0
"""How long the first request to the server waits for the first probe."""
DRAIN_NOTICE_SECONDS = 3
UPLOADS_AT_ONCE = 8

log = structlog.get_logger()


async def serve(
    config: RunnerConfig,
    server_url: str,
    token: str | Path,
    gpus: list[Gpu] | None,
    drain: asyncio.Event | None = None,
) -> None:
    """Runs until it has drained, is cancelled, or raises RunnerError. No job is left running.

    With None for `gpus` it finds them itself, and waits for a driver that is sick.
    """
    runner_token = RunnerToken(token)
    async with open_machine(config) as machine, ServerClient.connect(server_url) as server:
        monitor = HealthMonitor(machine, gpus)
        agent = _Agent(monitor, server, runner_token)
        try:
            drained = agent.drain_after(drain or asyncio.Event())
            background = monitor.watch(), agent.shared.sampler.run(), agent.preparer.run()
            await first_of(*background, agent.claim_work(), agent.send_heartbeats(), drained)
        finally:
            await uninterrupted(agent.shut_down())


class _Agent:
    def __init__(self, monitor: HealthMonitor, server: ServerClient, token: RunnerToken) -> None:
        self.monitor, self.server, self.token = monitor, server, token
        self.attempts: dict[str, tuple[AttemptRunner, asyncio.Task[None]]] = {}
        quiet, uploads = QuietLock(), asyncio.Semaphore(UPLOADS_AT_ONCE)
        self.shared = AttemptServices(monitor, server, quiet, GpuSampler(quiet), uploads)
        self.preparer = Preparer(monitor.disk, server, token, quiet, self.attempts)

    async def claim_work(self) -> None:
        """Goes on while the machine takes no job, since each claim says what is still held."""
        await wait_at_most(self.monitor.probed, FIRST_PROBE_SECONDS)
        offer = self._offer()
        log.info("Ready", labels=offer.labels, gpus=len(offer.gpus), docker=offer.containers)
        if not (offer.containers or offer.host_jobs or self.monitor.machine.actions_program):
            log.warning("No job can run here: start Docker, or pass --host-jobs")
        while True:
            try:
                assignment = await self.token.use(partial(self.server.claim, offer=self._offer))
            except ValidationError:  # Not logged: its message would quote the job's secrets.
                log.error("Cannot read a job. Is this runner older than the server?")
                assignment = None
            if assignment:
                self._start(assignment)
            else:
                await asyncio.sleep(SHORTEST_CLAIM_SECONDS)

    async def send_heartbeats(self) -> None:
        await wait_at_most(self.monitor.probed, FIRST_PROBE_SECONDS)
        while True:
            self.monitor.changed.clear()
            await self._send_health()
            await wait_at_most(self.monitor.changed, HEARTBEAT_SECONDS)

    async def drain_after(self, asked: asyncio.Event) -> None:
        await asked.wait()
        self.monitor.drain()
        # The server must know before the open claim is dropped, or it could still answer it.
        with contextlib.suppress(TimeoutError):
            await within(self._send_health(), DRAIN_NOTICE_SECONDS)
        while self.attempts:
            await asyncio.wait([task for _, task in self.attempts.values()])

    async def shut_down(self) -> None:
        for attempt, _ in self.attempts.values():
            attempt.shut_down()
        await asyncio.gather(*(task for _, task in self.attempts.values()), return_exceptions=True)

    async def _send_health(self) -> None:
        await self.server.send_health(self.token.value, lambda: self.monitor.health)

    def _offer(self) -> Offer:
        config, gpus = self.monitor.machine.config, self.monitor.gpus
        own = [*MACHINE_LABELS, *shared_labels(gpus)]
        program = self.monitor.machine.actions_program
        problem = program.problem if program else None
        slots = config.slots or max(1, len(gpus))
        return Offer(
            labels=list(dict.fromkeys([*config.labels, *own])),
            gpus=gpus,
            slots=slots,
            containers=self.monitor.machine.engine is not None,
            host_jobs=config.host_jobs,
            fork_host_jobs=config.fork_host_jobs and (config.host_jobs or program is not None),
            holding=list(self.attempts),
            health=self.monitor.health,
            links=links(gpus),
            capabilities=[*CAPABILITIES, *([SERVES_ACTIONS] if program and not problem else [])],
            actions_problem=problem,
            prepares=self.preparer.capacity(slots),
        )

    def _start(self, assignment: Assignment) -> None:
        if assignment.attempt_id in self.attempts:
            return
        # Which device files a job gets is the runner's own knowledge, not the server's.
        own = {gpu.id: gpu for gpu in self.monitor.gpus}
        gpus = [own.get(gpu.id, gpu) for gpu in assignment.gpus]
        assignment = assignment.model_copy(update={"gpus": gpus})
        attempt = AttemptRunner(assignment, self.shared, self.preparer.take(assignment.attempt_id))
        task = asyncio.create_task(attempt.run())
        task.add_done_callback(partial(self._on_done, assignment.attempt_id))
        self.attempts[assignment.attempt_id] = attempt, task

    def _on_done(self, attempt_id: str, task: asyncio.Task[None]) -> None:
        del self.attempts[attempt_id]
        if not task.cancelled() and (error := task.exception()):
            log.error("An attempt broke off", attempt=attempt_id, exc_info=error)
