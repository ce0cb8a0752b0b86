"""Moves artifacts and caches into and out of one side's workspace."""

import hashlib
import json
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bot.asyncutil import in_thread
from bot.pipeline.spec import ArtifactsSpec, CacheSpec
from bot.protocol import MAX_ARCHIVE_BYTES, MAX_CACHE_NAME_CHARACTERS, ArtifactRef
from bot.runner import files
from bot.runner.errors import CancelledByServerError, JobError
from bot.runner.job.context import JobContext
from bot.runner.job.services import CacheKey, JobServices
from bot.runner.job.variables import JobVariables
from bot.runner.logs.job_log import JobLog
from bot.runner.transfers import archives, cache_keys


@dataclass(frozen=True)
class _Cache:
    key: str
    patterns: list[str]

    @property
    def stored_key(self) -> str:
        """With the paths folded in, since one key for other paths is another cache."""
        return _digest([self.key, self.patterns])

    @property
    def stored_paths(self) -> str:
        return _digest(self.patterns)


class WorkspaceTransfers:
    def __init__(
        self, context: JobContext, job_log: JobLog, variables: JobVariables, scratch: Path
    ) -> None:
        self.move(context, job_log, variables, scratch)
        self.unpacked: list[str] = []
        """The files and links of all artifacts and caches."""
        self._restored: dict[str, str] = {}
        """For each file of an artifact, the job that saved it."""
        self._caches: list[_Cache] = []
        self._missed: list[_Cache] = []
        self._artifacts_done = 0
        self._hits: list[bool] = []
        """For each cache so far, whether its exact key was found."""

    def move(
        self, context: JobContext, job_log: JobLog, variables: JobVariables, scratch: Path
    ) -> None:
        """Follows its workspace to another folder. What it has restored is not restored again."""
        self._context = context
        self._job_log = job_log
        self._variables = variables
        self._workspace = variables.actual.workspace
        self._archive = scratch / "archive.tar.gz"

    def is_restored(self, name: str) -> bool:
        """Whether a file belongs to an artifact or a cache, rather than to the commit."""
        is_cached = (files.matches_any(cache.patterns, name) for cache in self._caches)
        return name in self._restored or any(is_cached)

    async def restore_artifacts(self, refs: list[ArtifactRef]) -> None:
        for ref in refs[self._artifacts_done :]:
            await self._context.services.fetch_artifacts(ref, self._archive)
            try:
                names = await self._unpack(self._restored, skip_clashes=False)
            except archives.ProtectedFileError as clash:
                raise JobError(
                    f"{self._saver_of(clash.name)} and {ref.job} both saved {clash.name}, and "
                    "the two differ. Give each a path of its own."
                ) from clash
            self._restored |= dict.fromkeys(names, ref.job)
            self._artifacts_done += 1
            self._job_log.info(f"Restored the artifacts of {ref.job}: {_count(names)}.")

    async def restore_caches(self) -> bool:
        """True if the job has caches and all were found by their exact keys."""
        for declared in self._context.job.cache[len(self._hits) :]:
            self._hits.append(await self._restore_cache(declared))
        return bool(self._hits) and all(self._hits)

    async def restore_first_caches(self, caches: Iterable[CacheSpec]) -> None:
        """Up to the first that gives nothing, which may yet be saved before the job starts."""
        for declared in caches:
            unpacked, missed = len(self.unpacked), len(self._missed)
            hit = await self._restore_cache(declared)
            if len(self.unpacked) == unpacked:
                del self._caches[-1], self._missed[missed:]
                return
            self._hits.append(hit)

    async def has_outdated_cache(self, services: JobServices) -> bool:
        """Whether a cache that `restore-keys` stood in for has been saved since."""
        with suppress(JobError):  # What was restored will do.
            for cache in self._missed:
                if await services.find_cache(cache.stored_paths, [cache.key]) == cache.key:
                    return True
        return False

    @property
    def has_caches_to_save(self) -> bool:
        return bool(self._missed) and not self._context.task.fork

    def saves_through_link(self, artifacts: ArtifactsSpec | None) -> bool:
        """Then the workspace cannot move first, since the link may hold its path."""
        patterns = self._variables.patterns(artifacts.paths) if artifacts else []
        patterns += [pattern for cache in self._missed for pattern in cache.patterns]
        return files.leads_through_link(self._workspace, patterns)

    async def save_artifacts(self, declared: ArtifactsSpec, *, failed: bool) -> None:
        """A job that has `failed` saves what it got to, whatever is missing."""
        patterns = self._variables.patterns(declared.paths)
        tree = await in_thread(files.select_tree, self._workspace, patterns)
        for missing in await in_thread(self._unmatched, patterns, tree.files):
            message = f"The job left no file for its artifact {missing}."
            if declared.if_no_files_found == "error" and not failed:
                raise JobError(message)
            if declared.if_no_files_found != "ignore":
                self._job_log.report("warning", message)
        if tree.files:
            async with self._packed(tree, "The artifacts"):
                await self._context.services.store_artifacts(self._archive)
            self._job_log.info(f"Saved the artifacts: {_count(tree.files)}.")

    async def save_caches(self) -> None:
        """A cache only saves time, so no error in saving one fails the job."""
        for cache in [] if self._context.task.fork else self._missed:
            try:
                await self._save_cache(cache)
            except CancelledByServerError:
                raise
            except (JobError, OSError) as error:
                self._job_log.report("warning", f"The cache {cache.key} was not saved. {error}")

    def _saver_of(self, name: str) -> str:
        savers = self._restored.items()
        return next(job for each, job in savers if f"{each}/".startswith(f"{name}/"))

    def _unmatched(self, patterns: list[str], names: list[str]) -> list[str]:
        unmatched = [
            pattern
            for pattern in patterns
            if pattern[0] != "!"
            and not any(files.matches_any([pattern], name) for name in names)
            and not files.select(self._workspace, [pattern])
        ]
        return unmatched if unmatched or names else [", ".join(patterns) or "(an empty path)"]

    async def _restore_cache(self, declared: CacheSpec) -> bool:
        key = await self._key(declared.key)
        cache = _Cache(key or "", self._variables.patterns(declared.path))
        self._caches.append(cache)
        if key is None:
            return False
        prefixes = [await self._key(template) for template in declared.restore_keys]
        try:
            if await self._fetch_cache(cache, protected=self._restored):
                return True
            lines = (line.strip() for text in prefixes for line in (text or "").splitlines())
            await self._fetch_nearest(cache, list(filter(None, lines)))
        except CancelledByServerError:
            raise
        except JobError as error:
            self._job_log.report("warning", f"The cache {key} was not restored. {error}")
        self._missed.append(cache)
        return False

    async def _key(self, template: str) -> str | None:
        """None for a key that would stay the same, whatever its files became."""
        env = [self._context.task.env, self._context.job.env]
        found = cache_keys.empty_parts(template, self._variables, env)
        empty = await in_thread(lambda: next(found, None))
        key = await in_thread(self._variables.render, template)
        if key.strip() and not empty:
            return key
        problem = "matches no file" if "hashfiles" in str(empty).lower() else "is empty"
        cause = f"{empty or 'it'} {problem}"
        self._job_log.report("warning", f"The cache key {template} is not used: {cause}.")
        return None

    async def _fetch_nearest(self, cache: _Cache, prefixes: list[str]) -> None:
        self._job_log.info(f"There is no cache {cache.key} yet.")
        services = self._context.services
        if prefixes and (key := await services.find_cache(cache.stored_paths, prefixes)):
            # It was made for other files, so it must not replace what this commit has.
            present = await in_thread(files.select, self._workspace, cache.patterns)
            await self._fetch_cache(_Cache(key, cache.patterns), protected=set(present))

    async def _fetch_cache(self, cache: _Cache, protected: Collection[str]) -> bool:
        if not await self._context.services.fetch_cache(cache.stored_key, self._archive):
            return False
        names = await self._unpack(protected, skip_clashes=True)
        self._job_log.info(f"Restored the cache {cache.key}: {_count(names)}.")
        return True

    async def _save_cache(self, cache: _Cache) -> None:
        tree = await in_thread(files.select_tree, self._workspace, cache.patterns)
        if not tree.files:
            raise JobError(f"No file matches {', '.join(cache.patterns)}.")
        too_long = len(cache.key) > MAX_CACHE_NAME_CHARACTERS
        name = "" if too_long or self._job_log.masker.finds(cache.key) else cache.key
        async with self._packed(tree, "Its contents"):
            key = CacheKey(cache.stored_key, cache.stored_paths, name)
            await self._context.services.store_cache(key, self._archive)
        self._job_log.info(f"Saved the cache {cache.key}: {_count(tree.files)}.")

    async def _unpack(self, protected: Collection[str], *, skip_clashes: bool) -> list[str]:
        try:
            unpack = partial(archives.unpack, self._archive, self._workspace)
            names = await in_thread(unpack, protected, skip_clashes=skip_clashes)
        finally:
            self._archive.unlink()
        self.unpacked += names
        return names

    @asynccontextmanager
    async def _packed(self, tree: files.SelectedPaths, what: str) -> AsyncIterator[None]:
        names, in_container = sorted(tree.files + tree.folders), bool(self._context.job.container)
        try:
            await in_thread(
                archives.pack, self._workspace, names, self._archive, opened_up=in_container
            )
            if self._archive.stat().st_size > MAX_ARCHIVE_BYTES:
                raise JobError(f"{what} are larger than {MAX_ARCHIVE_BYTES // 2**30} GiB.")
            yield
        finally:
            self._archive.unlink(missing_ok=True)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _count(names: list[str]) -> str:
    return "1 file" if len(names) == 1 else f"{len(names)} files"
