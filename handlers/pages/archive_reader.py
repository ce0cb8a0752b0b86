"""Reads the files of a stored `.tar.gz` as it streams by, in flat memory."""

import asyncio
import io
import zlib
from collections.abc import AsyncIterator

from bot import tar
from bot.store.blobs.base import CHUNK_BYTES

MAX_LISTED_MEMBERS = 2000
MAX_SKIPPED_BYTES = 2**30
"""gzip has no index, so reaching a file takes unpacking all that comes before it."""

_HEADER_BYTES = 2**17  # More than `tar.members` reads for one member.


class ArchiveReader:
    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self.is_whole = False
        """`members` has come to the archive's end, and not to a limit."""
        self._pieces = _unpacked(chunks)
        self._buffer = io.BytesIO()
        self._unread = 0

    async def members(self) -> AsyncIterator[tar.Member]:
        """Files and links. Raises `tar.DamagedError`."""
        members, skipped = tar.members(self._buffer), 0
        for _ in range(MAX_LISTED_MEMBERS):
            async for _data in self.contents():
                pass
            await self._fill(_HEADER_BYTES)
            if (member := next(members, None)) is None:
                self.is_whole = True
                return
            self._unread = member.size
            if member.kind != tar.FOLDER:
                yield member
            if (skipped := skipped + member.size) > MAX_SKIPPED_BYTES:
                return

    async def contents(self) -> AsyncIterator[bytes]:
        """Those of the latest member."""
        while self._unread:
            await self._fill(1)
            if not (data := self._buffer.read(self._unread)):
                raise tar.DamagedError("it ends too early")
            self._unread -= len(data)
            yield data

    async def _fill(self, size: int) -> None:
        while len(self._buffer.getbuffer()) - self._buffer.tell() < size:
            if (piece := await anext(self._pieces, None)) is None:
                return
            rest = self._buffer.read()
            self._buffer.seek(0)
            self._buffer.truncate(self._buffer.write(rest + piece))
            self._buffer.seek(0)


async def _unpacked(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    gzip = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        async for chunk in chunks:
            left = chunk
            while piece := await asyncio.to_thread(gzip.decompress, left, CHUNK_BYTES):
                left = gzip.unconsumed_tail
                yield piece
            if gzip.eof:
                return
    except zlib.error as error:
        raise tar.DamagedError(str(error)) from error
