"""What the scheduler needs to know of a job: its resource request and its priority."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, Self

from bot.model.runs import Attempt
from bot.pipeline.spec import SERVES_ACTIONS
from bot.protocol import Outcome, Task

AVOID_SECONDS = 300


@dataclass(frozen=True)
class ResourceRequest:
    """What a job asks of a host. Even a long queue has few different requests."""

    repository: str
    labels: tuple[str, ...] = ()
    gpus: int | Literal["all"] = 0
    container: bool = False
    fork: bool = False
    exclusive: bool = False
    capabilities: tuple[str, ...] = ()
    benchmark: bool = False
    nodes: int = 1

    @property
    def quiet(self) -> bool:
        """Whether its machine must neither prepare nor upload while it runs."""
        return self.benchmark or self.exclusive

    @property
    def for_actions(self) -> bool:
        return SERVES_ACTIONS in self.capabilities

    @classmethod
    def of(cls, task: Task, repository: str) -> Self:
        return cls(
            repository,
            labels=tuple(sorted({label.casefold() for label in task.runs_on})),
            gpus=task.gpus,
            container=task.job.container is not None,
            fork=task.fork,
            exclusive=task.job.exclusive,
            capabilities=task.requires,
            benchmark=task.job.benchmark is not None,
            nodes=task.job.nodes,
        )


@dataclass(frozen=True)
class AntiAffinity:
    """The host and GPUs that a retry avoids, since the attempt before it failed there."""

    host: str
    gpus: frozenset[str]
    whole_host: bool
    until: float

    @classmethod
    def after(cls, previous: Attempt, now: float) -> Self | None:
        """A machine that turns a job down says itself what is wrong with it."""
        machine_failed = previous.outcome is Outcome.MACHINE_FAULT and not previous.declined
        if not (previous.runner and (previous.failed or machine_failed)):
            return None
        gpus = frozenset(gpu.id for gpu in previous.gpus)
        return cls(previous.runner, gpus, whole_host=machine_failed, until=now + AVOID_SECONDS)


class Priority(IntEnum):
    """A run's priority in the queue. The lowest goes first."""

    MERGE_QUEUE = 0
    LABELLED = 1
    NORMAL = 2
    BISECTION = 3
