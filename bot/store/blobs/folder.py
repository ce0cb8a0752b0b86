"""Logs and archives as files in a folder, which several processes may share."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from bot.store.blobs.base import CHUNK_BYTES, Blobs
from bot.store.errors import FullError

ABANDONED_SECONDS = 3600
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class FolderBlobs(Blobs):
    def __init__(self, folder: Path) -> None:
        self._logs, self._archives = folder / "logs", folder / "archives"
        self._arriving = folder / "arriving"
        self._make_folders()
        for partial in self._arriving.iterdir():  # A process that is killed leaves its own.
            with suppress(FileNotFoundError):
                if partial.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                    partial.unlink()

    def log_names(self) -> AsyncIterator[str]:
        return _names(self._logs, ".log")

    def archive_names(self) -> AsyncIterator[str]:
        return _names(self._archives, "")

    async def log_size(self, attempt_id: str) -> int:
        return _size(self._log(attempt_id)) or 0

    def read_log(self, attempt_id: str, start: int, end: int) -> AsyncIterator[bytes]:
        return read_file(self._log(attempt_id), start, end)

    async def append_log(self, attempt_id: str, offset: int, chunk: bytes) -> int:
        # Not in append mode: two processes that get the same chunk write it to the same place.
        with self._writing(), open(self._log(attempt_id), "r+b", opener=_creating) as log:
            if offset <= (size := log.seek(0, os.SEEK_END)):
                log.write(chunk[size - offset :])
            return log.tell()

    async def discard_logs(self, attempt_ids: Sequence[str]) -> None:
        for attempt_id in attempt_ids:
            self._log(attempt_id).unlink(missing_ok=True)

    async def archive_size(self, name: str) -> int | None:
        return _size(self._archives / name)

    def read_archive(self, name: str) -> AsyncIterator[bytes]:
        archive = self._archives / name
        return read_file(archive, 0, archive.stat().st_size)

    async def write_archive(self, name: str, chunks: AsyncIterable[bytes]) -> int:
        with self._writing(), NamedTemporaryFile(dir=self._arriving, delete=False) as partial:
            try:
                async for chunk in chunks:
                    await asyncio.to_thread(partial.write, chunk)
                partial.flush()
                await asyncio.to_thread(os.fsync, partial.fileno())
                Path(partial.name).replace(self._archives / name)
                return partial.tell()
            finally:
                Path(partial.name).unlink(missing_ok=True)

    async def discard_archives(self, names: Sequence[str]) -> None:
        for name in names:
            (self._archives / name).unlink(missing_ok=True)

    def _log(self, attempt_id: str) -> Path:
        return self._logs / f"{attempt_id}.log"

    def _make_folders(self) -> None:
        for each in (self._logs, self._archives, self._arriving):
            each.mkdir(exist_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._make_folders()  # Somebody may have deleted one to make room.
            yield
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise FullError(f"The data folder takes no more: {error.strerror}") from error
            raise


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def _size(file: Path) -> int | None:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return None


async def _names(folder: Path, suffix: str) -> AsyncIterator[str]:
    with os.scandir(folder) as entries:  # Unlike `iterdir`, it holds no list of them all.
        for entry in entries:
            if entry.is_file() and entry.name.endswith(suffix):
                yield entry.name.removesuffix(suffix)


async def read_file(file: Path, start: int, end: int) -> AsyncIterator[bytes]:
    for at in range(start, end, CHUNK_BYTES):
        yield await asyncio.to_thread(_slice, file, at, min(CHUNK_BYTES, end - at))


def _slice(file: Path, at: int, size: int) -> bytes:
    with file.open("rb") as source:
        source.seek(at)
        return source.read(size)
