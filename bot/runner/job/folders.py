"""The folders of one side of a job: its workspace, its temporary files and its tool cache."""

from dataclasses import astuple
from pathlib import Path

from bot.asyncutil import in_thread
from bot.protocol import Side
from bot.runner import files
from bot.runner.executors.base import JobFolders
from bot.runner.job.context import JobContext
from bot.runner.machine.tool_cache import ToolCache


class SideFolders:
    """Folders that the runner makes under `root`. It may be renamed after `release`."""

    def __init__(self, context: JobContext, side: Side, root: Path) -> None:
        self.root = root
        self.tool_cache: ToolCache | None = None
        """Set from `make_empty` to `release`."""
        self._pool = context.machine.tool_caches(context.task.repository_id)
        self._pool_user = f"{context.task.name}/{side.name}"
        self.uses_pool = not context.task.fork
        """Otherwise the tool cache is empty, and goes with the job."""

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def scratch(self) -> Path:
        """For the runner alone: no container sees it."""
        return self.root / "scratch"

    async def make_empty(self) -> JobFolders:
        """Deletes what an earlier checkout left. The tool cache keeps what can be trusted."""
        await self._clear()
        self.tool_cache = self.tool_cache or self._take_tool_cache()
        await in_thread(self.tool_cache.clear_if_dirty)
        actual = self._layout(self.tool_cache)
        for folder in (*astuple(actual), self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        return actual

    async def release(self) -> None:
        if cache := self.tool_cache:
            self.tool_cache = None
            try:
                await in_thread(cache.clear_if_dirty)
            finally:
                self._pool.release(cache)

    def _layout(self, cache: ToolCache) -> JobFolders:
        return JobFolders(self.workspace, self.root / "temp", self.root / "steps", cache.folder)

    async def _clear(self) -> None:
        if not self.tool_cache:  # Nothing has been made yet.
            return
        for name in ("workspace", "temp", "steps", "own"):
            await in_thread(files.remove, self.root / name)

    def _take_tool_cache(self) -> ToolCache:
        if self.uses_pool:
            return self._pool.acquire(self._pool_user)
        return ToolCache(self.root / "tool-cache")


class MountedSideFolders(SideFolders):
    """Folders that a running container has mounted. They are emptied, never moved or removed."""

    def __init__(self, context: JobContext, side: Side, root: Path, mounted: JobFolders) -> None:
        super().__init__(context, side, root)
        self._mounted = mounted

    @property
    def workspace(self) -> Path:
        return self._mounted.workspace

    def _layout(self, cache: ToolCache) -> JobFolders:
        return self._mounted

    async def _clear(self) -> None:
        for folder in (self._mounted.workspace, self._mounted.temp, self._mounted.steps):
            await in_thread(files.empty, folder)

    def _take_tool_cache(self) -> ToolCache:
        return ToolCache(self.root, self._mounted.tool_cache)
