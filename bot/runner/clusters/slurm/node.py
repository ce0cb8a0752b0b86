"""A Slurm allocation, as its one-shot runner sees it."""

import os
from dataclasses import dataclass
from typing import Self

from bot.runner.clusters.base import ClusterError
from bot.runner.clusters.slurm import commands
from bot.runner.clusters.slurm.containers import RUNTIMES
from bot.runner.executors.runtime import ContainerRuntime


@dataclass
class SlurmNode:
    name: str
    job_id: str
    container_runtime: ContainerRuntime | None

    @classmethod
    def here(cls, runtime: str | None) -> Self:
        name, job_id = os.environ["SLURMD_NODENAME"], os.environ["SLURM_JOB_ID"]
        return cls(name, job_id, RUNTIMES[runtime] if runtime else None)

    async def is_interrupted(self) -> bool:
        """Slurm notes it before it signals. In a grace time it signals only what `srun` started."""
        try:
            rows = await commands.table("squeue", ("State", "PreemptTime"), f"--jobs={self.job_id}")
        except ClusterError:  # A controller that is away preempts nobody.
            return False
        return not any(state == "RUNNING" and not commands.is_time(at) for state, at in rows)
