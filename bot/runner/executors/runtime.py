"""The interface of what runs a job's container in a cluster, where there is no Docker."""

from dataclasses import dataclass
from typing import Protocol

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
