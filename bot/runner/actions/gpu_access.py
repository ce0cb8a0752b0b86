"""What shows an Actions job only its own GPUs: variables, and the `docker` on its PATH."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from bot.protocol import Gpu
from bot.runner.actions import docker_wrapper
from bot.runner.actions.hook import python_command
from bot.runner.executors.docker.job_containers import JOB_LABEL
from bot.runner.gpus.isolation import ContainerGpuAccess, host_variables


@dataclass(frozen=True)
class GpuAccess:
    """A job's GPUs. With every real GPU of the machine, it chooses among them as it always did."""

    gpus: list[Gpu]
    has_all: bool

    @property
    def is_restricted(self) -> bool:
        return not self.has_all or any(gpu.vendor is None for gpu in self.gpus)

    @property
    def variables(self) -> dict[str, str]:
        """For GITHUB_ENV, which outranks the job's `env` and reaches into its container."""
        variables = host_variables(self.gpus)
        return variables if self.is_restricted else {"FLOPGATE_GPUS": variables["FLOPGATE_GPUS"]}

    def search_path(self, folder: Path, job_id: str) -> str:
        """The PATH, led by a `docker` that is written into the folder."""
        path = os.environ.get("PATH", os.defpath)
        if not (docker := shutil.which("docker", path=path)):
            return path
        settings, wrapper = folder / "docker.json", folder / "path" / "docker"
        settings.write_text(json.dumps({"docker": docker, **self.wrapper_settings(job_id)}))
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\nexec {python_command(docker_wrapper.__file__, settings)} "$@"\n'
        )
        wrapper.chmod(0o755)
        return f"{wrapper.parent}{os.pathsep}{path}"

    def wrapper_settings(self, job_id: str) -> docker_wrapper.Settings:
        access, gpus = ContainerGpuAccess(self.gpus), None
        if self.is_restricted:
            access.check()
            # NVIDIA's ids hold in a container too. AMD's GPUs go by number, among those it has.
            by_number = any(gpu.vendor == "amd" for gpu in self.gpus)
            gpus = {
                "flags": access.flags(),
                "host_env": self.variables,
                "env": access.device_lists(sees_all=not by_number),
                "privileged_env": access.device_lists(sees_all=True),
            }
        ids = f"--env=FLOPGATE_GPUS={self.variables['FLOPGATE_GPUS']}"
        return {"label": f"--label={JOB_LABEL}={job_id}", "gpu_ids": ids, "gpus": gpus}
