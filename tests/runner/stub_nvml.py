"""Takes the place of `pynvml`: the real module's constants and errors, and the GPUs of a file."""

import importlib.machinery
import importlib.util
import json
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent
STATE = json.loads((HERE / "nvml.json").read_text())
GPUS = STATE["gpus"]

spec = importlib.machinery.PathFinder.find_spec("pynvml", [p for p in sys.path if Path(p) != HERE])
nvml = sys.modules["pynvml"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(nvml)


def answer(value):
    """A string such as `!GpuIsLost` is that error."""
    if value == "!hang":
        signal.pause()
    if str(value).startswith("!"):
        raise getattr(nvml, f"NVMLError_{value[1:]}")
    return value


def memory(gpu, version=None):
    return SimpleNamespace(used=answer(gpu["used"]), total=80 * 2**30)


def link(gpu, other, _kind):
    linked = other["uuid"] in gpu["peers"]
    return nvml.NVML_P2P_STATUS_OK if linked else nvml.NVML_P2P_STATUS_NOT_SUPPORTED


for name, function in {
    "nvmlInit": lambda: answer(STATE["init"]),
    "nvmlErrorString": lambda code: f"Error {code}",
    "nvmlDeviceGetCount": lambda: len(GPUS),
    "nvmlDeviceGetHandleByIndex": GPUS.__getitem__,
    "nvmlDeviceGetUUID": lambda gpu: answer(gpu["uuid"]),
    "nvmlDeviceGetName": lambda gpu: answer(gpu["name"]),
    "nvmlDeviceGetCudaComputeCapability": lambda gpu: answer(gpu["capability"]),
    "nvmlDeviceGetMigMode": lambda gpu: [answer(gpu["mig"])] * 2,
    "nvmlDeviceGetP2PStatus": link,
    "nvmlDeviceGetMemoryInfo": memory,
    "nvmlDeviceGetTotalEccErrors": lambda gpu, _kind, _period: answer(gpu["errors"]),
    "nvmlDeviceGetComputeRunningProcesses": lambda gpu: [
        SimpleNamespace(pid=pid) for pid in answer(gpu["pids"])
    ],
    "nvmlDeviceGetUtilizationRates": lambda gpu: SimpleNamespace(gpu=answer(gpu["busy"])),
    "nvmlDeviceGetGraphicsRunningProcesses": lambda gpu: [],
}.items():
    assert hasattr(nvml, name), name
    setattr(nvml, name, function)
