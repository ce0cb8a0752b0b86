"""The executor that runs one side's steps in the job's container of a pod."""

import asyncio
import os
import re
import shlex
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Self

from bot.asyncutil import cancel
from bot.runner.clusters.kubernetes.layout import PIPES, PodPlan
from bot.runner.clusters.kubernetes.shells import CONTROL, Shell, make_pipe
from bot.runner.errors import JobError, MachineError
from bot.runner.executors.base import (
    JobFolders,
    OutputPipe,
    OutputSink,
    ProcessSpec,
    shell_assignments,
    terminate_then_kill,
)
from bot.runner.executors.docker.container import CONTAINER_FOLDERS
from bot.runner.executors.docker.executor import HAS_A_HOME, TRUST_WORKSPACE
from bot.runner.executors.runtime import ContainerRequest
from bot.runner.gpus.driver import run_tool

_SHARING_SECONDS = 600
# With a handler, unlike with "", the steps get these signals as usual.
_GREET = "trap : HUP INT TERM; echo $$"
# These two start no process, and need no program of the image.
_LIST = (
    'for p in /proc/[0-9]*; do read -r line <$p/stat && printf "%s\\n" "$line"; done 2>/dev/null'
)
_NAME = 'for p in {}; do line=; read -r line </proc/$p/cmdline; printf "%.200s\\n" "$line"; done'
# Each user opens up its own files. Busybox's `chmod -R` would not enter another's folder.
_SHARE = """{{ find {folders} -user "$(id -u)" ! -type l -exec chmod a+rwX,a-t {{}} + ||
chmod -R a+rwX,a-t {folders}; }} 2>/dev/null"""
_STAT = re.compile(r"^(\d+) \(.*\) (\S) (\d+) (?:\S+ ){14}(\d+) ", re.MULTILINE)
_UNDER_TEMPLATE = {"shm_size", "ipc_mode", "ulimits"}

Parents = dict[int, int]
"""Of each process that is alive."""


@dataclass
class JobContainer:
    """The one container of all sides, which the kubelet has started."""

    plan: PodPlan
    control: Shell
    shells: list[Shell]
    shell_ids: list[int] = field(default_factory=list)
    own_ids: set[int] = field(default_factory=set)

    @classmethod
    async def connect(cls, plan: PodPlan) -> Self:
        """Waits without limit. Only the provisioner can see why a container does not start."""
        PIPES.mkdir(exist_ok=True)
        shells = [await Shell.open(PIPES, str(side)) for side in range(plan.sides)]
        self = cls(plan, await Shell.open(PIPES, CONTROL), shells)
        self.shell_ids = [int((await each.start(_GREET))[1]) for each in (*shells, self.control)]
        self.own_ids = set(await self.processes())
        return self

    @property
    def shared_folders(self) -> list[Path]:
        return list(self.plan.volumes)

    def mounted(self, side: int) -> JobFolders:
        if side >= self.plan.sides:
            raise MachineError("The pod was made for fewer baselines than the job has.")
        return self.plan.folders(side)

    def folders(self, actual: JobFolders) -> JobFolders:
        return actual

    def executor(self, request: ContainerRequest) -> "PodExecutor":
        if (image := request.container.image) != self.plan.image:
            raise JobError(f"The job's image is {image}, but its pod has {self.plan.image}.")
        options, settings = request.options, request.options.host_config
        if options.user or options.hostname or options.ports or settings.keys() - _UNDER_TEMPLATE:
            raise JobError(
                "On Kubernetes only the operator's pod template sets a container's user, volumes, "
                "devices, ports, limits and privileges. Remove them from `container`."
            )
        if settings or options.pull or request.container.credentials:
            request.job_log.info(
                "The pod template decides on shared memory, ulimits, pulling and credentials."
            )
        side = next(n for n in range(self.plan.sides) if self.plan.folders(n) == request.folders)
        return PodExecutor(self, side, options.env, request.host.grace_seconds)

    async def is_alive(self) -> bool:
        try:
            await self.control.ask(":")
        except MachineError:
            return False
        return not self.has_ended

    @property
    def has_ended(self) -> bool:
        return any(each.has_ended for each in (self.control, *self.shells))

    async def processes(self) -> Parents:
        """Without the container's own. One whose first thread has ended may have others."""
        return {
            int(pid): int(parent)
            for pid, state, parent, threads in _STAT.findall(await self.control.ask(_LIST))
            if (state != "Z" or threads != "1") and int(pid) not in self.own_ids
        }

    async def end(self, choose: Callable[[Parents], Iterable[int]], grace_seconds: float) -> None:
        async def send(number: int) -> bool:
            if ids := _words(choose(await self.processes())):
                await self.control.ask(f"kill -{number:d} {ids} 2>/dev/null")
            return bool(ids)

        await terminate_then_kill(send, grace_seconds)


@dataclass
class PodExecutor:
    """What runs in the background counts as this side's, since the others' has been stopped."""

    container: JobContainer
    side: int
    env: dict[str, str]
    grace_seconds: float
    search_path: str = ""
    _pipes: list[OutputPipe] = field(default_factory=list)

    async def start(self) -> None:
        self.search_path = self.env.get("PATH") or await self._shell.ask('printf %s "$PATH"')
        (home := self._folders.steps / "home").mkdir(mode=0o700)
        if await self._fails(f"[ -w {home} ]"):  # It is neither root nor the runner's user.
            await run_tool(["/bin/sh", "-c", self._sharing], _SHARING_SECONDS)
        self.env = TRUST_WORKSPACE | self.env
        # Each side of a benchmark gets a home in any case, which is made after the image's.
        if not self.container.plan.is_benchmark and await self._fails(HAS_A_HOME):
            self.env = {"HOME": str(home), "USER": "flopgate"} | self.env

    async def run(self, spec: ProcessSpec, output: OutputSink) -> int:
        await self._link_workspace()
        earlier = await self.container.processes()
        reader = make_pipe(path := PIPES / uuid.uuid4().hex)
        pipe = OutputPipe(reader, os.open(path, os.O_WRONLY), output)
        self._pipes.append(pipe)
        step = self._shell.start(f"(exec >{path} 2>&1 </dev/null; {self._script(spec)})")
        try:
            return (await asyncio.shield(step))[0]
        except asyncio.CancelledError:
            with suppress(MachineError):  # `stop` tries again.
                await self._end_step(step, earlier)
            raise
        finally:
            pipe.end_step()
            await cancel(step)

    async def background(self) -> list[str]:
        script = _NAME.format(_words(await self.container.processes()))
        return list(filter(None, (await self.container.control.ask(script)).splitlines()))

    async def stop_background(self) -> None:
        await self.container.end(dict.keys, self.grace_seconds)

    async def share_files(self) -> None:
        await self._shell.ask(self._sharing, _SHARING_SECONDS)

    async def stop(self) -> None:
        try:
            await self.stop_background()
            await self.share_files()
        except MachineError:
            if not self.container.has_ended:  # If it has, the runner exits without a result.
                raise
        for pipe in self._pipes:
            pipe.close()

    @property
    def _shell(self) -> Shell:
        return self.container.shells[self.side]

    @property
    def _folders(self) -> JobFolders:
        return self.container.plan.folders(self.side)

    @property
    def _sharing(self) -> str:
        return _SHARE.format(folders=_words(astuple(self._folders)))

    async def _fails(self, test: str) -> bool:
        return not await self._shell.ask(f"{test} && echo yes")

    def _script(self, spec: ProcessSpec) -> str:
        """`export` is part of the shell, so no secret is on a command line."""
        assignments = shell_assignments(self.env | spec.env)
        exports = "".join(f"command export {each}; " for each in assignments)
        return f"cd {shlex.quote(str(spec.cwd))} || exit 127; {exports}exec {shlex.join(spec.argv)}"

    async def _link_workspace(self) -> None:
        """An artifact may hold its build's path. A link cannot serve two sides at once."""
        if self.container.plan.is_benchmark and not self.container.plan.interleaves:
            link = CONTAINER_FOLDERS.workspace
            if await self._fails(f"rm -rf {link} && ln -s {self._folders.workspace} {link}"):
                raise MachineError(f"{link} cannot be made to lead to this side's checkout.")

    async def _end_step(self, step: asyncio.Task[tuple[int, str]], earlier: Parents) -> None:
        """Its processes are the new ones under its shell, and the new ones that lost a parent."""
        roots = {1, self.container.shell_ids[self.side]}

        def of_step(parents: Parents) -> set[int]:
            found, new = set(roots), parents.keys() - earlier.keys()
            while children := {each for each in new - found if parents[each] in found}:
                found |= children
            return found - roots

        while not step.done():  # The shell may not have started it yet.
            await self.container.end(of_step, self.grace_seconds)
            await asyncio.wait([step], timeout=0.05)


def _words(values: Iterable[object]) -> str:
    return " ".join(map(str, values))
