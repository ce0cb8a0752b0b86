"""The GPUs that a runner offers, with their labels and links."""

import asyncio
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import structlog

from bot.protocol import Gpu
from bot.runner.gpus import amd, nvidia
from bot.runner.gpus.driver import DriverError, names_gpu

_CONSUMER_MODEL = r"(?:rtx|gtx|rx)(?: pro)? a?\d{3,4}(?: (?:ti|super|ada|xtx|xt))*"
_MODEL = re.compile(rf"\b(?:{_CONSUMER_MODEL}|[a-z]{{1,2}}\d{{1,4}}[a-z]?)\b")

log = structlog.get_logger()


def discover(simulated: int | None = None) -> list[Gpu]:
    """The GPUs, from one query. A driver that fails counts as no GPUs."""
    if simulated is not None:
        return [simulated_gpu(index) for index in range(simulated)]
    try:
        with ThreadPoolExecutor() as thread:  # The caller may be inside an event loop.
            return thread.submit(asyncio.run, find_gpus()).result()
    except DriverError as error:
        log.warning("No GPUs are offered", reason=str(error))
        return []


def simulated_gpu(index: int) -> Gpu:
    return Gpu(id=f"sim-{index}", name="Simulated GPU", index=index)


async def find_gpus() -> list[Gpu]:
    """One vendor's: beside an NVIDIA card, an AMD GPU is most likely the processor's own."""
    gpus = await nvidia.find()
    return (await amd.find() or []) if gpus is None else gpus


def without_excluded(gpus: list[Gpu], excluded: Sequence[str]) -> list[Gpu]:
    dropped = set()
    for name in excluded:
        named = {gpu.id for gpu in gpus if names_gpu(name, gpu.index, gpu.id)}
        if not named:
            log.warning("An excluded GPU is not among this runner's", gpu=name)
        dropped |= named
    return [gpu for gpu in gpus if gpu.id not in dropped]


def shared_labels(gpus: list[Gpu]) -> list[str]:
    """Only those that are true of every GPU, since a job may be given any."""
    each = [_labels(gpu) for gpu in gpus]
    return [label for label in each[0] if all(label in other for other in each)] if each else []


def links(gpus: list[Gpu]) -> dict[str, list[str]]:
    offered = {gpu.id for gpu in gpus}
    return {gpu.id: [peer for peer in gpu.peers if peer in offered] for gpu in gpus if gpu.peers}


def _labels(gpu: Gpu) -> list[str]:
    if not gpu.vendor:
        return []
    model = _MODEL.search(gpu.name.lower())
    return [gpu.vendor, *([model[0].replace(" ", "")] if model else []), *gpu.architectures]
