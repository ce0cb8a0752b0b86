"""What a kind of cluster implements: `Cluster` for the provisioner, `Node` inside an allocation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from bot.protocol import ClusterCapacity, ClusterJob, Message, Task
from bot.runner.config import RunnerConfig
from bot.runner.executors.runtime import ContainerRuntime

TOKEN_VARIABLE = "FLOPGATE_START_TOKEN"
OVERHEAD_SECONDS = 900
"""What a cluster's own time limit adds to the job's, for the probes, stopping and uploading."""


class ClusterError(Exception):
    """The cluster does not answer, or cannot be used. A request may have got through even so."""


class RefusedError(Exception):
    """The cluster has not taken a job, and says why."""

    def __init__(self, reason: str, *, for_now: bool = False, jobs_fault: bool = False) -> None:
        super().__init__(reason)
        self.for_now, self.jobs_fault = for_now, jobs_fault


class OneShotSettings(Message):
    """All that a one-shot runner is told, but for its token. Anybody may read them."""

    server: str
    config: RunnerConfig
    simulated_gpus: bool = False
    attempt_id: str = ""
    gpus: int = 0
    """On each node."""
    container_runtime: str | None = None


@dataclass(frozen=True)
class JobRequest:
    """An attempt to submit."""

    owner: str
    settings: OneShotSettings
    token: str
    """It goes into TOKEN_VARIABLE, by a way that the cluster shows to nobody."""
    task: Task
    avoided_nodes: Sequence[str]


@dataclass(frozen=True)
class Inventory:
    capacity: ClusterCapacity
    labels: Sequence[str]


class Cluster(Protocol):
    """Each method raises ClusterError. `owner` is 12 hex digits that stand for one provisioner."""

    async def inventory(self) -> Inventory: ...

    async def list_jobs(self, owner: str) -> list[ClusterJob]:
        """With a fixed number of requests. A job is listed as soon as `submit` has returned."""

    async def submit(self, request: JobRequest) -> ClusterJob:
        """Raises RefusedError. The cluster must never start the job a second time."""

    async def remove(self, jobs: Sequence[ClusterJob]) -> None:
        """Stops them, and deletes what belongs to them. May be repeated."""


class Node(Protocol):
    """The place at which a one-shot runner finds itself."""

    name: str
    container_runtime: ContainerRuntime | None

    async def is_interrupted(self) -> bool:
        """Whether the cluster has begun to end the job, so that no step's exit code counts."""
