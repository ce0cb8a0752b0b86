"""Asks the server for work, and runs what it is given."""

import asyncio
from functools import partial

import structlog
from pydantic import ValidationError

from bot.protocol import Assignment, Gpu, Offer
from bot.runner.attempt import Attempt
from bot.runner.client import Server
from bot.runner.config import RunnerConfig
from bot.runner.gpus import is_real
from bot.runner.machine import ARCH, OS, Machine, occupy
from bot.runner.waiting import uninterrupted

SHORTEST_CLAIM_SECONDS = 0.1

logger = structlog.get_logger()


async def serve(config: RunnerConfig, server_url: str, token: str, gpus: list[Gpu]) -> None:
    """Runs until it is cancelled, or raises RunnerError. Either way no job is left running."""
    async with occupy(config) as machine, Server.connect(server_url) as server:
        agent = _Agent(machine, server, gpus)
        try:
            await agent.work(token)
        finally:
            await uninterrupted(agent.shut_down())


class _Agent:
    def __init__(self, machine: Machine, server: Server, gpus: list[Gpu]) -> None:
        self._machine = machine
        self._server = server
        self._gpus = gpus
        self._held: dict[str, tuple[Attempt, asyncio.Task[None]]] = {}

    async def work(self, token: str) -> None:
        offer = self._offer()
        logger.info("Ready", labels=offer.labels, gpus=len(offer.gpus), docker=offer.containers)
        if not offer.containers and not offer.host_jobs:
            logger.warning("No job can run here: start Docker, or pass --host-jobs")
        while True:
            try:
                assignment = await self._server.claim(token, self._offer)
            except ValidationError:  # Not logged: its message would quote the job's secrets.
                logger.error("Cannot read a job. Is this runner older than the server?")
                assignment = None
            if assignment:
                self._begin(assignment)
            else:
                await asyncio.sleep(SHORTEST_CLAIM_SECONDS)

    async def shut_down(self) -> None:
        for attempt, _ in self._held.values():
            attempt.shut_down()
        await asyncio.gather(*(task for _, task in self._held.values()), return_exceptions=True)

    def _offer(self) -> Offer:
        config = self._machine.config
        own = ["self-hosted", OS.lower(), ARCH.lower()]
        if any(map(is_real, self._gpus)):
            own.append("nvidia")
        return Offer(
            labels=list(dict.fromkeys([*config.labels, *own])),
            gpus=self._gpus,
            slots=config.slots,
            containers=self._machine.engine is not None,
            host_jobs=config.host_jobs,
            fork_host_jobs=config.host_jobs and config.fork_host_jobs,
            holding=list(self._held),
        )

    def _begin(self, assignment: Assignment) -> None:
        if assignment.attempt_id in self._held:
            return
        attempt = Attempt(assignment, self._machine, self._server)
        task = asyncio.create_task(attempt.run())
        task.add_done_callback(partial(self._let_go, assignment.attempt_id))
        self._held[assignment.attempt_id] = attempt, task

    def _let_go(self, attempt_id: str, task: asyncio.Task[None]) -> None:
        del self._held[attempt_id]
        if not task.cancelled() and (error := task.exception()):
            logger.error("An attempt broke off", attempt=attempt_id, exc_info=error)
