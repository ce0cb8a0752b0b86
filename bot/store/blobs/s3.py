"""Logs and archives in an S3-compatible store.

An object cannot grow, so a log is a row of pieces, each named by the offset at which it ends.
Two processes that get the same bytes may write pieces that overlap, which does no harm.
"""

import asyncio
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import NamedTuple

from obstore.exceptions import BaseError
from obstore.store import S3Store

from bot.store.blobs.base import CHUNK_BYTES, Blobs
from bot.store.errors import FullError, StoreError, TryAgainError

PIECES_AT_ONCE = 16
PART_BYTES = 8 * CHUNK_BYTES
# The status, or the codes of Ceph and MinIO. S3 itself is never full.
_FULL = re.compile(r"507 Insufficient Storage|QuotaExceeded|StorageFull")


class _Piece(NamedTuple):
    path: str
    start: int
    end: int


class S3Blobs(Blobs):
    def __init__(self, url: str) -> None:
        """The endpoint, the region and the credentials come from the AWS_* variables."""
        if not url.startswith("s3://"):
            raise StoreError("FLOPGATE_STORAGE_URL must be written like s3://bucket/prefix")
        try:
            self._bucket = S3Store.from_url(
                url,
                client_options={"allow_http": True},
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=30)},
            )
        except BaseError as error:
            raise StoreError(f"FLOPGATE_STORAGE_URL cannot be used: {_cause(error)}") from error

    def log_names(self) -> AsyncIterator[str]:
        return self._names("logs")

    def archive_names(self) -> AsyncIterator[str]:
        return self._names("archives")

    async def log_size(self, attempt_id: str) -> int:
        pieces = await self._pieces(attempt_id, 0)
        return pieces[-1].end if pieces else 0

    async def read_log(self, attempt_id: str, start: int, end: int) -> AsyncIterator[bytes]:
        pieces = [piece for piece in await self._pieces(attempt_id, start) if piece.start < end]
        for first in range(0, len(pieces), PIECES_AT_ONCE):
            batch = pieces[first : first + PIECES_AT_ONCE]
            contents = await asyncio.gather(*(self._get(piece.path) for piece in batch))
            for piece, content in zip(batch, contents, strict=True):
                if start < min(piece.end, end):
                    at = piece.end - len(content)  # It may have been replaced since the listing.
                    yield content[start - at : end - at]
                    start = piece.end

    async def append_log(self, attempt_id: str, offset: int, chunk: bytes) -> int:
        latest = await self._pieces(attempt_id, offset)
        if offset and not latest:
            return await self.log_size(attempt_id)
        size, end = latest[-1].end if latest else 0, offset + len(chunk)
        if end > size:
            with _reaching_the_store():
                await self._bucket.put_async(_piece_path(attempt_id, end), chunk)
        return max(size, end)

    async def discard_logs(self, attempt_ids: Sequence[str]) -> None:
        for attempt_id in attempt_ids:
            await self._delete([piece.path for piece in await self._pieces(attempt_id, 0)])

    async def archive_size(self, name: str) -> int | None:
        with _reaching_the_store(), suppress(FileNotFoundError):
            return (await self._bucket.head_async(f"archives/{name}"))["size"]
        return None

    async def read_archive(self, name: str) -> AsyncIterator[bytes]:
        # By ranges, since a slow reader would outlast the time limit of a single request.
        size = await self.archive_size(name) or 0
        for at in range(0, size, PART_BYTES):
            with _reaching_the_store():
                part = await self._bucket.get_range_async(
                    f"archives/{name}", start=at, end=min(at + PART_BYTES, size)
                )
            yield bytes(part)

    async def write_archive(self, name: str, chunks: AsyncIterable[bytes]) -> int:
        size = 0

        async def counted() -> AsyncIterator[bytes]:
            nonlocal size
            async for chunk in chunks:
                size += len(chunk)
                yield chunk

        with _reaching_the_store():
            await self._bucket.put_async(
                f"archives/{name}", counted(), chunk_size=PART_BYTES, max_concurrency=2
            )
        return size

    async def discard_archives(self, names: Sequence[str]) -> None:
        await self._delete([f"archives/{name}" for name in names])

    async def _names(self, folder: str) -> AsyncIterator[str]:
        """Keys are listed in order, so a log's pieces come together."""
        last = None
        with _reaching_the_store():
            async for page in self._bucket.list(folder):
                for each in page:
                    if (name := each["path"].removeprefix(folder)[1:].partition("/")[0]) != last:
                        yield (last := name)

    async def _pieces(self, attempt_id: str, reaching: int) -> list[_Piece]:
        """Those that end at this offset or later, in order."""
        after = _piece_path(attempt_id, max(reaching - 1, 0))
        with _reaching_the_store():
            listed = await self._bucket.list(f"logs/{attempt_id}", offset=after).collect_async()
        ends = sorted((int(o["path"].rpartition("/")[2]), o["size"], o["path"]) for o in listed)
        return [_Piece(path, end - size, end) for end, size, path in ends]

    async def _get(self, path: str) -> bytes:
        with _reaching_the_store():
            return bytes(await (await self._bucket.get_async(path)).bytes_async())

    async def _delete(self, paths: list[str]) -> None:
        if paths:
            with _reaching_the_store():
                await self._bucket.delete_async(paths)


def _piece_path(attempt_id: str, end: int) -> str:
    return f"logs/{attempt_id}/{end:012}"


@contextmanager
def _reaching_the_store() -> Iterator[None]:
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        if _FULL.search(str(error)):
            raise FullError(f"The object store is full: {_cause(error)}") from error
        raise TryAgainError(f"The object store failed: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0]
