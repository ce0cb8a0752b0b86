"""NVIDIA GPUs, through NVML."""

import contextlib
import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog

from bot.protocol import Gpu
from bot.runner.gpus import driver
from bot.runner.gpus.driver import DriverError, GpuReading, NoDevicesError

DEVICES = Path("/dev")
PROC = Path("/proc/driver/nvidia/gpus")
_QUERY = Path(__file__).with_name("nvml_query.py")
_HOST_PID_NAMESPACE = "pid:[4026531836]"  # A constant of the kernel.
_FAMILIES = {
    **{"6": "pascal", "7": "volta", "7.5": "turing", "8": "ampere", "8.9": "ada", "9": "hopper"},
    **dict.fromkeys(["10", "11", "12"], "blackwell"),
}

log = structlog.get_logger()


async def find() -> list[Gpu] | None:
    """None on a machine without the driver."""
    found = await _query()
    if found is None:
        return None
    uuid_at = {info["index"]: uuid for uuid, info in found.items()}
    uuids = [uuid_at.get(index, "") for index in range(max(uuid_at) + 1)]
    positions = driver.visible_positions(os.environ.get("CUDA_VISIBLE_DEVICES"), uuids)
    gpus = []
    for uuid in filter(_is_granted, (uuid_at[n] for n in positions if n in uuid_at)):
        if found[uuid]["mig"]:
            log.warning("A GPU is not offered, because MIG mode is not supported", gpu=uuid)
        else:
            gpus.append(_gpu(uuid, found[uuid]))
    return gpus


async def read(gpus: list[Gpu]) -> dict[str, GpuReading]:
    """A GPU that has fallen off the bus is left out."""
    found = await _query(*(gpu.id for gpu in gpus))
    if found is None:
        raise DriverError("The NVIDIA driver is no longer loaded.")
    readings = {uuid: GpuReading(**state) for uuid, state in found.items() if state}
    if sees_all_processes():
        return readings
    return {uuid: replace(reading, ownerless=False) for uuid, reading in readings.items()}


async def busy_percents(gpus: list[Gpu]) -> dict[str, int]:
    """Of those that tell."""
    readings = (await read(gpus)).items()
    return {uuid: each.busy_percent for uuid, each in readings if each.busy_percent is not None}


def devices(uuids: list[str]) -> list[str]:
    """The device files of these GPUs, and those that all GPUs need. None unless all are known."""
    minors = {}
    for file in PROC.glob("*/information") if uuids else ():
        with contextlib.suppress(OSError, KeyError):
            info = dict(re.findall(r"(?m)^(GPU UUID|Device Minor):\s*(\S+)", file.read_text()))
            minors[info["GPU UUID"]] = info["Device Minor"]
    own = [DEVICES / f"nvidia{minors[uuid]}" for uuid in uuids if uuid in minors]
    if not own or len(own) < len(uuids) or not all(map(Path.exists, own)):
        return []
    common = [DEVICES / name for name in ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")]
    return [str(path) for path in [*common, *own] if path.exists()]


def sees_all_processes() -> bool:
    """Inside a container, NVML may not list the processes outside it."""
    try:
        return str(Path("/proc/self/ns/pid").readlink()) == _HOST_PID_NAMESPACE
    except OSError:
        return False


async def _query(*uuids: str) -> dict[str, Any] | None:
    result = await driver.query("The NVIDIA driver", sys.executable, "-P", str(_QUERY), *uuids)
    try:
        found: dict[str, Any] | None = json.loads(result.output.strip().rpartition("\n")[2])
    except ValueError:
        raise DriverError(f"The NVIDIA driver failed: {result.last_line}.") from None
    if found == {}:
        raise NoDevicesError("The NVIDIA driver finds no devices.")
    return found


def _is_granted(uuid: str) -> bool:
    """A privileged pod sees every GPU, and only this variable tells which are its own."""
    granted = os.environ.get("NVIDIA_VISIBLE_DEVICES", "")
    return not granted.startswith("GPU-") or uuid in granted.split(",")


def _gpu(uuid: str, info: dict[str, Any]) -> Gpu:
    architectures = []
    if info["capability"]:
        major, minor = info["capability"]
        family = _FAMILIES.get(f"{major}.{minor}") or _FAMILIES.get(str(major))
        architectures = [*filter(None, [family]), f"sm{major}{minor}"]
    return Gpu(
        id=uuid,
        name=info["name"],
        vendor="nvidia",
        architectures=tuple(architectures),
        index=info["index"],
        peers=info["peers"],
    )
