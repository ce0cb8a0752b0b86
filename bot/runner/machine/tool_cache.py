"""RUNNER_TOOL_CACHE: folders that outlive a job, each held by one job at a time."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.runner import files


class ToolCache:
    def __init__(self, home: Path, mounted: Path | None = None) -> None:
        self.home = home
        self.folder = mounted or home / "files"
        self._clear = files.empty if mounted else files.remove

    @contextmanager
    def dirty_until_success(self) -> Iterator[None]:
        """Unless the block ends without an error, the contents are discarded, crash or not."""
        mark = Path(tempfile.mkdtemp(prefix="doubt-", dir=self.home))
        yield
        mark.rmdir()

    def clear_if_dirty(self) -> None:
        """Call it only while no step runs."""
        if marks := list(self.home.glob("doubt-*")):
            self._clear(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        for mark in marks:
            mark.rmdir()


class ToolCachePool:
    """One repository's tool caches. It grows to the number that are in use at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: set[Path] = set()

    def acquire(self, user: str) -> ToolCache:
        stamp = "used-by-" + hashlib.sha256(user.encode()).hexdigest()[:16]
        stamps = sorted(self._folder.glob(f"*/{stamp}"), key=lambda path: -path.stat().st_mtime_ns)
        last_used = (path.parent for path in stamps)
        others = (self._folder / str(number) for number in itertools.count())
        home = next(home for home in itertools.chain(last_used, others) if home not in self._held)
        home.mkdir(parents=True, exist_ok=True)
        (home / stamp).touch()
        self._held.add(home)
        return ToolCache(home)

    def idle(self) -> list[Path]:
        return [home for home in self._folder.glob("[0-9]*") if home not in self._held]

    def release(self, cache: ToolCache) -> None:
        self._held.discard(cache.home)
