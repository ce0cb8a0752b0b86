"""The interface of what runs a job's container in a cluster, where there is no Docker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from bot.pipeline.spec import ContainerSpec
from bot.protocol import Gpu
from bot.runner.executors.base import Executor, JobFolders
from bot.runner.executors.docker.options import ContainerOptions
from bot.runner.executors.host import HostExecutor
from bot.runner.logs.job_log import JobLog


@dataclass(frozen=True)
class ContainerRequest:
    """The container of one side of a job."""

    container: ContainerSpec
    """Its expressions are filled in, and it has no Dockerfile."""
    options: ContainerOptions
    """The operator allows all of these."""
    folders: JobFolders
    gpus: list[Gpu]
    host: HostExecutor
    """Runs commands beside the runner, and ends them with the job."""
    job_log: JobLog


class ContainerRuntime(Protocol):
    def folders(self, actual: JobFolders) -> JobFolders:
        """Where the steps find the job's folders."""

    def executor(self, request: ContainerRequest) -> Executor:
        """Raises JobError for what it cannot provide."""


@runtime_checkable
class RunningContainer(ContainerRuntime, Protocol):
    """One container for all sides, which the cluster has started with their folders."""

    @property
    def shared_folders(self) -> list[Path]:
        """In a benchmark, all else that it can write to, as the runner sees it."""

    def mounted(self, side: int) -> JobFolders:
        """A side's folders, by its number. They can be emptied, but neither moved nor removed."""
