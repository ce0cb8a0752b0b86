"""Prints what NVML knows, as JSON: a list of all GPUs, or with UUIDs as arguments their state.

A sick driver can hang or crash its caller, so this is run as a script, and imports no package.
"""

import contextlib
import json
import sys
from collections.abc import Callable
from typing import Any

import pynvml as nvml


def main(wanted: list[str]) -> object:
    try:
        nvml.nvmlInit()
    except (nvml.NVMLError_LibraryNotFound, nvml.NVMLError_DriverNotLoaded):
        return None
    count = nvml.nvmlDeviceGetCount()
    devices = {}
    for index in range(count):
        with contextlib.suppress(nvml.NVMLError):  # One that is off the bus must not hide the rest.
            device = nvml.nvmlDeviceGetHandleByIndex(index)
            devices[nvml.nvmlDeviceGetUUID(device)] = index, device
    if not wanted:
        return {uuid: describe(*found, devices) for uuid, found in devices.items()}
    return {uuid: read(device) if uuid in wanted else {} for uuid, (_, device) in devices.items()}


def describe(index: int, device: Any, devices: dict[str, tuple[int, Any]]) -> dict[str, Any]:
    return {
        "index": index,
        "name": nvml.nvmlDeviceGetName(device),
        "capability": optional(nvml.nvmlDeviceGetCudaComputeCapability, device),
        "mig": in_mig_mode(device),
        "peers": [
            uuid for uuid, (n, other) in devices.items() if n != index and linked(device, other)
        ],
    }


def in_mig_mode(device: Any) -> bool:
    current, _pending = optional(nvml.nvmlDeviceGetMigMode, device) or (0, 0)
    return bool(current)


def linked(device: Any, other: Any) -> bool:
    status = optional(nvml.nvmlDeviceGetP2PStatus, device, other, nvml.NVML_P2P_CAPS_INDEX_NVLINK)
    return bool(status == nvml.NVML_P2P_STATUS_OK)


def read(device: Any) -> dict[str, Any] | None:
    """None if it has fallen off the bus."""
    if in_mig_mode(device):
        return {"error": "MIG mode is on"}
    try:
        # The first version counts the driver's own reserve as used.
        memory = optional(nvml.nvmlDeviceGetMemoryInfo, device, nvml.nvmlMemory_v2)
        memory = memory or nvml.nvmlDeviceGetMemoryInfo(device)
    except nvml.NVMLError_NotSupported:  # It shares the processor's memory.
        memory = None
    except nvml.NVMLError_GpuIsLost:
        return None
    except nvml.NVMLError as error:
        return {"error": str(error)}
    kind = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
    computing = optional(nvml.nvmlDeviceGetComputeRunningProcesses, device)
    drawing = optional(nvml.nvmlDeviceGetGraphicsRunningProcesses, device)
    rates = optional(nvml.nvmlDeviceGetUtilizationRates, device)
    return {
        "used_bytes": memory.used if memory else 0,
        "total_bytes": memory.total if memory else 0,
        "uncorrected_errors": optional(nvml.nvmlDeviceGetTotalEccErrors, device, *kind) or 0,
        "computing": [process.pid for process in computing or []],
        "ownerless": computing == drawing == [],
        "busy_percent": rates.gpu if rates else None,
    }


def optional(query: Callable[..., Any], *arguments: object) -> Any:
    """An old driver, a sandbox or a GPU without the feature may refuse, each in its own way."""
    try:
        return query(*arguments)
    except nvml.NVMLError:
        return None


if __name__ == "__main__":
    try:
        print(json.dumps(main(sys.argv[1:])))
    except nvml.NVMLError as error:
        sys.exit(str(error))
