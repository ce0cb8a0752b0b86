"""The Docker executor: all steps of a job in one container."""

import asyncio
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import docker
from docker.types import DeviceRequest

from bot.asyncutil import cancel, uninterrupted
from bot.protocol import Gpu
from bot.runner.errors import JobError, MachineError
from bot.runner.executors.base import OutputPipe, OutputSink, ProcessSpec, terminate_then_kill
from bot.runner.executors.docker.client import DockerClient, DockerError
from bot.runner.executors.docker.container import CONTAINER_FOLDERS, IDLE_COMMAND, DockerContainer
from bot.runner.executors.docker.options import ContainerOptions
from bot.runner.gpus.isolation import ContainerGpuAccess
from bot.runner.logs.job_log import JobLog

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The workspace is the runner's user's, whom git in the container does not know.
TRUST_WORKSPACE = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}

# Output goes through a named pipe: Docker closes an exec's own streams when it ends, which would
# kill a background process at its next write.
_RUN_STEP = 'exec >"$1" 2>&1; echo $$ >"$1.pid"; cd "$2" || exit 127; shift 2; exec "$@"'
HAS_A_HOME = '[ "$HOME" != / ] && [ -d "$HOME" ] && [ -w "$HOME" ]'
_ANYTHING = re.compile("")
# At the start Docker answers 400 to any missing or forbidden file, also one of NVIDIA's hook.
_JOBS_MISTAKE = re.compile(r"unable to find|exec: |exec format|not a directory|rlimit|capabilit")
_SIGNAL_STEP = 'read -r pid <"$2.pid" && kill "-$1" "-$pid"'


@dataclass
class DockerExecutor:
    engine: DockerClient
    image: str
    options: ContainerOptions
    gpus: list[Gpu]
    labels: dict[str, str]
    grace_seconds: float
    job_log: JobLog

    def __post_init__(self) -> None:
        self.search_path = _DEFAULT_PATH
        self._access = ContainerGpuAccess(self.gpus)
        self._container = DockerContainer(self.engine)
        self._pipes: list[OutputPipe] = []
        self._inherited: dict[str, str] = {}
        self._defaults: dict[str, str] = {}

    async def start(self) -> None:
        self._access.check()
        if self._access.nvidia_ids and await self.engine.is_podman():
            raise MachineError("Podman would start the container without its GPUs. Use Docker.")
        with _as_job_error(_ANYTHING):
            await uninterrupted(self.engine.call(self._create))
        with _as_job_error(_JOBS_MISTAKE):
            has_shell = await self._container.start()
        if not has_shell:
            raise JobError("The container cannot run /bin/sh, which every image needs.")
        details = await self._container.inspect()
        for inner, bindings in (details["NetworkSettings"]["Ports"] or {}).items():
            for each in bindings or []:
                address = f"{each['HostIp']}:{each['HostPort']}"
                self.job_log.info(f"The port {inner} is published on {address}.")
        settings = details["Config"]
        self._inherited = dict(entry.partition("=")[::2] for entry in settings["Env"])
        self.search_path = self._inherited.get("PATH", _DEFAULT_PATH)
        if (user := settings["User"].partition(":")[0]) not in ("", "0", "root"):
            await self._container.share_files()
            await self._give_a_home(user)

    async def run(self, spec: ProcessSpec, output: OutputSink) -> int:
        name = f"output-{uuid.uuid4().hex}"
        pipe = _named_pipe(self.options.own_folders[CONTAINER_FOLDERS.steps] / name, output)
        self._pipes.append(pipe)
        inside = str(CONTAINER_FOLDERS.steps / name)
        argv = ["/bin/sh", "-c", _RUN_STEP, "sh", inside, str(spec.cwd), *spec.argv]
        step = asyncio.create_task(self._container.execute(argv, environment=self._env(spec)))
        try:
            code, errors = await asyncio.shield(step)
            output(errors)
        except asyncio.CancelledError:
            await terminate_then_kill(partial(self._signal_step, inside, step), self.grace_seconds)
            raise
        finally:
            pipe.end_step()
            await cancel(step)
        return code

    async def background(self) -> list[str]:
        return await self._container.commands()

    async def stop_background(self) -> None:
        await self._container.terminate_all(self.grace_seconds)

    async def share_files(self) -> None:
        if os.geteuid() != 0:
            await self._container.share_files()

    async def stop(self) -> None:
        await self._container.stop(self.grace_seconds)
        for pipe in self._pipes:
            pipe.close()
        await self._container.delete()

    async def _give_a_home(self, user: str) -> None:
        """A user whom the image does not know has `/`, where no compile cache can be written."""
        code, _ = await self._container.execute(["/bin/sh", "-c", HAS_A_HOME])
        if code and "HOME" not in self.options.env:
            home = self.options.own_folders[CONTAINER_FOLDERS.steps] / "home"
            home.mkdir()
            home.chmod(0o777)
            self._defaults["HOME"] = str(CONTAINER_FOLDERS.steps / "home")
            self._defaults["USER"] = self.options.env.get("USER", user)

    def _env(self, spec: ProcessSpec) -> dict[str, str]:
        """A list of devices that is meant for the whole machine would hide the job's own GPUs."""
        settings = self.options.host_config
        added = settings.get("devices", [])
        sees_all = settings.get("privileged") or any(re.match(r"/dev/dri/?(:|$)", d) for d in added)
        lists = self._access.device_lists(bool(sees_all)) if self._access.gpus else {}
        set_already = lists.keys() & {*self._inherited, *spec.env}
        return {**self._defaults, **spec.env, **{name: lists[name] for name in set_already}}

    async def _signal_step(self, pipe: str, step: asyncio.Task[Any], number: int) -> bool:
        reached = await self._container.script(_SIGNAL_STEP, f"{number:d}", pipe)
        return reached or not step.done()

    def _create(self, api: docker.APIClient) -> None:
        settings = dict(self.options.host_config)
        own = [f"{actual}:{seen}:rw" for seen, actual in self.options.own_folders.items()]
        settings["binds"] = own + settings.get("binds", [])
        settings["devices"] = self._access.devices + settings.get("devices", [])
        settings["group_add"] = self._access.groups + settings.get("group_add", [])
        if ids := self._access.nvidia_ids:
            request = DeviceRequest(driver="nvidia", device_ids=ids, capabilities=[["gpu"]])
            settings["device_requests"] = [request]
        ports = self.options.ports if settings.get("network_mode") != "host" else []
        for port in ports:
            bindings = settings.setdefault("port_bindings", {}).setdefault(port.inner, [])
            bindings.append((port.address, port.outer))
        api.create_container(
            self.image,
            name=self._container.name,
            entrypoint=IDLE_COMMAND,
            stdin_open=True,
            detach=True,
            user=self.options.user,
            hostname=self.options.hostname,
            ports={port.inner: {} for port in ports} or None,
            environment={**TRUST_WORKSPACE, **self.options.env, **self._access.env},
            labels=self.labels,
            host_config=api.create_host_config(init=True, **settings),
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
        )


@contextmanager
def _as_job_error(causes: re.Pattern[str]) -> Iterator[None]:
    try:
        yield
    except DockerError as error:
        message = error.message.lower()
        is_refusal = error.status == 400 or "unable to find" in message
        if is_refusal and causes.search(message) and not re.search(r"nvidia-c|\bhook #", message):
            raise JobError(f"The container cannot start: {error.message}.") from error
        raise


def _named_pipe(path: Path, output: OutputSink) -> OutputPipe:
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    os.fchmod(reader, 0o666)
    return OutputPipe(reader, os.open(f"/proc/self/fd/{reader}", os.O_WRONLY), output)
