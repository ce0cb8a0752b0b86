"""Finds the machine's GPUs."""

import contextlib
import os
import subprocess
import sys

import structlog

from bot.protocol import Gpu

SIMULATED_PREFIX = "sim-"
PROBE_SECONDS = 30

# A sick driver can hang or crash whoever calls it, so it is asked from another process.
_PROBE = """
import pynvml as nvml
try:
    nvml.nvmlInit()
except (nvml.NVMLError_LibraryNotFound, nvml.NVMLError_DriverNotLoaded):
    raise SystemExit(0)
for index in range(nvml.nvmlDeviceGetCount()):
    device = nvml.nvmlDeviceGetHandleByIndex(index)
    print(nvml.nvmlDeviceGetUUID(device), nvml.nvmlDeviceGetName(device))
"""

logger = structlog.get_logger()


def discover(simulated: int | None = None) -> list[Gpu]:
    if simulated is not None:
        return [Gpu(id=f"{SIMULATED_PREFIX}{n}", name="Simulated GPU") for n in range(simulated)]
    gpus = _probe()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return gpus if visible is None else _only_visible(gpus, visible)


def is_real(gpu: Gpu) -> bool:
    return not gpu.id.startswith(SIMULATED_PREFIX)


def _probe() -> list[Gpu]:
    pipe = subprocess.PIPE
    probe = subprocess.Popen([sys.executable, "-Pc", _PROBE], stdout=pipe, stderr=pipe, text=True)
    try:
        listing, errors = probe.communicate(timeout=PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        probe.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in the kernel.
            probe.communicate(timeout=1)
        logger.warning("The NVIDIA driver does not answer, so no GPUs are offered")
        return []
    if probe.returncode != 0:
        logger.warning("The NVIDIA driver failed, so no GPUs are offered", error=errors[-300:])
        return []
    lines = (line.partition(" ") for line in listing.splitlines())
    return [Gpu(id=uuid, name=name) for uuid, _, name in lines]


def _only_visible(gpus: list[Gpu], visible: str) -> list[Gpu]:
    """As in CUDA: indexes or beginnings of UUIDs, up to the first that names no single GPU."""
    chosen: list[Gpu] = []
    for entry in map(str.strip, visible.split(",")):
        named = [gpu for n, gpu in enumerate(gpus) if entry == str(n) or gpu.id.startswith(entry)]
        if not entry or len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen
