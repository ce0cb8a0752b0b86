"""Logs and archives, as files under the data folder."""

import asyncio
from collections.abc import AsyncIterable
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile


class TooLargeError(Exception):
    pass


class ChecksumError(Exception):
    pass


class Blobs:
    def __init__(self, data_dir: Path) -> None:
        self._logs, self._archives = data_dir / "logs", data_dir / "archives"
        self._logs.mkdir(exist_ok=True)
        self._archives.mkdir(exist_ok=True)

    def log(self, attempt_id: str) -> Path:
        return self._logs / f"{attempt_id}.log"

    def append_log(self, attempt_id: str, offset: int, chunk: bytes) -> int:
        """Adds what is new in the chunk, unless it would leave a gap. Returns the log's size."""
        with self.log(attempt_id).open("ab") as log:
            if offset <= log.tell():
                log.write(chunk[log.tell() - offset :])
            return log.tell()

    def archive(self, name: str) -> Path:
        return self._archives / name

    async def receive(
        self, name: str, chunks: AsyncIterable[bytes], checksum: str, limit: int
    ) -> int:
        """Stores the whole archive or nothing. Returns its size."""
        hashed = sha256()
        with NamedTemporaryFile(dir=self._archives, prefix="partial-", delete=False) as partial:
            try:
                async for chunk in chunks:
                    if partial.tell() + len(chunk) > limit:
                        raise TooLargeError(f"an archive may have at most {limit:,} bytes")
                    hashed.update(chunk)
                    await asyncio.to_thread(partial.write, chunk)
                if hashed.hexdigest() != checksum:
                    raise ChecksumError("the archive does not match its checksum")
                partial.flush()
                Path(partial.name).replace(self.archive(name))
                return partial.tell()
            finally:
                Path(partial.name).unlink(missing_ok=True)

    def discard(self, names: list[str]) -> None:
        for name in names:
            self.archive(name).unlink(missing_ok=True)
