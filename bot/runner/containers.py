"""Runs steps in a Docker container."""

import asyncio
import contextlib
import os
import signal
import uuid
from collections.abc import Iterator
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

import docker
from docker.types import DeviceRequest

from bot.protocol import Gpu
from bot.runner.container_options import ContainerOptions
from bot.runner.engine import Engine, EngineError
from bot.runner.errors import JobError, MachineError
from bot.runner.executor import Folders, Launch, OutputPipe, Sink, repeat_until_gone, stop_gently
from bot.runner.gpus import is_real
from bot.runner.waiting import cancel, uninterrupted

RUNNER_LABEL = "flopgate.runner"
WORK_DIR_LABEL = "flopgate.work-dir"
FOLDERS = Folders(
    workspace=Path("/flopgate/workspace"),
    temp=Path("/flopgate/temp"),
    steps=Path("/flopgate/steps"),
    tool_cache=Path("/flopgate/tool-cache"),
)
"""Where a job's folders are in its container: the same on every machine and for every side."""

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The workspace is the runner's user's, whom git in the container does not know.
_TRUST_WORKSPACE = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}

# Shell scripts for inside the container. An image needs /bin/sh and chmod, and nothing else.
_STAY_ALIVE = 'trap "" TERM INT; read -r never'
# Output goes through a named pipe: Docker closes an exec's own streams when it ends, which would
# kill a background process at its next write.
_RUN_STEP = 'exec >"$1" 2>&1; echo $$ >"$1.pid"; cd "$2" || exit 127; shift 2; exec "$@"'
_SIGNAL_STEP = 'read -r pid <"$2.pid" && kill "-$1" "-$pid"'
# Three processes are not the job's: the init, the one that stays alive, and this script.
_SIGNAL_ALL = 'number=$1; set -- /proc/[0-9]*; [ $# -gt 3 ] && kill "-$number" -1'
_SHARE_FILES = "chmod -R a+rwX,a-t " + " ".join(map(str, astuple(FOLDERS)))


class DockerExecutor:
    def __init__(
        self,
        engine: Engine,
        image: str,
        options: ContainerOptions,
        gpus: list[Gpu],
        labels: dict[str, str],
    ) -> None:
        self.search_path = _DEFAULT_PATH
        self._engine = engine
        self._image = image
        self._options = options
        self._gpu_ids = [gpu.id for gpu in gpus if is_real(gpu)]
        self._labels = labels
        self._grace_seconds = options.config.grace_seconds
        self._name = f"flopgate-{uuid.uuid4().hex}"
        self._pipes: list[OutputPipe] = []

    async def start(self) -> None:
        try:
            await uninterrupted(self._engine.call(self._create))
            await uninterrupted(self._engine.call(lambda api: api.start(self._name)))
        except EngineError as error:
            if error.status == 400 or "unable to find" in error.message.lower():
                raise JobError(f"The container cannot start: {error.message}.") from error
            raise
        try:
            has_shell = await _script(self._engine, self._name, "true")
        except EngineError as error:
            if error.status != 409:
                raise
            has_shell = False
        if not has_shell:
            raise JobError("The container cannot run /bin/sh, which every image needs.")
        details = await self._engine.call(lambda api: api.inspect_container(self._name))
        env = dict(entry.partition("=")[::2] for entry in details["Config"]["Env"])
        self.search_path = env.get("PATH", _DEFAULT_PATH)
        if details["Config"]["User"].partition(":")[0] not in ("", "0", "root"):
            await _script(self._engine, self._name, _SHARE_FILES)

    async def run(self, launch: Launch, output: Sink) -> int:
        name = f"output-{uuid.uuid4().hex}"
        pipe = _named_pipe(self._options.own_folders[FOLDERS.steps] / name, output)
        self._pipes.append(pipe)
        inside = str(FOLDERS.steps / name)
        argv = ["/bin/sh", "-c", _RUN_STEP, "sh", inside, str(launch.cwd), *launch.argv]
        step = asyncio.create_task(_exec(self._engine, self._name, argv, environment=launch.env))
        try:
            code, complaint = await asyncio.shield(step)
            output(complaint)
        except asyncio.CancelledError:
            await stop_gently(partial(self._signal_step, inside, step), self._grace_seconds)
            raise
        finally:
            pipe.end_step()
            await cancel(step)
        return code

    async def share_files(self) -> None:
        if os.geteuid() != 0:
            await _script(self._engine, self._name, _SHARE_FILES)

    async def stop(self) -> None:
        await _stop(self._engine, self._name, self._grace_seconds)
        for pipe in self._pipes:
            pipe.close()

    async def destroy(self) -> None:
        await _delete(self._engine, self._name)

    async def _signal_step(self, pipe: str, step: asyncio.Task[Any], number: int) -> bool:
        reached = await _script(self._engine, self._name, _SIGNAL_STEP, str(int(number)), pipe)
        return reached or not step.done()

    def _create(self, api: docker.APIClient) -> None:
        settings = dict(self._options.host_config)
        own = [f"{actual}:{seen}:rw" for seen, actual in self._options.own_folders.items()]
        settings["binds"] = own + settings.get("binds", [])
        if self._gpu_ids:
            settings["device_requests"] = [
                DeviceRequest(driver="nvidia", device_ids=self._gpu_ids, capabilities=[["gpu"]])
            ]
        # CUDA images ask for all GPUs, and get them where NVIDIA's runtime is the default.
        visible = {"NVIDIA_VISIBLE_DEVICES": ",".join(self._gpu_ids) or "void"}
        api.create_container(
            self._image,
            name=self._name,
            entrypoint=["/bin/sh", "-c", _STAY_ALIVE],
            stdin_open=True,
            detach=True,
            user=self._options.user,
            environment={**_TRUST_WORKSPACE, **self._options.env, **visible},
            labels=self._labels,
            host_config=api.create_host_config(init=True, **settings),
            use_config_proxy=False,
        )


async def of_runner(engine: Engine, name: str) -> list[tuple[str, Path]]:
    """The containers of runners with this name, each with its runner's work folder."""
    filters = {"label": f"{RUNNER_LABEL}={name}"}
    found = await engine.call(lambda api: api.containers(all=True, filters=filters))
    return [(each["Id"], Path(each["Labels"].get(WORK_DIR_LABEL, "/"))) for each in found]


async def remove(engine: Engine, container: str, grace_seconds: float) -> None:
    await _stop(engine, container, grace_seconds)
    await _delete(engine, container)


async def _stop(engine: Engine, container: str, grace_seconds: float) -> None:
    send = partial(_signal_all, engine, container)
    with contextlib.suppress(MachineError):  # Whatever is wrong inside, the kill below ends it.
        if await send(signal.SIGTERM):
            await repeat_until_gone(send, 0, grace_seconds)
    await _kill(engine, container)
    if os.geteuid() != 0:
        # Only root can hand over root's files, and only now is nobody left to write more.
        with contextlib.suppress(MachineError):
            await engine.call(lambda api: api.start(container))
            await _script(engine, container, _SHARE_FILES)
        await _kill(engine, container)


async def _signal_all(engine: Engine, container: str, number: int) -> bool:
    return await _script(engine, container, _SIGNAL_ALL, str(int(number)))


async def _kill(engine: Engine, container: str) -> None:
    with _unless_gone():
        await engine.call(lambda api: api.kill(container))
        await engine.call(lambda api: api.wait(container, timeout=60))


async def _delete(engine: Engine, container: str) -> None:
    with _unless_gone():
        await engine.call(lambda api: api.remove_container(container, force=True, v=True))


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        if error.status != 404 and "is not running" not in error.message:
            raise


async def _script(engine: Engine, container: str, script: str, *arguments: str) -> bool:
    argv = ["/bin/sh", "-c", script, "sh", *arguments]
    code, _ = await _exec(engine, container, argv, user="0")
    return code == 0


async def _exec(
    engine: Engine, container: str, argv: list[str], **options: Any
) -> tuple[int, bytes]:
    """Returns the exit code, and whatever was printed outside the step's own pipe."""

    def run(api: docker.APIClient) -> tuple[dict[str, Any], bytes]:
        handle = api.exec_create(container, argv, **options)["Id"]
        printed = b""
        with contextlib.closing(api.exec_start(handle, stream=True)) as stream:
            for chunk in stream:
                printed = (printed + chunk)[-4096:]
        return api.exec_inspect(handle), printed

    state, printed = await engine.call(run)
    # A stream that was cut looks just like one that ended.
    if state["Running"] or state["ExitCode"] is None:
        raise MachineError("Docker lost track of a step.")
    return state["ExitCode"], printed


def _named_pipe(path: Path, output: Sink) -> OutputPipe:
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    os.fchmod(reader, 0o666)
    return OutputPipe(reader, os.open(f"/proc/self/fd/{reader}", os.O_WRONLY), output)
