"""GitHub's runner program on this machine: a given one, or the version that GitHub names."""

import asyncio
import hashlib
import os
import shutil
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp
import structlog

from bot.asyncutil import in_thread
from bot.protocol import ActionsRelease
from bot.runner import files
from bot.runner.errors import MachineError

LISTENER = "bin/Runner.Listener"
RECHECK_SECONDS = 3600
_TIMEOUT = aiohttp.ClientTimeout(total=1800, sock_connect=30, sock_read=120)

ReleaseSource = Callable[[], Awaitable[ActionsRelease]]

log = structlog.get_logger()


class GivenProgram:
    """The one in the operator's folder. Once GitHub calls it too old, it waits to be replaced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._too_old: object = None

    @property
    def problem(self) -> str | None:
        version = self._version()
        if version is None:
            return f"{self._folder} has no {LISTENER}."
        if version == self._too_old:
            return f"GitHub's runner program in {self._folder} is too old. Put a newer one there."
        return None

    async def folder(self, _: ReleaseSource) -> Path:
        return self._folder

    async def note_too_old(self, _folder: Path, _: ReleaseSource) -> None:
        self._too_old = self._version()

    def _version(self) -> object:
        try:
            found = (self._folder / LISTENER).stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns


class DownloadedProgram:
    """The version that GitHub names. It is asked for again each hour, and when one is too old."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._current: Path | None = None
        self._recheck_at = 0.0
        self._is_too_old = False
        self._updating = asyncio.Lock()

    @property
    def problem(self) -> str | None:
        if self._is_too_old and time.monotonic() < self._recheck_at:
            return "GitHub calls its runner program too old, and names no newer one."
        return None

    async def folder(self, source: ReleaseSource) -> Path:
        async with self._updating:
            present = self._current if self._current and self._current.is_dir() else None
            if present and time.monotonic() < self._recheck_at:
                return present
            try:
                self._current = await self._install(await source(), keep=present)
            except MachineError as error:
                if present is None:
                    raise
                log.warning("Cannot update GitHub's runner program", error=error.reason)
                self._current = present
            self._recheck_at, self._is_too_old = time.monotonic() + RECHECK_SECONDS, False
            return self._current

    async def note_too_old(self, folder: Path, source: ReleaseSource) -> None:
        self._recheck_at = 0
        self._is_too_old = await self.folder(source) == folder

    async def _install(self, release: ActionsRelease, keep: Path | None) -> Path:
        """The version before it is kept, since running jobs use its files."""
        folder = self._parent / release.sha256
        if folder.is_dir():
            return folder
        log.info("Downloading GitHub's runner program", url=release.url)
        for old in (each for each in self._parent.glob("*") if each != keep):
            await in_thread(files.remove, old)
        archive, unpacked = self._parent / "download.tar.gz", self._parent / "unpacked"
        unpacked.mkdir(parents=True)
        if await _download(release, archive) != release.sha256:
            raise MachineError("The download of GitHub's runner program has a wrong checksum.")
        await _unpack(archive, unpacked)
        archive.unlink()
        return unpacked.rename(folder)


ActionsProgram = GivenProgram | DownloadedProgram


def link_into(root: Path, program: Path) -> None:
    """The program writes its credentials beside its real `bin`, so each job needs its own."""
    shutil.copytree(program / "bin", root / "bin", copy_function=_link_or_copy)
    (root / "externals").symlink_to((program / "externals").resolve())


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Another file system, or another owner.
        shutil.copy2(source, target)


async def _download(release: ActionsRelease, archive: Path) -> str:
    """Returns the checksum."""
    digest = hashlib.sha256()
    headers = {"Authorization": f"Bearer {release.token}"} if release.token else {}
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as session,
            session.get(release.url, headers=headers, raise_for_status=True) as response,
        ):
            with archive.open("wb") as file:
                async for chunk in response.content.iter_any():
                    digest.update(chunk)
                    file.write(chunk)
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = str(error) or "no answer"
        raise MachineError(f"GitHub's runner program cannot be downloaded: {cause}.") from error
    return digest.hexdigest()


async def _unpack(archive: Path, folder: Path) -> None:
    try:
        await in_thread(shutil.unpack_archive, archive, folder)
    except (shutil.ReadError, EOFError) as error:
        raise MachineError("The download of GitHub's runner program is no archive.") from error
    if not (folder / LISTENER).exists():
        raise MachineError(f"The download of GitHub's runner program has no {LISTENER}.")
