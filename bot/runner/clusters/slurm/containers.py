"""A job's container through Apptainer or Pyxis, without root."""

import re
import shutil
import subprocess
import uuid
from functools import cached_property
from pathlib import Path

from bot.asyncutil import in_thread
from bot.runner import files
from bot.runner.errors import JobError, MachineError
from bot.runner.executors.wrapped import WrappedExecutor, last_line
from bot.runner.gpus.isolation import ContainerGpuAccess

# What a registry says. A folder of the node can be "denied" or "not found" too.
_BAD_IMAGE = re.compile(r"(?i:(manifest|name).unknown)|DENIED|UNAUTHORIZED|code:? 40[134]\b")
# A site may mount its shared folders into every container, the other jobs' workspaces among them.
_SITE_MOUNTS = [
    f"{a}_{b}" for a in ("APPTAINER", "SINGULARITY") for b in ("BIND", "BINDPATH", "MOUNT")
]


class ApptainerExecutor(WrappedExecutor):
    """The image is unpacked into a folder, since an overlay does not work on NFS or Lustre."""

    library_folder = "/.singularity.d/libs"

    @property
    def _root(self) -> Path:
        return self.request.folders.workspace.with_name("image")

    async def create(self) -> None:
        container = self.request.container
        given = container.credentials.model_dump() if container.credentials else {}
        env = {f"APPTAINER_DOCKER_{name.upper()}": value for name, value in given.items()}
        await in_thread(files.remove, self._root)
        build = ["apptainer", "--quiet", "build", "--sandbox", "--fix-perms", str(self._root)]
        _check_pull(*await self.on_host([*build, f"docker://{container.image}"], env))
        # Apptainer makes no mount point in a folder that can be written.
        for source, target, _ in [*self.mounts, *self._host_files]:
            point = self._root / target.lstrip("/")
            if not files.is_inside(self._root, point):
                raise JobError(f"Nothing can be mounted at {target}, which is a link in the image.")
            point.parent.mkdir(parents=True, exist_ok=True)
            if not point.exists():
                (point.touch if Path(source).is_file() else point.mkdir)()

    def entering(self) -> list[str]:
        """In a user namespace of its own, a step cannot read the runner's memory."""
        vendors = {gpu.vendor for gpu in self.request.gpus}
        return [
            *("env", *(f"--unset={name}" for name in _SITE_MOUNTS)),
            *("apptainer", "--silent", "exec", "--userns", "--writable", "--cleanenv", "--no-eval"),
            *("--no-privs", "--no-mount=home,cwd,tmp,hostfs,bind-paths", "--pwd=/"),
            *(f"--bind={':'.join(mount)}" for mount in [*self.mounts, *self._host_files]),
            *(
                flag
                for name, flag in {"nvidia": "--nv", "amd": "--rocm"}.items()
                if name in vendors
            ),
            str(self._root),
        ]

    @cached_property
    def _host_files(self) -> list[tuple[str, str, str]]:
        tool = ContainerGpuAccess(self.request.gpus).nvidia_ids and shutil.which("nvidia-smi")
        hosts = ("/etc/hosts", "/etc/hosts", "ro")
        return [hosts, (tool, "/usr/bin/nvidia-smi", "ro")] if tool else [hosts]


class PyxisExecutor(WrappedExecutor):
    """Each step is one of Slurm's, so what it leaves in the background ends with it."""

    @cached_property
    def _name(self) -> str:
        return f"flopgate-{uuid.uuid4().hex}"

    async def create(self) -> None:
        container = self.request.container
        if container.credentials:
            raise JobError("Pyxis takes no `credentials`. The operator gives Enroot its own.")
        image = f"--container-image={enroot_name(container.image)}"
        _check_pull(*await self.on_host([*self.entering(), image, "/bin/sh", "-c", "true"]))

    def entering(self) -> list[str]:
        """Pyxis would pass all of the provisioner's variables into the container."""
        gpus = ContainerGpuAccess(self.request.gpus).env
        gpus["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
        return [
            *("env", "--unset=SLURM_JWT", *(f"{name}={value}" for name, value in gpus.items())),
            *("srun", "--overlap", "--nodes=1", "--ntasks=1", "--relative=0", "--unbuffered"),
            *(
                f"--container-name={self._name}",
                "--container-writable",
                "--no-container-mount-home",
            ),
            f"--export=PATH,HOME,{','.join(gpus)}",
            f"--container-env={','.join(gpus)}",
            f"--container-mounts={','.join(map(':'.join, self.mounts))}",
        ]

    async def stop(self) -> None:
        """Pyxis puts the job's id into the name, or not, as the site has set it up."""
        await self.stop_background()
        names = 'enroot list | grep -F -e "$1" | xargs -r enroot remove --force'
        await self.on_host(["/bin/sh", "-c", names, "sh", self._name])
        await super().stop()


RUNTIMES: dict[str, type[WrappedExecutor]] = {
    "apptainer": ApptainerExecutor,
    "pyxis": PyxisExecutor,
}


def installed_runtime() -> str | None:
    """By what the login node has."""
    if shutil.which("apptainer"):
        return "apptainer"
    return "pyxis" if "--container-image" in subprocess.getoutput("srun --help") else None


def enroot_name(image: str) -> str:
    """Enroot has a `#` after the registry."""
    first, slash, rest = image.partition("/")
    is_registry = slash and (re.search("[.:]", first) or first == "localhost")
    return f"{first}#{rest}" if is_registry else image


def _check_pull(code: int, said: str) -> None:
    if code:
        kind = JobError if _BAD_IMAGE.search(said) else MachineError
        raise kind(f"Cannot pull the image: {last_line(said)}")
