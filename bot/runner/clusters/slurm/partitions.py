"""What the nodes of some partitions have, and the options by which a job asks for it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from bot.runner.clusters.base import ClusterError, RefusedError
from bot.runner.clusters.slurm import commands

_GPUS = re.compile(r"(?:^|,)gpu(?::(?!no_consume)([^:,(]+))?:(\d+)")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


@dataclass(frozen=True)
class PartitionNode:
    """A node, as a member of one partition."""

    partition: str
    name: str
    gpus: Counter[str]
    """By type, which may be empty."""
    features: Sequence[str]
    max_minutes: float

    @property
    def labels(self) -> list[str]:
        return [self.partition, *filter(None, self.gpus), *self.features]

    def count(self, gpu_type: str) -> int:
        return self.gpus[gpu_type] if gpu_type else self.gpus.total()

    def has(self, label: str) -> bool:
        return label.casefold() in map(str.casefold, self.labels)


@dataclass(frozen=True)
class Selection:
    """The nodes that have all of a job's labels, and enough GPUs."""

    nodes: Sequence[PartitionNode]
    gpu_type: str
    features: Sequence[str]

    @property
    def partitions(self) -> list[str]:
        return list(dict.fromkeys(node.partition for node in self.nodes))

    @property
    def names(self) -> set[str]:
        return {node.name for node in self.nodes}

    @property
    def most_gpus(self) -> int:
        return max(node.count(self.gpu_type) for node in self.nodes)

    def lasting(self, minutes: float) -> tuple["Selection", int]:
        """In the partitions that allow so long a job, or else the longest; and for how long."""
        allowed = min(minutes, max(node.max_minutes for node in self.nodes))
        nodes = [node for node in self.nodes if node.max_minutes >= allowed]
        return replace(self, nodes=nodes), math.ceil(allowed)


async def read_nodes(partitions: Sequence[str]) -> list[PartitionNode]:
    """In the order of `partitions`. Those that are down count, since they come back."""
    fields = "PartitionName", "NodeList", "Gres", "Time", "Features"
    rows = await commands.table("sinfo", fields, "--Node", "--all")
    if missing := [name for name in partitions if all(row[0] != name for row in rows)]:
        known = ", ".join(sorted({row[0] for row in rows})) or "none"
        raise ClusterError(f"Slurm has no partition {missing[0]} with nodes. It has: {known}.")
    return [
        PartitionNode(partition, name, read_gres(gres), _features(features), read_minutes(limit))
        for wanted in partitions
        for partition, name, gres, limit, features in rows
        if partition == wanted
    ]


def select(nodes: Sequence[PartitionNode], labels: Iterable[str], gpus: int) -> Selection:
    """A label that no node has is one of the runner's own."""
    wanted = [label for label in labels if any(node.has(label) for node in nodes)]
    folded = set(map(str.casefold, wanted))
    having = [node for node in nodes if all(map(node.has, wanted))]
    gpu_type = next((t for node in having for t in node.gpus if t.casefold() in folded), "")
    large = [node for node in having if node.count(gpu_type) >= gpus]
    if not large:
        raise RefusedError(f"No node has {gpus} GPUs and the labels {', '.join(wanted)}.")
    # Slurm wants each of them on every node, and a label may be a feature on only some.
    features = [f for f in large[0].features if f.casefold() in folded]
    return Selection(large, gpu_type, [f for f in features if all(f in n.features for n in large)])


def read_gres(text: str) -> Counter[str]:
    """Such as `gpu:h100:8(S:0-1),shard:32`."""
    gpus: Counter[str] = Counter()
    for kind, count in _GPUS.findall(re.sub(r"\(.*?\)", "", text)):
        gpus[kind] += int(count)
    return gpus


def read_minutes(text: str) -> float:
    """Such as `2-12`, `4:00:00`, `30:00` or `30`. Anything else is no limit, and so is 0."""
    if not (match := _TIME.fullmatch(text)):
        return math.inf
    days, first, second, _ = map(int, match.groups("0"))
    return ((days * 24 + first) * 60 + second if match[1] or match[4] else first) or math.inf


def _features(text: str) -> list[str]:
    return [] if text == "(null)" else [each for each in text.split(",") if each]
