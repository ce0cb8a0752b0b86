"""The interface to logs and archives, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from hashlib import sha256

CHUNK_BYTES = 2**20


class TooLargeError(Exception):
    pass


class ChecksumError(Exception):
    pass


class Blobs(ABC):
    @abstractmethod
    def log_names(self) -> AsyncIterator[str]: ...

    @abstractmethod
    def archive_names(self) -> AsyncIterator[str]: ...

    @abstractmethod
    async def log_size(self, attempt_id: str) -> int:
        """Zero until the job prints something, and once its log is discarded."""

    @abstractmethod
    def read_log(self, attempt_id: str, start: int, end: int) -> AsyncIterator[bytes]:
        """The bytes from `start` up to `end`, which is at most the log's size."""

    @abstractmethod
    async def append_log(self, attempt_id: str, offset: int, chunk: bytes) -> int:
        """Adds what is new in the chunk, unless it would leave a gap. Returns the log's size."""

    @abstractmethod
    async def discard_logs(self, attempt_ids: Sequence[str]) -> None: ...

    @abstractmethod
    async def archive_size(self, name: str) -> int | None:
        """None if there is no such archive."""

    @abstractmethod
    def read_archive(self, name: str) -> AsyncIterator[bytes]: ...

    @abstractmethod
    async def write_archive(self, name: str, chunks: AsyncIterable[bytes]) -> int:
        """Stores all the chunks or, if they end in an error, nothing. Returns their size."""

    @abstractmethod
    async def discard_archives(self, names: Sequence[str]) -> None: ...


async def verified(chunks: AsyncIterable[bytes], checksum: str, limit: int) -> AsyncIterator[bytes]:
    """The same chunks, ending in an error if they pass the limit or miss the checksum."""
    hashed, size = sha256(), 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise TooLargeError(f"an archive may have at most {limit:,} bytes")
        hashed.update(chunk)
        yield chunk
    if hashed.hexdigest() != checksum:
        raise ChecksumError("the archive does not match its checksum")
