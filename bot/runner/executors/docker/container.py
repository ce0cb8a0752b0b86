"""One container: running things in it, stopping it, and removing it with its files."""

import contextlib
import os
import signal
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import docker

from bot.asyncutil import uninterrupted, within
from bot.pipeline.container import JOB_FOLDER
from bot.runner.errors import MachineError
from bot.runner.executors.base import JobFolders, answer_within, signal_until_gone
from bot.runner.executors.docker.client import DockerClient, DockerError

RUNNER_LABEL = "flopgate.runner"
WORK_DIR_LABEL = "flopgate.work-dir"
HOME = Path(JOB_FOLDER)
CONTAINER_FOLDERS = JobFolders(
    HOME / "workspace", HOME / "temp", HOME / "steps", HOME / "tool-cache"
)
"""Where a job's folders are in its container: the same on every machine and for every side."""

IDLE_COMMAND = ["/bin/sh", "-c", 'trap "" TERM INT; echo alive; read -r never']
_OWN_PROCESSES = 2
# Three processes are not the job's: the init, the one that stays alive, and this script.
_SIGNAL_ALL = 'number=$1; set -- /proc/[0-9]*; [ $# -gt 3 ] && kill "-$number" -1'
# Unlike `_SIGNAL_ALL` it tells which they are. The one that stays alive is among them.
_LIST_ALL = (
    "cd /proc; for n in [0-9]*; do [ $n = 1 -o $n = $$ ] || "
    '{ c=; read -r c <$n/cmdline; printf "%.200s\\n" "$c"; } 2>/dev/null; done'
)
_SHARE_FILES = f"chmod -R a+rwX,a-t {HOME}/*"
_COUNTING_SECONDS = 0.05  # Docker 20.10 pauses for a second after each count.
_SCRIPT_SECONDS = 30
_SHARING_SECONDS = 600


@dataclass(frozen=True)
class DockerContainer:
    engine: DockerClient
    name: str = field(default_factory=lambda: f"flopgate-{uuid.uuid4().hex}")

    async def inspect(self) -> dict[str, Any]:
        return dict(await self.engine.call(lambda api: api.inspect_container(self.name)))

    async def start(self) -> bool:
        """Whether its shell came up. Without one it ends at once, having printed nothing."""
        call = self.engine.call
        output = await call(lambda api: api.attach(self.name, stream=True, stderr=False))
        with contextlib.closing(output):
            await uninterrupted(call(lambda api: api.start(self.name)))
            alive = await answer_within(call(lambda _: any(output)), _SCRIPT_SECONDS)
        # A stream that was cut looks just like one that ended.
        if not alive and (await self.inspect())["State"]["Running"]:
            raise MachineError("Docker lost track of the job's container.")
        return alive

    async def execute(self, argv: list[str], **options: Any) -> tuple[int, bytes]:
        """Returns the exit code, and the end of the output."""

        def run(api: docker.APIClient) -> tuple[dict[str, Any], bytes]:
            handle = api.exec_create(self.name, argv, **options)["Id"]
            printed = b""
            with contextlib.closing(api.exec_start(handle, stream=True)) as stream:
                for chunk in stream:
                    printed = (printed + chunk)[-4096:]
            return api.exec_inspect(handle), printed

        state, printed = await self.engine.call(run)
        # A stream that was cut looks just like one that ended.
        if state["Running"] or state["ExitCode"] is None:
            raise MachineError("Docker lost track of a step.")
        return state["ExitCode"], printed

    async def script(self, script: str, *arguments: str, seconds: float = _SCRIPT_SECONDS) -> bool:
        """Runs as root."""
        argv = ["/bin/sh", "-c", script, "sh", *arguments]
        code, _ = await answer_within(self.execute(argv, user="0"), seconds)
        return code == 0

    async def share_files(self) -> None:
        """Lets every user write the job's folders. On the host, their parent keeps people out."""
        await self.script(_SHARE_FILES, seconds=_SHARING_SECONDS)

    async def commands(self) -> list[str]:
        """The beginnings of the command lines of the job's processes."""
        listing = self.execute(["/bin/sh", "-c", _LIST_ALL], user="0")
        _, printed = await answer_within(listing, _SCRIPT_SECONDS)
        lines = printed.decode(errors="replace").splitlines()
        return [line for line in lines if line and "echo alive; read" not in line]

    async def terminate_all(self, grace_seconds: float) -> None:
        if not await self._is_idle() and await self._signal_all(signal.SIGTERM):
            await signal_until_gone(self._signal_all, 0, grace_seconds)

    async def stop(self, grace_seconds: float) -> None:
        with contextlib.suppress(MachineError):  # Whatever is wrong inside, the kill ends it.
            await self.terminate_all(grace_seconds)
        with _unless_gone():
            await self.engine.call(lambda api: api.kill(self.name))
            await self.engine.call(lambda api: api.wait(self.name, timeout=_SCRIPT_SECONDS))
        if os.geteuid() != 0:
            with contextlib.suppress(MachineError):  # Files that stay are reported later.
                await self._share_files_after_stop()

    async def delete(self) -> None:
        with _unless_gone():
            await self.engine.call(lambda api: api.remove_container(self.name, force=True, v=True))

    async def _is_idle(self) -> bool:
        """Far quicker than asking inside. Where the engine does not count, it may be busy."""
        counting = self.engine.call(lambda api: api.stats(self.name, stream=False, one_shot=True))
        try:
            stats: Any = await within(counting, _COUNTING_SECONDS)
        except (DockerError, TimeoutError):
            return False
        return bool(stats.get("pids_stats", {}).get("current") == _OWN_PROCESSES)

    async def _signal_all(self, number: int) -> bool:
        return await self.script(_SIGNAL_ALL, f"{number:d}")

    async def _share_files_after_stop(self) -> None:
        """Only root can open up root's files, and only now is nobody left to write more.

        It takes a fresh container: restarting the job's would mount its volumes again, from paths
        that the job may have turned into links.
        """
        details = await self.inspect()
        mounts = {Path(each["Destination"]): Path(each["Source"]) for each in details["Mounts"]}
        folders = [mounts[each] for each in astuple(CONTAINER_FOLDERS) if each in mounts]
        labels = details["Config"]["Labels"]
        await make_writable_as_root(self.engine, details["Image"], folders, labels)


async def make_writable_as_root(
    engine: DockerClient, image: str, folders: Sequence[Path], labels: dict[str, str]
) -> None:
    """Lets every user write what is in these folders, by way of a container that runs as root."""
    binds = [f"{folder}:{HOME}/{n}" for n, folder in enumerate(folders) if folder.exists()]
    helper = DockerContainer(engine)

    def start(api: docker.APIClient) -> None:
        api.create_container(
            image,
            name=helper.name,
            user="0",
            entrypoint=["/bin/sh", "-c", _SHARE_FILES],
            labels=labels,
            host_config=api.create_host_config(binds=binds, network_mode="none"),
            use_config_proxy=False,
        )
        api.start(helper.name)

    try:
        await uninterrupted(engine.call(start))
        await engine.call(lambda api: api.wait(helper.name, timeout=_SHARING_SECONDS))
    finally:
        await uninterrupted(helper.delete())


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except DockerError as error:
        if error.status != 404 and "is not running" not in error.message:
            raise
