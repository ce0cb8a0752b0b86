"""Keeps free disk space above the operator's minimum, by evicting mirrors and tool caches."""

import asyncio
import contextlib
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import structlog

from bot.asyncutil import in_thread, within
from bot.protocol import Assignment
from bot.runner import files
from bot.runner.errors import MachineError, RunnerError
from bot.runner.machine.resources import MachineResources

_ENGINE_SECONDS = 5

log = structlog.get_logger()


@dataclass
class DiskMonitor:
    machine: MachineResources
    running: Collection[Assignment]
    """A live view. The mirrors of these jobs are never evicted."""
    _docker_root: Path | None = None
    _evicting: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def problem(self) -> str | None:
        """Why no job can run, if restoring the work folder and evicting does not help."""
        try:
            self.machine.work.claim()
        except RunnerError as error:
            return str(error)
        if not (floor := self.machine.config.min_free_disk):
            return None
        try:
            await self._make_room(floor)
            free = await self.free()
        except OSError as error:
            return f"The work folder cannot be used: {error.strerror}."
        fullest = min(free, key=free.__getitem__)
        if free[fullest] >= floor:
            return None
        amounts = f"{free[fullest] / 2**30:.1f} GiB free, under the floor of {floor / 2**30:g}"
        return f"The disk of {fullest} has {amounts} GiB."

    async def free(self) -> dict[str, int]:
        """The free bytes of each disk that jobs fill."""
        free = {"the work folder": free_bytes(self.machine.folder)}
        with contextlib.suppress(OSError, MachineError, TimeoutError):  # It may be out of sight.
            if root := await self._find_docker_root():
                free["Docker's images"] = free_bytes(root)
        return free

    async def _find_docker_root(self) -> Path | None:
        if (engine := self.machine.engine) and not self._docker_root:
            info = await within(engine.call(lambda api: api.info()), _ENGINE_SECONDS)
            self._docker_root = Path(info["DockerRootDir"])
        return self._docker_root

    async def _make_room(self, floor: int) -> None:
        async with self._evicting:
            while free_bytes(self.machine.folder) < floor and (idle := self._idle()):
                await self._evict(min(idle, key=_last_use))

    def _idle(self) -> list[Path]:
        machine = self.machine
        mirrors = {*machine.folder.glob("mirrors/*.git")}
        mirrors -= {machine.mirror(each.task.repository_id).folder for each in self.running}
        ids = (each.name for each in machine.folder.glob("tool-caches/*"))
        pools = [machine.tool_caches(int(each)) for each in ids if each.isdecimal()]
        return [*mirrors, *(home for pool in pools for home in pool.idle())]

    async def _evict(self, folder: Path) -> None:
        log.info("Evicted, because the disk is short of space", path=str(folder))
        # Moved away first, so that neither a new job nor a crash meets half of it.
        trash = folder.rename(self.machine.folder / "jobs" / f"evicted-{uuid4().hex}")
        try:
            await in_thread(files.remove, trash)
        except OSError as error:
            log.warning("Cannot remove a folder", path=str(trash), error=str(error))


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def _last_use(folder: Path) -> float:
    return max(path.lstat().st_mtime for path in [folder, *folder.iterdir()])
