"""The resources that a runner's jobs share: work folder, mirrors, tool caches and Docker."""

import hashlib
import platform
import shutil
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext
from pathlib import Path

import structlog

from bot.asyncutil import in_thread
from bot.runner import files
from bot.runner.actions.program import ActionsProgram, DownloadedProgram, GivenProgram
from bot.runner.config import RunnerConfig
from bot.runner.errors import MachineError, RunnerError
from bot.runner.executors import host
from bot.runner.executors.docker.client import DockerClient
from bot.runner.executors.docker.container import RUNNER_LABEL, WORK_DIR_LABEL, DockerContainer
from bot.runner.executors.docker.job_containers import JobContainers
from bot.runner.executors.runtime import ContainerRuntime
from bot.runner.git.checkout import GitMirror
from bot.runner.machine.tool_cache import ToolCachePool
from bot.runner.machine.work_dir import WorkDir, is_in_use

OS = "macOS" if sys.platform == "darwin" else "Linux"
ARCH = {"x86_64": "X64", "aarch64": "ARM64"}.get(platform.machine(), platform.machine().upper())
MACHINE_LABELS = "self-hosted", OS.lower(), ARCH.lower()
FULL_DISK_BYTES = 16 * 2**20

log = structlog.get_logger()


class MachineResources:
    def __init__(self, config: RunnerConfig, work: WorkDir, engine: DockerClient | None) -> None:
        self.config = config
        self.engine = engine
        self.container_runtime: ContainerRuntime | None = None
        """In a cluster, what takes Docker's place."""
        self.work = work
        self.folder = work.path
        self._identity = hashlib.sha256(bytes(self.folder)).hexdigest()[:16]
        self.process_tag = f"{self._identity}/"
        self.container_labels = {RUNNER_LABEL: config.name, WORK_DIR_LABEL: str(self.folder)}
        self._mirrors: dict[int, GitMirror] = {}
        self._tool_caches: dict[int, ToolCachePool] = {}
        self.actions_program: ActionsProgram | None = None
        if config.actions_runner:
            self.actions_program = GivenProgram(config.actions_runner.absolute())
        elif config.actions:
            self.actions_program = DownloadedProgram(self.folder / "actions-runner")

    def mirror(self, repository_id: int) -> GitMirror:
        folder = self.folder / "mirrors" / f"{repository_id}.git"
        return self._mirrors.setdefault(repository_id, GitMirror(folder))

    def tool_caches(self, repository_id: int) -> ToolCachePool:
        folder = self.folder / "tool-caches" / str(repository_id)
        return self._tool_caches.setdefault(repository_id, ToolCachePool(folder))

    def new_job_id(self) -> str:
        """Fit for a container's name. Its beginning tells a later runner whose job it was."""
        return f"{self._identity}-{uuid.uuid4().hex[:12]}"

    async def remove_job_folder(self, folder: Path) -> None:
        try:
            await in_thread(files.remove, folder)
        except OSError as error:  # It holds no GPU, and no later job is given this folder.
            log.warning("Cannot remove a job's folder", path=str(folder), error=str(error))
        self.work.release(folder)

    def disk_is_full(self) -> bool:
        return shutil.disk_usage(self.folder).free < FULL_DISK_BYTES

    async def remove_leftovers(self) -> None:
        await host.stop_tagged(self.process_tag, self.config.grace_seconds)
        if self.engine:
            own = {"label": f"{RUNNER_LABEL}={self.config.name}"}
            for each in await self.engine.call(lambda api: api.containers(all=True, filters=own)):
                work_dir = Path(each["Labels"].get(WORK_DIR_LABEL, "/"))
                if work_dir == self.folder or not is_in_use(work_dir):
                    container = DockerContainer(self.engine, each["Id"])
                    await container.stop(self.config.grace_seconds)
                    await container.delete()
            written = [*self.folder.glob("jobs/*"), *self.folder.glob("tool-caches/*")]
            started = JobContainers(self.engine, self._identity, written)
            await started.remove(self.config.grace_seconds)
        for path in [*self.folder.glob("jobs/*"), *self.folder.glob("mirrors/**/*.lock")]:
            try:
                await in_thread(files.remove, path)
            except OSError as error:
                log.warning("Cannot remove a leftover", path=str(path), error=str(error))


@asynccontextmanager
async def open_machine(
    config: RunnerConfig, *, docker: bool = True
) -> AsyncIterator[MachineResources]:
    """Locks the work folder, and removes what an earlier runner left there."""
    with closing(WorkDir(config.work_dir.resolve())) as work:
        work.claim()
        engine = await DockerClient.connect() if docker else None
        with closing(engine) if engine else nullcontext():
            machine = MachineResources(config, work, engine)
            try:
                await machine.remove_leftovers()
            except MachineError as error:
                raise RunnerError(f"Cannot clean up after an earlier runner. {error}") from error
            yield machine
