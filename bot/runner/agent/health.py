"""The machine's health, probed before and after each job and while its GPUs are idle."""

import asyncio
import time
from contextlib import AsyncExitStack

import structlog

from bot.protocol import Assignment, Gpu, GpuHealth, Health, Outcome, Result
from bot.runner.agent.quiet import needs_quiet
from bot.runner.gpus import discovery
from bot.runner.gpus.driver import DriverError
from bot.runner.gpus.probe import (
    GpuStatus,
    ProbeResult,
    custom_probe_error,
    describe,
    probe_gpus,
    unready_gpus,
)
from bot.runner.machine.disk import DiskMonitor
from bot.runner.machine.resources import MachineResources

PROBE_INTERVAL_SECONDS = 15.0
RECHECK_INTERVAL_SECONDS = 5.0
"""While something is wrong, since jobs may be waiting for it to end."""
RELEASE_SECONDS = 10.0
"""How long the driver may take to release a job's memory."""
_RELEASE_POLL_SECONDS = 0.5
_FAILURES = (Outcome.FAILED, Outcome.TIMED_OUT, Outcome.REGRESSED)

log = structlog.get_logger()


class HealthMonitor:
    """Decides whether a job may start. With None for `gpus`, it asks the driver for them."""

    def __init__(self, machine: MachineResources, gpus: list[Gpu] | None) -> None:
        self.gpus: list[Gpu] = []
        self.health = Health(problem="The runner's first probe has not ended yet.")
        self.changed = asyncio.Event()
        self.probed = asyncio.Event()
        self.machine = machine
        self._running: dict[str, Assignment] = {}
        self.disk = DiskMonitor(machine, self._running.values())
        self._findings: dict[str, GpuStatus] = {}
        self._probing: dict[str, asyncio.Lock] = {}
        self._problems: dict[str, str | None] = {}
        self._found = False
        if gpus is not None:
            self._set_gpus(gpus)

    async def watch(self) -> None:
        while True:
            if not self._found:
                await self._find_gpus()
            await self._probe(self._worth_probing())
            self.probed.set()
            self._publish()
            healthy = not self.health.problem and not self._unready(self.gpus)
            await asyncio.sleep(PROBE_INTERVAL_SECONDS if healthy else RECHECK_INTERVAL_SECONDS)

    def drain(self) -> None:
        self._problems["drain"] = "The runner is draining."
        self._publish()

    async def admit(self, assignment: Assignment) -> Result | None:
        """The result that declines the job, if it must not start. `release` always follows."""
        self._running[assignment.attempt_id] = assignment
        gpus = self._gpus_of(assignment)
        await self._probe(gpus)
        unready = self._unready(gpus)
        if reason := describe(unready, self._findings) if unready else self.health.problem:
            return Result(outcome=Outcome.MACHINE_FAULT, declined=True, reason=reason)
        return None

    async def probe_after(self, assignment: Assignment) -> bool:
        """Whether the job has left all its GPUs ready."""
        gpus = self._gpus_of(assignment)
        await self._probe(gpus, release_seconds=RELEASE_SECONDS)
        return not self._unready(gpus)

    async def review(self, assignment: Assignment, result: Result) -> Result:
        """Probes after the job. Only a fault that no job can cause excuses its failure."""
        await self.probe_after(assignment)
        gpus = self._gpus_of(assignment)
        broken = [gpu for gpu in gpus if self._findings[gpu.id].cause == "hardware"]
        if not broken or result.outcome not in _FAILURES:
            return result
        reason = describe(broken, self._findings, "broke")
        return result.model_copy(update={"outcome": Outcome.MACHINE_FAULT, "reason": reason})

    def release(self, assignment: Assignment) -> None:
        self._running.pop(assignment.attempt_id, None)

    async def _find_gpus(self) -> None:
        try:
            self._set_gpus(await discovery.find_gpus())
        except DriverError as error:
            self._problems["driver"] = str(error)

    def _set_gpus(self, gpus: list[Gpu]) -> None:
        self.gpus = discovery.without_excluded(gpus, self.machine.config.excluded_gpus)
        self._probing = {gpu.id: asyncio.Lock() for gpu in self.gpus}
        unknown = GpuStatus("occupied", "It is not probed yet.")
        self._findings = {gpu.id: unknown for gpu in self.gpus}
        self._problems["driver"] = None
        self._found = True

    def _worth_probing(self) -> list[Gpu]:
        """Never a job's GPU. To keep quiet, only those that a probe could bring back."""
        held = {gpu.id for assignment in self._running.values() for gpu in assignment.gpus}
        idle = [gpu for gpu in self.gpus if gpu.id not in held]
        return self._unready(idle) if self._must_be_quiet() else idle

    def _must_be_quiet(self) -> bool:
        return any(map(needs_quiet, self._running.values()))

    async def _probe(self, gpus: list[Gpu], release_seconds: float = 0) -> None:
        command = self.machine.config.probe
        if gpus:
            async with AsyncExitStack() as locks:
                # One probe at a time for each GPU, or one would see the other's memory.
                for gpu in gpus:
                    await locks.enter_async_context(self._probing[gpu.id])
                probe = await _read_once_released(gpus, release_seconds)
                probe = await probe.with_custom_probe(gpus, command) if command else probe
                self._findings |= probe.findings
                self._problems["driver"] = probe.driver_problem
        elif command and self._found and not self.gpus and not self._must_be_quiet():
            self._problems["probe"] = await custom_probe_error(command, [])
        self._problems["disk"] = await self.disk.problem()
        if self.probed.is_set():
            self._publish()

    def _publish(self) -> None:
        statuses = self._findings.items()
        gpus = [GpuHealth(id=id_, state=each.state, detail=each.detail) for id_, each in statuses]
        health = Health(gpus=gpus, problem=" ".join(filter(None, self._problems.values())) or None)
        if health == self.health:
            return
        if health.problem and health.problem != self.health.problem:
            log.warning("Taking no jobs", reason=health.problem)
        states = {gpu.id: gpu.state for gpu in self.health.gpus}
        for gpu in health.gpus:
            if gpu.state != states.get(gpu.id, "ready"):
                log.info(f"A GPU is {gpu.state}", gpu=gpu.id, detail=gpu.detail)
        self.health = health
        self.changed.set()

    def _gpus_of(self, assignment: Assignment) -> list[Gpu]:
        """In the machine's order, which is the order of locking."""
        assigned = {gpu.id for gpu in assignment.gpus}
        return [gpu for gpu in self.gpus if gpu.id in assigned]

    def _unready(self, gpus: list[Gpu]) -> list[Gpu]:
        return unready_gpus(gpus, self._findings)


async def _read_once_released(gpus: list[Gpu], seconds: float) -> ProbeResult:
    deadline = time.monotonic() + seconds
    while True:
        probe = await probe_gpus(gpus)
        holding = any(each.cause == "memory" for each in probe.findings.values())
        if not holding or time.monotonic() >= deadline:
            return probe
        await asyncio.sleep(_RELEASE_POLL_SECONDS)
