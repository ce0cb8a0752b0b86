"""AMD GPUs. Each is known by its PCI address, since UUIDs can be missing or all alike."""

import os
import re
from dataclasses import replace
from pathlib import Path

import structlog

from bot.protocol import Gpu
from bot.runner.gpus import amd_tools, kfd
from bot.runner.gpus.amd_tools import AmdCard
from bot.runner.gpus.driver import DriverError, GpuReading, visible_positions

POD_DEVICES = Path("/etc/podinfo/gha-render-devices")

log = structlog.get_logger()


async def find() -> list[Gpu] | None:
    """None on a machine without the tools or the driver."""
    if not (tool := amd_tools.installed()):
        return None
    try:
        cards = {card.address: card for card in await tool.cards()}
    except DriverError:
        if kfd.DEVICE.exists():
            raise
        return None
    nodes = kfd.nodes()
    if nodes:
        gpus = [_with_topology(cards.get(node.address), node, nodes) for node in nodes]
    elif kfd.SYSFS.exists():
        raise DriverError("The runner's user may open no AMD GPU. Add it to the group `render`.")
    else:
        gpus = [_gpu(card, index) for index, card in enumerate(cards.values())]
    uuids = [node.uuid for node in nodes] or [""] * len(gpus)
    parts = {node.address for node in nodes if kfd.is_partition(node)}
    if parts:
        log.warning("The partitions of a GPU are not offered", partitions=sorted(parts))
    whole = cards.keys() - parts
    return [gpus[n] for n in _visible(uuids) if gpus[n].id in whole and _pod_may_use(gpus[n])]


async def read(gpus: list[Gpu]) -> dict[str, GpuReading]:
    """A GPU that has fallen off the bus is left out."""
    if not (tool := amd_tools.installed()):
        raise DriverError("Neither amd-smi nor rocm-smi is installed any more.")
    readings = await tool.readings([gpu.id for gpu in gpus])
    for node in kfd.nodes():
        if node.address in readings and (computing := kfd.processes(node)) is not None:
            # The kernel does not list processes that only draw, which an Instinct cannot have.
            ownerless = not computing and node.architecture.startswith("gfx9")
            reading = readings[node.address]
            readings[node.address] = replace(reading, computing=computing, ownerless=ownerless)
    return readings


async def busy_percents(gpus: list[Gpu]) -> dict[str, int]:
    """Of those that tell. It is asked apart from `read`, so that it can fail no probe."""
    tool = amd_tools.installed()
    found = await tool.activity() if tool else {}
    return {gpu.id: percent for gpu in gpus if (percent := found.get(gpu.id)) is not None}


def _gpu(card: AmdCard, index: int) -> Gpu:
    architectures = (card.architecture,) if card.architecture else ()
    return Gpu(
        id=card.address, name=card.name, vendor="amd", architectures=architectures, index=index
    )


def _with_topology(card: AmdCard | None, node: kfd.KfdNode, nodes: list[kfd.KfdNode]) -> Gpu:
    """The kernel's architecture wins: rocm-smi has spelled gfx90a as gfx9010."""
    card = card or AmdCard(node.address, "", "")
    card = replace(card, architecture=node.architecture or card.architecture)
    peers = tuple(other.address for other in nodes if other.number in node.linked)
    topology = {"render_node": str(node.render_node), "peers": peers}
    return _gpu(card, nodes.index(node)).model_copy(update=topology)


def _visible(uuids: list[str]) -> list[int]:
    """HIP's variable chooses among what ROCr's has left."""
    left = visible_positions(os.environ.get("ROCR_VISIBLE_DEVICES"), uuids)
    hip = os.environ.get("HIP_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    return [left[n] for n in visible_positions(hip, [uuids[n] for n in left])]


def _pod_may_use(gpu: Gpu) -> bool:
    """The file holds flags of `docker run`, such as `--device /dev/dri/renderD128`."""
    if not POD_DEVICES.exists():
        return True
    paths = re.findall(r"/dev/dri[\w/]*", POD_DEVICES.read_text())
    return not {"dri", Path(gpu.render_node or "").name}.isdisjoint(Path(p).name for p in paths)
