"""What the provisioner and a pod's runner agree on: containers, folders and the pod's plan."""

from dataclasses import astuple
from pathlib import Path

from bot.protocol import Message
from bot.runner.executors.base import JobFolders
from bot.runner.executors.docker.container import CONTAINER_FOLDERS, HOME

JOB, RUNNER, PROBE = "job", "runner", "probe"
"""The names of the containers."""
NODE_VARIABLE = "FLOPGATE_NODE"
VOLUME = HOME
"""The runner's. Of this, the job's container gets only its sides' folders, and the pipes."""
PIPES = VOLUME / "pipes"
WORK_DIR = VOLUME / "runner"


class PodPlan(Message):
    """The job's container, as the provisioner has asked for it."""

    image: str
    sides: int = 1
    is_benchmark: bool = False
    interleaves: bool = False
    volumes: tuple[Path, ...] = ()
    """Where the runner sees those that all sides of a benchmark can write to."""

    def folders(self, side: int) -> JobFolders:
        """No side of a benchmark has the usual paths, which every side's artifacts may hold."""
        if not self.is_benchmark:
            return CONTAINER_FOLDERS
        own = VOLUME / "sides" / str(side)
        return JobFolders(*(own / each.name for each in astuple(CONTAINER_FOLDERS)))
