"""Moves artifacts and caches into and out of one side's workspace."""

import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.protocol import MAX_ARCHIVE_BYTES, ArtifactRef
from bot.runner import archives, files
from bot.runner.console import Console
from bot.runner.context import JobContext
from bot.runner.errors import CancelledByServerError, JobError
from bot.runner.variables import Variables
from bot.runner.waiting import in_thread


@dataclass(frozen=True)
class _Cache:
    key: str
    patterns: list[str]

    @property
    def stored_key(self) -> str:
        """With the paths folded in, since one key for other paths is another cache."""
        return hashlib.sha256(json.dumps([self.key, self.patterns]).encode()).hexdigest()


class Transfers:
    def __init__(
        self, context: JobContext, console: Console, variables: Variables, scratch: Path
    ) -> None:
        self._context = context
        self._console = console
        self._variables = variables
        self._workspace = variables.actual.workspace
        self._archive = scratch / "archive.tar.gz"
        self._restored: set[str] = set()
        self._caches: list[_Cache] = []
        self._missed: list[_Cache] = []

    def is_restored(self, name: str) -> bool:
        """Whether a file belongs to an artifact or a cache, rather than to the commit."""
        return name in self._restored or any(
            files.is_named(cache.patterns, name) for cache in self._caches
        )

    async def restore_artifacts(self, refs: list[ArtifactRef]) -> None:
        for ref in refs:
            await self._context.backend.fetch_artifacts(ref, self._archive)
            names = await self._unpack()
            self._restored.update(names)
            self._console.say(f"Restored the artifacts of {ref.job}: {_count(names)}.")

    async def restore_caches(self) -> bool:
        """True if the job has caches and all were restored."""
        for declared in self._context.job.cache:
            key = await in_thread(self._variables.render, declared.key)
            cache = _Cache(key, self._variables.patterns(declared.path))
            self._caches.append(cache)
            if not await self._restore_cache(cache):
                self._missed.append(cache)
        return bool(self._caches) and not self._missed

    async def save_artifacts(self, templates: list[str]) -> None:
        patterns = self._variables.patterns(templates)
        for pattern in patterns:
            if pattern[0] != "!" and not await in_thread(files.select, self._workspace, [pattern]):
                raise JobError(f"The job left no file for its artifact {pattern}.")
        async with self._packed(patterns, "The artifacts") as names:
            await self._context.backend.store_artifacts(self._archive)
        self._console.say(f"Saved the artifacts: {_count(names)}.")

    async def save_caches(self) -> None:
        """A cache only saves time, so no trouble with one fails the job."""
        for cache in [] if self._context.task.fork else self._missed:
            try:
                async with self._packed(cache.patterns, "Its contents") as names:
                    await self._context.backend.store_cache(cache.stored_key, self._archive)
            except CancelledByServerError:
                raise
            except (JobError, OSError) as error:
                self._console.tell("warning", f"The cache {cache.key} was not saved. {error}")
            else:
                self._console.say(f"Saved the cache {cache.key}: {_count(names)}.")

    async def _restore_cache(self, cache: _Cache) -> bool:
        try:
            if not await self._context.backend.fetch_cache(cache.stored_key, self._archive):
                self._console.say(f"There is no cache {cache.key} yet.")
                return False
            names = await self._unpack()
        except CancelledByServerError:
            raise
        except JobError as error:
            self._console.tell("warning", f"The cache {cache.key} was not restored. {error}")
            return False
        self._console.say(f"Restored the cache {cache.key}: {_count(names)}.")
        return True

    async def _unpack(self) -> list[str]:
        try:
            return await in_thread(archives.unpack, self._archive, self._workspace)
        finally:
            self._archive.unlink()

    @asynccontextmanager
    async def _packed(self, patterns: list[str], what: str) -> AsyncIterator[list[str]]:
        names = await in_thread(files.select, self._workspace, patterns)
        if not names:
            raise JobError(f"No file matches {', '.join(patterns)}.")
        try:
            await in_thread(archives.pack, self._workspace, names, self._archive)
            if self._archive.stat().st_size > MAX_ARCHIVE_BYTES:
                raise JobError(f"{what} are larger than {MAX_ARCHIVE_BYTES // 2**30} GiB.")
            yield names
        finally:
            self._archive.unlink(missing_ok=True)


def _count(names: list[str]) -> str:
    return "1 file" if len(names) == 1 else f"{len(names)} files"
