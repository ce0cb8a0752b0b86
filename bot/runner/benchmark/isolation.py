"""Keeps the sides of a benchmark from measuring each other's files, servers or images."""

import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bot.asyncutil import in_thread
from bot.runner import files
from bot.runner.benchmark import docker_names, ports
from bot.runner.benchmark.docker_names import DockerName
from bot.runner.benchmark.references import ScriptReferences, find_references, paths_in
from bot.runner.benchmark.shared_files import ExternalWrites, FileDigest, folders_to_watch
from bot.runner.benchmark.side_executors import HostSideExecutor
from bot.runner.benchmark.timing import InterleavingError
from bot.runner.errors import CancelledByServerError, JobError, MachineError
from bot.runner.job.environment import JobEnvironment
from bot.runner.transfers import archives

_BUILD_DAEMON = re.compile(r"^\S*sccache|^bazel\(|GradleDaemon")
"""These start again by themselves, so they are just stopped."""
_NOT_LISTENING = re.compile(r"connection refused|failed to connect|ECONNREFUSED", re.IGNORECASE)


class IsolationError(JobError):
    """The sides cannot be kept apart. That is never excused as a baseline's own failure."""

    def __init__(self, cause: str, log_tail: str = "") -> None:
        super().__init__(f"The benchmark's sides cannot be kept apart. {cause}", log_tail)


@dataclass
class _Side:
    job_env: JobEnvironment
    files: ExternalWrites
    references: ScriptReferences = field(default_factory=lambda: ScriptReferences({}, "", ""))
    docker_names: dict[DockerName, str] = field(default_factory=dict)
    """The ids behind the names of images and containers that its steps gave."""
    was_set_up: bool = False
    was_measured: bool = False
    was_paired: bool = False
    first_paired_ns: int = 0
    """What a pair wrote before it failed counts too."""
    is_stopped: bool = False

    @property
    def label(self) -> str:
        return self.job_env.side.label


class SideIsolation:
    """Gives the machine to one side at a time. Call `begin` before the head's steps.

    Steps that leave a process running, or overwrite what another side's steps wrote, are run
    again before each of their side's measurements.
    """

    def __init__(self, job_envs: list[JobEnvironment], overlay: Path) -> None:
        """The head comes first. `overlay` is an archive of its files for the baselines."""
        self._head = job_envs[0]
        self._machine = self._head.context.machine
        self._on_host = not self._head.context.job.container
        self._engine = self._machine.engine if self._on_host and len(job_envs) > 1 else None
        self._sides: dict[JobEnvironment, _Side] = {}
        for each in job_envs:
            each.is_benchmark_side = True
            writes = ExternalWrites(each.side.name, each.workspace, self._machine.folder)
            writes.paths_differ = each.shared_container is not None
            self._sides[each] = _Side(each, writes)
        self._overlay = overlay
        self._last_set_up = self._head
        self._overwritten: dict[Path, set[FileDigest]] = {}
        self._share_a_name = False
        self._since_ns = 0
        self._docker_names: dict[DockerName, str] = {}
        self._first_ports = ports.PortScan()

    async def begin(self) -> None:
        self._link_workspaces_to(self._head)
        self._first_ports = await in_thread(ports.scan)
        await self._start_watching()

    async def after_head_steps(self) -> None:
        self._restore_workspaces(self._head)
        if len(self._sides) > 1:
            await self._record_set_up(self._sides[self._head])
            await self._stop_leftovers(self._sides[self._head], after_steps=True)

    async def set_up(self, job_env: JobEnvironment) -> None:
        side = self._sides[job_env]
        async with self._activated(side):
            await self._set_up_again(side)
            await self._stop_leftovers(side, after_steps=True)

    @asynccontextmanager
    async def measuring(self, job_env: JobEnvironment) -> AsyncIterator[None]:
        side = self._sides[job_env]
        if len(self._sides) == 1:
            yield
            return
        async with self._activated(side):
            is_replaced = self._overwritten or self._share_a_name
            if is_new := side.is_stopped or (is_replaced and self._last_set_up is not job_env):
                await self._set_up_again(side)
            needs_background = bool(is_new and await self._needed_background(side))
            await self._start_watching()
            yield
            if not side.was_measured:
                side.was_measured = True
                await self._scan_files(side)
            await self._stop_leftovers(side, after_steps=needs_background)

    @asynccontextmanager
    async def measuring_together(
        self, job_envs: list[JobEnvironment]
    ) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Yields a check for when both have started. Raises InterleavingError if they share."""
        sides = [self._sides[each] for each in job_envs]
        if any(side.is_stopped for side in self._sides.values()):
            raise InterleavingError("its steps leave a process running")
        if self._overwritten or self._share_a_name:
            raise InterleavingError(
                "each side's steps replace a file, image or container of the other's"
            )
        await self._start_watching()
        for side in sides:
            side.first_paired_ns = side.first_paired_ns or self._since_ns
        yield partial(in_thread, self._require_no_server, sides)
        for side in sides:
            if not side.was_paired:
                side.was_paired = True
                await self._require_no_shared_code(side)
            await self._stop_leftovers(side, after_steps=False)

    async def after_failed_pair(self) -> None:
        for side in self._sides.values():
            if (executor := side.job_env.side_executor) and side.job_env.is_started:
                executor.saw_port_in_use = False  # The other side had it.
                await self._stop_leftovers(side, after_steps=False)

    def _require_no_server(self, sides: list[_Side]) -> None:
        """The side that lost the port would measure the other's server."""
        named = {port for s in sides if s.job_env.uses_host_ports for port in s.references.numbers}
        taken = (
            named & ports.scan().listening.keys() - self._first_ports.listening.keys()
            if named
            else ()
        )
        if taken:
            raise InterleavingError(f"both would use the port {min(taken)}")

    async def _require_no_shared_code(self, side: _Side) -> None:
        """Nobody can tell which side wrote a shared file while both ran, or which one used it."""
        writes = replace(side.files, written={})
        await self._scan_files(replace(side, files=writes), side.first_paired_ns)
        if path := await in_thread(writes.code):
            side.files.written |= writes.written  # For `check_first_round`.
            raise InterleavingError(f"both would use {path}")

    async def check_first_round(self, baselines: list[JobEnvironment], results: list[str]) -> None:
        """By now each side has installed and compiled whatever it is going to."""
        sides = [self._sides[each] for each in (self._head, *baselines)]
        for one, other in itertools.permutations(sides, 2):
            if path := await in_thread(one.files.never_replaced_by, other.files, results):
                raise IsolationError(
                    f"{path} is from {one.label}, and {other.label} did not "
                    "replace it with its own. Keep it in the checkout or under $RUNNER_TEMP."
                )

    @asynccontextmanager
    async def _activated(self, side: _Side) -> AsyncIterator[None]:
        before = await in_thread(ports.scan) if side.is_stopped else ports.PortScan()
        self._link_workspaces_to(side.job_env)
        try:
            yield
        except (MachineError, CancelledByServerError, IsolationError):
            raise
        except JobError as error:
            executor, numbers = side.job_env.side_executor, side.references.numbers
            serving = (await in_thread(ports.scan)).listening if side.is_stopped else {}
            closing = numbers & before.closing - serving.keys()
            is_taken = (executor and executor.saw_port_in_use) or closing
            if is_taken and side.job_env.uses_host_ports:
                raise IsolationError(
                    f"A port or a container's name that {side.label} needs was still in "
                    f"use. Give each side its own, or set SO_REUSEADDR. {error.reason}",
                    error.log_tail,
                ) from error
            if side.is_stopped and _NOT_LISTENING.search(error.log_tail):
                raise IsolationError(
                    f"The server of {side.label} starts anew for each round, and did "
                    f"not answer. Let the steps wait for it. {error.reason}",
                    error.log_tail,
                ) from error
            raise
        finally:
            self._restore_workspaces(side.job_env)

    async def _set_up_again(self, side: _Side) -> None:
        await side.job_env.stop()
        await self._start_watching()
        self._last_set_up = side.job_env
        try:
            await side.job_env.check_out()
            if side.job_env is not self._head:
                await in_thread(archives.unpack, self._overlay, side.job_env.workspace)
            await side.job_env.run_steps()
        except (MachineError, CancelledByServerError):
            raise
        except JobError:
            if side.job_env.steps and not side.was_set_up:  # It may have got as far as installing.
                await self._record_set_up(side)
            raise
        if not side.was_set_up:
            await self._record_set_up(side)
            return
        for path, versions in self._overwritten.items():
            mine, now = side.files.written.get(path), await in_thread(side.files.content_of, path)
            if mine and now != mine.content and now in versions:
                raise IsolationError(
                    f"{path} stays another side's when the steps of {side.label} run "
                    "again. Keep it in the checkout or under $RUNNER_TEMP."
                )

    async def _record_set_up(self, side: _Side) -> None:
        job_env = side.job_env
        side.was_set_up = True
        side.references = await in_thread(find_references, job_env.context.job, job_env.variables)
        self._check_python(side)
        await self._scan_files(side)
        now = await docker_names.list_names(self._engine)
        side.docker_names = dict(now.items() - self._docker_names.items())
        earlier = [each for each in self._sides.values() if each.was_set_up and each is not side]
        for other in earlier:
            paths = await in_thread(other.files.overwritten_by, side.files)
            for path, each in itertools.product(paths, (side, other)):
                self._overwritten.setdefault(path, set()).add(each.files.written[path].content)
            names = _replaced_names(side, other, now)
            self._share_a_name |= bool(names)
            for shared in [*paths, *names][:1]:
                notice = f"Each side replaces {shared}, so the steps run again at each turn."
                self._head.job_log.report("notice", notice)

    def _check_python(self, side: _Side) -> None:
        executor = side.job_env.side_executor
        venvs = executor.venvs if isinstance(executor, HostSideExecutor) else {}
        for prefix, venv in venvs.items():
            for path in paths_in(side.references.run) if any(venv.glob("lib/*/*/*-info")) else ():
                if path.parent == prefix / "bin" and path.name.startswith(("python", "activate")):
                    raise IsolationError(
                        f"The steps installed into an environment of the side's own, which {path} "
                        "does not see. In `run`, use the `python` that is on the PATH."
                    )

    async def _scan_files(self, side: _Side, since_ns: int = 0) -> None:
        executor = side.job_env.side_executor
        if isinstance(executor, HostSideExecutor):
            roots = await in_thread(folders_to_watch, side.references, executor.venvs)
        else:
            roots = dict.fromkeys(await side.job_env.shared_folders(), True)
        await in_thread(side.files.scan, roots, since_ns or self._since_ns)

    async def _needed_background(self, side: _Side) -> bool:
        assert side.job_env.side_executor
        commands = await side.job_env.side_executor.background()
        return not all(map(_BUILD_DAEMON.search, commands))

    async def _stop_leftovers(self, side: _Side, after_steps: bool) -> None:
        """Ends what the side left running, and checks that no other server has its ports."""
        job_env, executor = side.job_env, side.job_env.side_executor
        assert executor
        must_stop = after_steps and await self._needed_background(side)
        if not must_stop and await executor.background():
            await executor.stop_background()
            must_stop = bool(await executor.background())
        if must_stop and not side.is_stopped:
            job_env.job_log.info(
                f"{side.label} leaves a process running. It is stopped for the other sides, "
                "and the steps run again before each of its rounds."
            )
        side.is_stopped = must_stop
        if must_stop:
            await job_env.stop()
        if side.references.numbers and job_env.uses_host_ports:
            await in_thread(self._check_ports, side, executor.saw_port_in_use)

    def _check_ports(self, side: _Side, saw_port_in_use: bool) -> None:
        now = ports.scan()
        for port in sorted(side.references.numbers & now.listening.keys()):
            if (
                saw_port_in_use
                or port not in self._first_ports.listening
                or now.belongs_to_a_job(port)
            ):
                raise IsolationError(
                    f"A server that the runner cannot stop listens on port {port}. Use a "
                    "free port, and start containers with $FLOPGATE_DOCKER_FLAGS."
                )

    async def _start_watching(self) -> None:
        self._since_ns = files.now_ns(self._head.scratch)
        if not all(side.was_set_up for side in self._sides.values()):
            self._docker_names = await docker_names.list_names(self._engine)

    def _link_workspaces_to(self, job_env: JobEnvironment) -> None:
        """A cache, an artifact or an editable install may hold the path of another side's files."""
        for workspace in self._other_workspaces(job_env):
            workspace.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                workspace.rename(workspace.with_suffix(".waiting"))
            workspace.symlink_to(job_env.workspace)

    def _restore_workspaces(self, job_env: JobEnvironment) -> None:
        for workspace in self._other_workspaces(job_env):
            files.remove(workspace)
            with contextlib.suppress(FileNotFoundError):
                workspace.with_suffix(".waiting").rename(workspace)

    def _other_workspaces(self, job_env: JobEnvironment) -> list[Path]:
        return [each.workspace for each in self._sides if each is not job_env and self._on_host]


def _replaced_names(side: _Side, other: _Side, now: dict[DockerName, str]) -> list[DockerName]:
    """Those that the other side uses, and that `side`, which was set up later, has taken over."""
    for name, _ in other.docker_names.items() & now.items():
        if name.kind == "container" and name.is_in(side.references.text):
            raise IsolationError(
                f"Both would use {name}, which {other.label} started. "
                'Start it with $FLOPGATE_DOCKER_FLAGS and --name "$FLOPGATE_JOB_ID".'
            )
    names = sorted(side.docker_names)
    return [n for n in names if n in other.docker_names or n.is_in(other.references.text)]
