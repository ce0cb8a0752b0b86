"""Hosts, which are runners as the scheduler sees them, and whether one suits a job."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from bot.model.resources import ResourceRequest
from bot.pipeline.spec import SERVES_ACTIONS
from bot.protocol import Offer
from bot.render import wording


@dataclass(frozen=True)
class Allocation:
    """An attempt that holds a part of a host."""

    gpus: tuple[str, ...]
    started_at: float
    expected_seconds: float | None
    exclusive: bool = False
    quiet: bool = False


@dataclass(frozen=True)
class Host:
    """A runner's capacity, and what is allocated of it."""

    name: str
    offer: Offer
    repositories: Sequence[str] = ("*",)
    allocations: Sequence[Allocation] = ()
    unusable: Mapping[str, str] = field(default_factory=dict)
    """Why each of these GPUs is not handed out."""
    unavailable: str | None = None
    """Why it takes no job at all, such as `is offline`."""
    listening: bool = True
    """Whether it would start a job this moment."""
    uploading: bool = False
    """Whether a job that has released its allocation still has files to upload."""
    preparing: Sequence[str] = ()
    """The queued jobs that it prepares."""

    @cached_property
    def labels(self) -> frozenset[str]:
        return frozenset(map(str.casefold, self.offer.labels))

    @cached_property
    def usable(self) -> list[str]:
        return [gpu.id for gpu in self.offer.gpus if gpu.id not in self.unusable]

    @property
    def most_gpus(self) -> int:
        return self.offer.cluster.gpus if self.offer.cluster else len(self.offer.gpus)

    @property
    def most_nodes(self) -> int:
        return self.offer.cluster.nodes if self.offer.cluster else 1

    def gpus_needed(self, resources: ResourceRequest) -> int:
        if resources.gpus != "all":
            return resources.gpus
        # An Actions job asks for the whole machine, which may be one without GPUs.
        return max(0 if resources.for_actions else 1, self.most_gpus)

    def gpus_for(self, resources: ResourceRequest) -> int:
        """How many the scheduler picks. A cluster picks its own."""
        return 0 if self.offer.cluster else self.gpus_needed(resources)

    def slots_for(self, job: ResourceRequest | Allocation) -> int:
        return self.offer.slots if job.exclusive and not self.offer.cluster else 1


def suits(host: Host, resources: ResourceRequest) -> bool:
    """Whether the host could take such a job if it were idle."""
    return not any(_obstacles(host, resources))


def serves(globs: Iterable[str], repository: str) -> bool:
    return any(fnmatchcase(repository.lower(), glob.lower()) for glob in globs)


def why_none_suits(hosts: Iterable[Host], resources: ResourceRequest) -> str:
    """The reason, which names the hosts that come nearest: those are the ones to put right."""
    by_stage = defaultdict(list)
    for host in hosts:
        stage, code = next((n, code) for n, code in enumerate(_obstacles(host, resources)) if code)
        by_stage[stage].append(wording(code, host=host, job=resources))
    nearest = by_stage[max(by_stage, default=0)]
    return wording("no_runner_matches", obstacles=list(dict.fromkeys(nearest)))


def _obstacles(host: Host, resources: ResourceRequest) -> Iterator[str | None]:
    """A reason's code or None for each condition, from the most lasting to the most passing."""
    offer = host.offer
    yield None if serves(host.repositories, resources.repository) else "host_other_repository"
    yield None if host.labels.issuperset(resources.labels) else "host_lacks_labels"
    yield None if host.most_gpus >= host.gpus_needed(resources) else "host_too_small"
    yield None if host.most_nodes >= resources.nodes else "host_too_few_nodes"
    yield _executor_obstacle(offer, resources)
    yield None if set(resources.capabilities).issubset(offer.capabilities) else "host_too_old"
    yield "host_unavailable" if host.unavailable else None
    yield None if len(host.usable) >= host.gpus_for(resources) else "host_gpus_unusable"


def _executor_obstacle(offer: Offer, resources: ResourceRequest) -> str | None:
    if resources.for_actions:
        if SERVES_ACTIONS not in offer.capabilities:
            return "host_no_actions"
        return "host_no_fork_actions" if resources.fork and not offer.fork_host_jobs else None
    if resources.container:
        return None if offer.containers else "host_no_containers"
    if not offer.host_jobs:
        return "host_only_containers"
    return "host_forks_in_containers" if resources.fork and not offer.fork_host_jobs else None
