"""The one-shot runner: it runs one attempt inside a cluster's allocation, and exits."""

import asyncio
import itertools
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from bot.asyncutil import first_of, uninterrupted
from bot.protocol import Assignment, Gpu, Message, Start
from bot.runner.agent.attempt import AttemptRunner, AttemptServices
from bot.runner.agent.client import ServerClient
from bot.runner.agent.gpu_use import GpuSampler
from bot.runner.agent.health import HealthMonitor
from bot.runner.agent.quiet import QuietLock
from bot.runner.clusters.base import Node, OneShotSettings
from bot.runner.config import RunnerConfig
from bot.runner.errors import FolderInUseError, RunnerError
from bot.runner.gpus.discovery import find_gpus, simulated_gpu
from bot.runner.gpus.driver import DriverError
from bot.runner.gpus.probe import describe, probe_gpus, unready_gpus
from bot.runner.machine.resources import MachineResources, open_machine


class ProbedGpus(Message):
    """An allocation's GPUs, for a runner that cannot reach them itself."""

    gpus: list[Gpu]
    problem: str | None = None


async def probe_once(settings: OneShotSettings) -> ProbedGpus:
    try:
        gpus = await _find_gpus(settings)
    except DriverError as error:
        return ProbedGpus(gpus=[], problem=str(error))
    probe, command = await probe_gpus(gpus), settings.config.probe
    findings = (await probe.with_custom_probe(gpus, command) if command else probe).findings
    unready = unready_gpus(gpus, findings)
    return ProbedGpus(gpus=gpus, problem=describe(unready, findings) or None)


async def run_once(
    settings: OneShotSettings, token: str, node: Node, probed: ProbedGpus | None = None
) -> None:
    """Cancelling it stops the job and sends no result, since only the cluster knows the cause."""
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(ServerClient.connect(settings.server))
        machine, gpus, problem = None, [], None
        try:
            config = replace(settings.config, probe=None) if probed else settings.config
            machine = await stack.enter_async_context(_machine(config, node))
            gpus = probed.gpus if probed else await _find_gpus(settings)
            problem = probed.problem if probed else None
        except (RunnerError, DriverError) as error:
            problem = str(error)
        if not problem and len(gpus) < settings.gpus:
            problem = f"The job sees {len(gpus)} of the {settings.gpus} GPUs that it asked for."
        gpus = gpus[: settings.gpus]
        start = Start(token=secrets.token_urlsafe(32), node=node.name, gpus=gpus, problem=problem)
        assignment = await server.start(settings.attempt_id, token, start)
        if assignment and machine:
            # Which device files a job gets is the runner's own knowledge, not the server's.
            own = assignment.model_copy(update={"gpus": gpus})
            await _run(own, HealthMonitor(machine, [] if probed else own.gpus), server, node)


async def _run(
    assignment: Assignment, monitor: HealthMonitor, server: ServerClient, node: Node
) -> None:
    stopped = False

    async def is_interrupted() -> bool:
        return stopped or await node.is_interrupted() or stopped

    monitor.probed.set()  # The probe before the job is its first.
    quiet = QuietLock()
    sampler, uploads = GpuSampler(quiet), asyncio.Semaphore()
    shared = AttemptServices(monitor, server, quiet, sampler, uploads, is_interrupted)
    attempt = AttemptRunner(assignment, shared, None)
    running = asyncio.create_task(attempt.run())
    try:
        await first_of(asyncio.shield(running), *([sampler.run()] if monitor.gpus else []))
    finally:
        stopped = True
        attempt.shut_down()
        await uninterrupted(running)


@asynccontextmanager
async def _machine(config: RunnerConfig, node: Node) -> AsyncIterator[MachineResources]:
    """In the node's first free folder, with the mirrors and tool caches of its earlier jobs.

    Nodes share none, since a lock on a shared file system may hold on one node only.
    """
    async with AsyncExitStack() as stack:
        for number in itertools.count():
            folder = config.work_dir / "nodes" / node.name / str(number)
            own = replace(config, name=node.name, work_dir=folder)
            try:  # Docker's containers would run outside the allocation.
                machine = await stack.enter_async_context(open_machine(own, docker=False))
                break
            except FolderInUseError:
                continue
        machine.container_runtime = node.container_runtime
        yield machine


async def _find_gpus(settings: OneShotSettings) -> list[Gpu]:
    if not settings.gpus:
        return []
    if not settings.simulated_gpus:
        return await find_gpus()
    granted = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    indexes = [int(each) for each in granted if each.isdecimal()]
    return [simulated_gpu(index) for index in indexes or range(settings.gpus)]
