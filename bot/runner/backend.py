"""What a job needs from outside: from the server, or with `flopgate run` from local folders."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from bot.protocol import ArtifactRef


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None = field(default=None, repr=False)


class Backend(Protocol):
    async def remote(self) -> Remote:
        """Where to fetch commits from, with a fresh token."""

    async def store_artifacts(self, archive: Path) -> None: ...

    async def fetch_artifacts(self, ref: ArtifactRef, archive: Path) -> None: ...

    async def store_cache(self, key: str, archive: Path) -> None: ...

    async def fetch_cache(self, key: str, archive: Path) -> bool:
        """False for a miss."""

    async def pin_image(self, image: str, digest: str | None) -> str | None:
        """Offers a digest, or with None only asks. Returns the one that the whole run uses."""
