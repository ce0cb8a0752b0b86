"""The runner's work folder: locked against other runners, and made again if it is deleted."""

import contextlib
import fcntl
import hashlib
import itertools
import os
from pathlib import Path
from typing import BinaryIO

from bot.runner import files
from bot.runner.errors import FolderInUseError, RunnerError

_LOCK_FILE = "runner.lock"
_ADVICE = "Choose another --work-dir."


class WorkDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: BinaryIO | None = None
        self._held: dict[Path, Path] = {}
        """For each folder in `jobs` that is in use, the folder of the job that uses it."""

    def claim(self) -> None:
        """Makes whatever is missing, or raises RunnerError. May be repeated."""
        mark, unusable = self.path / _LOCK_FILE, f"Cannot use the work folder {self.path}"
        try:
            if not self._lock and not mark.exists() and any(self.path.glob("jobs/*")):
                raise RunnerError(f"{self.path} is not a runner's folder. {_ADVICE}")
            self.path.mkdir(parents=True, exist_ok=True)
            if not self._lock or not os.fstat(self._lock.fileno()).st_nlink or not mark.exists():
                self._take_lock(mark)
            # Files inside are opened up to containers' users, so these keep other people out.
            for name in ("jobs", "mirrors", "tool-caches"):
                (self.path / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise RunnerError(f"{unusable}: {error.strerror}.") from error
        if not os.access(self.path / "jobs", os.W_OK | os.X_OK):
            raise RunnerError(f"{unusable}: it cannot be written.")

    def close(self) -> None:
        if self._lock:
            self._lock.close()

    def take_job_folder(self, job: str) -> Path:
        """The same job gets the same path, since compiler caches and build trees record it.

        Only one that is running already has to take another. All are of one length.
        """
        names = (hashlib.sha256(f"{n} {job}".encode()).hexdigest()[:8] for n in itertools.count())
        folders = (self.path / "jobs" / name for name in names)
        folder = next(each for each in folders if each not in self._held and not each.exists())
        folder.mkdir()
        self._held[folder] = folder
        return folder

    def borrow(self, job_folder: Path, workspace: Path, target: Path) -> bool:
        """Makes another job's workspace a link until `release`. False if its folder is in use."""
        folder = workspace.parents[1]
        if folder not in self._held and not folder.exists():
            self._held[folder] = job_folder
        if folder == job_folder or self._held.get(folder) != job_folder:
            return False
        if not workspace.is_symlink():
            workspace.parent.mkdir(parents=True, exist_ok=True)
            workspace.symlink_to(target)
        return True

    def release(self, job_folder: Path) -> None:
        for folder in [each for each, user in self._held.items() if user == job_folder]:
            del self._held[folder]
            if folder != job_folder:
                with contextlib.suppress(OSError):
                    files.remove(folder)

    def _take_lock(self, mark: Path) -> None:
        lock = mark.open("ab")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise FolderInUseError(f"Another runner is using {self.path}. {_ADVICE}") from None
        self.close()
        self._lock = lock


def is_in_use(folder: Path) -> bool:
    try:
        with (folder / _LOCK_FILE).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False
