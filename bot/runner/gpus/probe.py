"""The health check of GPUs: the driver's readings, and then the operator's own command."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from bot.protocol import Gpu
from bot.runner.gpus import amd, nvidia
from bot.runner.gpus.driver import DriverError, GpuReading, NoDevicesError, run_tool
from bot.runner.gpus.isolation import host_variables

OPERATOR_PROBE_SECONDS = 120.0
# An idle GPU holds some memory for the driver, and on a workstation for the desktop.
IDLE_SHARE = 0.05
IDLE_BYTES = 2**30
# Less than any program's context, and more than a monitor's or an idle MPS server's.
COMPUTING_BYTES = 128 * 2**20


@dataclass(frozen=True)
class GpuStatus:
    state: Literal["ready", "occupied", "sick"] = "ready"
    detail: str = ""
    cause: Literal["memory", "hardware", "other"] = "other"
    """Memory may yet be released. A fault of the hardware is one that no job can cause."""


@dataclass(frozen=True)
class ProbeResult:
    findings: dict[str, GpuStatus]
    driver_problem: str | None = None

    async def with_custom_probe(self, gpus: list[Gpu], command: str) -> "ProbeResult":
        """The command runs only on GPUs that seem ready, so it disturbs nobody's process."""
        ready = {gpu.id: gpu for gpu in gpus if self.findings[gpu.id].state == "ready"}
        errors = await asyncio.gather(*(custom_probe_error(command, [g]) for g in ready.values()))
        failed = {id_: GpuStatus("sick", e) for id_, e in zip(ready, errors, strict=True) if e}
        return ProbeResult(self.findings | failed, self.driver_problem)


async def probe_gpus(gpus: list[Gpu]) -> ProbeResult:
    if not gpus or not gpus[0].vendor:
        return ProbeResult({gpu.id: GpuStatus() for gpu in gpus})
    read = nvidia.read if gpus[0].vendor == "nvidia" else amd.read
    try:
        readings = await read(gpus)
    except DriverError as error:
        gone = isinstance(error, NoDevicesError)
        status = GpuStatus("sick", str(error), "hardware" if gone else "other")
        return ProbeResult({gpu.id: status for gpu in gpus}, str(error))
    return ProbeResult({gpu.id: _status_of(readings.get(gpu.id)) for gpu in gpus})


def unready_gpus(gpus: list[Gpu], findings: Mapping[str, GpuStatus]) -> list[Gpu]:
    return [gpu for gpu in gpus if findings[gpu.id].state != "ready"]


def describe(gpus: list[Gpu], findings: Mapping[str, GpuStatus], what: str = "is not ready") -> str:
    return " ".join(f"{gpu.name} ({gpu.id}) {what}. {findings[gpu.id].detail}" for gpu in gpus)


async def custom_probe_error(command: str, gpus: list[Gpu]) -> str | None:
    argv = ["/bin/sh", "-c", command]
    try:
        result = await run_tool(argv, OPERATOR_PROBE_SECONDS, host_variables(gpus))
    except TimeoutError:
        return f"The operator's probe does not end within {OPERATOR_PROBE_SECONDS:g} seconds."
    except OSError as error:
        return f"The operator's probe cannot start: {error}."
    return f"The operator's probe failed: {result.last_line}." if result.code else None


def _status_of(reading: GpuReading | None) -> GpuStatus:
    if reading is None:
        return GpuStatus("sick", "It has fallen off the bus.", "hardware")
    if reading.error:
        return GpuStatus("sick", f"The driver cannot read it: {reading.error}.")
    if count := reading.uncorrected_errors:
        errors = f"{count} uncorrected memory error{'s' * (count > 1)}"
        return GpuStatus("sick", f"It has had {errors}, and needs a reset.", "hardware")
    owners = ", ".join(map(str, sorted(reading.computing)[:5]))
    if owners and not reading.total_bytes:  # It shares the processor's memory, as a GB10 does.
        return GpuStatus("occupied", f"It is in use by process {owners}.", "memory")
    idle_bytes = max(IDLE_BYTES, reading.total_bytes * IDLE_SHARE)
    if reading.used_bytes <= (COMPUTING_BYTES if reading.computing else idle_bytes):
        return GpuStatus()
    share = reading.used_bytes / max(reading.total_bytes, reading.used_bytes)
    memory = f"{share:.0%} of its memory"  # Rounded, so that it does not change at every probe.
    if reading.ownerless:
        return GpuStatus("sick", f"{memory} has leaked: no process owns it.", "memory")
    holder = f"process {owners}" if owners else "another process"
    return GpuStatus("occupied", f"{memory} is held by {holder}.", "memory")
