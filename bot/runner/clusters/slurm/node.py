"""A Slurm allocation, as its one-shot runner sees it."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from bot.asyncutil import back_off
from bot.runner.clusters.base import ClusterError
from bot.runner.clusters.slurm.commands import is_time, table
from bot.runner.clusters.slurm.containers import RUNTIMES
from bot.runner.executors.runtime import ContainerRuntime
from bot.runner.gpus import kfd

QUERY_TRIES = 3


@dataclass
class SlurmNode:
    name: str
    job_id: str
    container_runtime: ContainerRuntime | None

    @classmethod
    def here(cls, runtime: str | None) -> Self:
        is_amd = kfd.DEVICE.exists() and not Path("/dev/nvidiactl").exists()
        if is_amd and "ROCR_VISIBLE_DEVICES" in os.environ:
            # Slurm gives all the same numbers, but ROCm counts these within what ROCr leaves.
            for variable in ("CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"):
                os.environ.pop(variable, None)
        name, job_id = os.environ["SLURMD_NODENAME"], os.environ["SLURM_JOB_ID"]
        return cls(name, job_id, RUNTIMES[runtime] if runtime else None)

    async def is_interrupted(self) -> bool:
        """Slurm notes it before it signals. In a grace time it signals only what `srun` started."""
        fields, own = ("State", "PreemptTime"), f"--jobs={self.job_id}"
        for pause in islice(back_off(), QUERY_TRIES):
            with suppress(ClusterError):
                rows = await table("squeue", fields, own)
                return not any(state == "RUNNING" and not is_time(at) for state, at in rows)
            await asyncio.sleep(pause)
        return False  # A controller that is away preempts nobody.
