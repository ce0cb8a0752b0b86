"""The executor of a container that each step enters through a command of the host."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

from bot.runner import files
from bot.runner.errors import JobError, MachineError
from bot.runner.executors.base import JobFolders, OutputSink, ProcessSpec, shell_assignments
from bot.runner.executors.docker.container import CONTAINER_FOLDERS
from bot.runner.executors.runtime import ContainerRequest

_RUN_STEP = 'file=$1; cd "$2" || exit 127; shift 2; . "$file"; exec "$@"'
_NO_SHELL = re.compile(r"/bin/sh.*(no such file|not found)|exec format|architecture", re.IGNORECASE)
_KEPT_BYTES = 2**12


class WrappedExecutor(ABC):
    """The class is a `ContainerRuntime`. Its steps are host processes, and end as those do.

    A job's variables go into a file. The wrapping command would obey some of them, outside the
    container, and anybody on the node can read a command line.
    """

    search_path = ""
    library_folder = ""
    """Where the GPU driver's libraries are, if only LD_LIBRARY_PATH leads there."""

    def __init__(self, request: ContainerRequest) -> None:
        self.request, self._host = request, request.host
        self.mounts = _mounts(request)
        """Each as source, target, and `ro` or `rw`."""
        options = request.options
        unused = [*(options.host_config.keys() - {"binds"}), *(["user"] if options.user else [])]
        if unused or options.ports:
            request.job_log.info("Of the container's options, only -e and -v count in Slurm.")
        options.host_config["network_mode"] = "host"  # A benchmark's sides share the ports.

    @staticmethod
    def folders(actual: JobFolders) -> JobFolders:
        return CONTAINER_FOLDERS

    @classmethod
    def executor(cls, request: ContainerRequest) -> "WrappedExecutor":
        return cls(request)

    @abstractmethod
    async def create(self) -> None:
        """Pulls the image. What a step changes in it, the next one sees."""

    @abstractmethod
    def entering(self) -> list[str]:
        """The command that runs its further arguments inside."""

    async def start(self) -> None:
        with self.request.job_log.step(f"Prepare the image {self.request.container.image}"):
            await self.create()
        (self.request.folders.steps / "home").mkdir()
        code, said = await self.on_host([*self.entering(), "/bin/sh", "-c", 'echo "PATH=$PATH"'])
        if code or not (found := re.search(r"(?m)^PATH=(.*)", said)):
            kind = JobError if _NO_SHELL.search(said) else MachineError
            raise kind(f"The container cannot start: {last_line(said)}")
        self.search_path = found[1]

    async def run(self, spec: ProcessSpec, output: OutputSink) -> int:
        home = {"HOME": str(CONTAINER_FOLDERS.steps / "home")}
        env = {**home, **self.request.options.env, **spec.env, **self._host.env}
        if self.library_folder and "LD_LIBRARY_PATH" in env:
            env["LD_LIBRARY_PATH"] += f":{self.library_folder}"
        name = f"variables-{uuid.uuid4().hex}"
        exports = "".join(f"export {each}\n" for each in shell_assignments(env))
        files.create_shared(self.request.folders.steps / name, exports)
        inside = ["/bin/sh", "-c", _RUN_STEP, "sh", str(CONTAINER_FOLDERS.steps / name)]
        argv = [*self.entering(), *inside, str(spec.cwd), *spec.argv]
        return await self._host.run(ProcessSpec(argv, Path("/"), {}), output)

    async def background(self) -> list[str]:
        return await self._host.background()

    async def stop_background(self) -> None:
        await self._host.stop_background()

    async def share_files(self) -> None:  # noqa: B027
        """The steps run as the runner's user."""

    async def stop(self) -> None:
        await self._host.stop()

    async def on_host(self, argv: list[str], env: Mapping[str, str] = {}) -> tuple[int, str]:
        """The exit code, and the end of the output."""
        said = bytearray()

        def hear(data: bytes) -> None:
            said[:] = (said + data)[-_KEPT_BYTES:]

        code = await self._host.run(ProcessSpec(argv, Path("/"), dict(env)), hear)
        return code, said.decode(errors="replace")


def last_line(said: str) -> str:
    return " ".join(said.strip().rpartition("\n")[2].split())[:500]


def _mounts(request: ContainerRequest) -> list[Sequence[str]]:
    folders = zip(astuple(request.folders), astuple(CONTAINER_FOLDERS), strict=True)
    own = [(str(actual), str(seen), "rw") for actual, seen in folders]
    volumes = [bind.split(":") for bind in request.options.host_config.get("binds", [])]
    for source, target, _ in volumes:
        # It is mounted anew for each step, and by then could be a link to any other folder.
        if any(map(Path(source).is_relative_to, astuple(request.folders))):
            raise JobError(f"In Slurm, the volume at {target} cannot be of the job's own folders.")
        if not source.startswith("/"):
            raise JobError(f"The volume {source} is one of Docker's. In Slurm, name a folder.")
        if not re.fullmatch(r"[\w./@+=-]+", source + target):  # A comma would add a mount.
            raise JobError("In Slurm, a volume's paths may hold only letters, digits and ./@+=-_.")
    return [*own, *volumes]
