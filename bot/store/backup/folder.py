"""A back-up's folder. It is laid out as a data folder, with a list of checksums and a manifest."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from hashlib import file_digest
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, Literal, Self

from pydantic import BaseModel, ValidationError

from bot.store.blobs.base import Blobs
from bot.store.blobs.folder import read_file
from bot.store.errors import StoreError

DATABASE, CHECKSUMS, MANIFEST = "flopgate.db", "SHA256SUMS", "backup.json"
LOGS, ARCHIVES = "logs", "archives"

_NAME = r"\w[\w.-]*"
_LINE = re.compile(rf"([0-9a-f]{{64}})  ({DATABASE}|(?:{LOGS}|{ARCHIVES})/{_NAME})\n")


class Manifest(BaseModel):
    """What a back-up holds. It is written last, so a folder without it is no whole back-up."""

    format: Literal[1] = 1
    version: str
    taken_at: float
    logs: int = 0
    archives: int = 0
    bytes: int = 0
    checksums_sha256: str = ""


class BackupWriter:
    def __init__(self, folder: Path, checksums: IO[str], now: float) -> None:
        self._folder, self._checksums = folder, checksums
        self.database = folder / DATABASE
        self.manifest = Manifest(version=version("flopgate"), taken_at=now)

    @classmethod
    @contextmanager
    def create(cls, folder: Path, now: float) -> Iterator[Self]:
        """After an error nothing is left, since it may be filling the server's own disk."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(each.name != "lost+found" for each in folder.iterdir()):
            raise StoreError(f"{folder} is not empty. Name a new folder.")
        folder.chmod(0o700)
        (folder / LOGS).mkdir(mode=0o700)  # Of two back-ups into one folder, the second ends here.
        try:
            (folder / ARCHIVES).mkdir(mode=0o700)
            with _new_file(folder / CHECKSUMS, "x") as checksums:
                writer = cls(folder, checksums, now)
                writer.database.touch(mode=0o600)
                yield writer
                writer._add(writer.database)
            writer._finish()
        except BaseException:
            for name in (MANIFEST, CHECKSUMS, DATABASE, f"{DATABASE}-journal"):
                (folder / name).unlink(missing_ok=True)
            for name in (LOGS, ARCHIVES):
                shutil.rmtree(folder / name, ignore_errors=True)
            raise

    async def save_blobs(self, blobs: Blobs) -> None:
        def archive(name: str, _size: int) -> AsyncIterator[bytes]:
            return blobs.read_archive(name)

        def log(name: str, size: int) -> AsyncIterator[bytes]:
            return blobs.read_log(name, 0, size)

        async for name in blobs.log_names():
            file = self._folder / LOGS / f"{name}.log"
            self.manifest.logs += await self._save(file, name, blobs.log_size, log)
        async for name in blobs.archive_names():
            file = self._folder / ARCHIVES / name
            self.manifest.archives += await self._save(file, name, blobs.archive_size, archive)

    async def _save(
        self,
        file: Path,
        name: str,
        size_of: Callable[[str], Awaitable[int | None]],
        read: Callable[[str, int], AsyncIterator[bytes]],
    ) -> bool:
        """False for a file that is not Flopgate's, or that the server deletes meanwhile."""
        if not (re.fullmatch(_NAME, name) and (size := await size_of(name))):
            return False
        try:
            with _new_file(file, "xb") as copy:
                async for chunk in read(name, size):
                    copy.write(chunk)
            if file.stat().st_size != size:
                raise StoreError(f"{file.name} changed while it was copied. Try again.")
        except (FileNotFoundError, StoreError):
            if await size_of(name):
                raise
            file.unlink()
            return False
        self._add(file)
        return True

    def _add(self, file: Path) -> None:
        self._checksums.write(f"{_sha256(file)}  {file.relative_to(self._folder)}\n")
        self.manifest.bytes += file.stat().st_size

    def _finish(self) -> None:
        self.manifest.checksums_sha256 = _sha256(self._folder / CHECKSUMS)
        _sync(self._folder / LOGS, self._folder / ARCHIVES, self._folder)
        with _new_file(self._folder / MANIFEST, "x") as file:
            file.write(f"{self.manifest.model_dump_json(indent=2)}\n")
        _sync(self._folder)


class BackupReader:
    def __init__(self, folder: Path) -> None:
        """Checks the manifest, the list of checksums and the database, but not yet the blobs."""
        self._folder, self.database = folder, folder / DATABASE
        try:
            self.manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        except FileNotFoundError:
            raise StoreError(
                f"{folder} has no {MANIFEST}: `flopgate backup` did not make it, or did not finish."
            ) from None
        except ValidationError:
            raise self._damaged(
                MANIFEST, "is damaged, or was written by a newer Flopgate"
            ) from None
        self._verify(CHECKSUMS, self.manifest.checksums_sha256)
        self._verify(DATABASE, next((own for own, name in self._listed() if name == DATABASE), ""))

    async def verify_blobs(self) -> None:
        for checksum, name in self._listed():
            if name != DATABASE:
                await asyncio.to_thread(self._verify, name, checksum)

    async def load_blobs(self, blobs: Blobs) -> None:
        """It can be repeated, and removes nothing that the store has already."""
        for _, name in self._listed():
            file, offset = self._folder / name, 0
            chunks = read_file(file, 0, file.stat().st_size)
            if name.startswith(ARCHIVES):
                await blobs.write_archive(file.name, chunks)
            elif name.startswith(LOGS):
                async for chunk in chunks:
                    await blobs.append_log(file.stem, offset, chunk)
                    offset += len(chunk)

    def _listed(self) -> Iterator[tuple[str, str]]:
        with (self._folder / CHECKSUMS).open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                if not (match := _LINE.fullmatch(line)):
                    raise self._damaged(CHECKSUMS, "names a file that no back-up has")
                yield match[1], match[2]

    def _verify(self, name: str, checksum: str) -> None:
        if not (self._folder / name).is_file():
            raise self._damaged(name, "is missing")
        if _sha256(self._folder / name) != checksum:
            raise self._damaged(name, "does not match its checksum")

    def _damaged(self, name: str, cause: str) -> StoreError:
        return StoreError(f"The back-up cannot be used: {self._folder / name} {cause}.")


@contextmanager
def _new_file(path: Path, mode: str) -> Iterator[IO[Any]]:
    """For its owner alone, and on the disk when the block ends."""
    with open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync(*folders: Path) -> None:
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _sha256(file: Path) -> str:
    with file.open("rb") as source:
        return file_digest(source, "sha256").hexdigest()
