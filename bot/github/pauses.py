"""The pause after a rate limit, which all of a server's processes keep."""

import asyncio
from collections.abc import Callable
from typing import Protocol

READ_EVERY_SECONDS = 1
MAX_SHARED_SECONDS = 3600
"""GitHub's limits last an hour at most, and no restart would end a pause that is wrongly longer."""
THE_APP = 0
"""Stands for an installation's id in the App's own requests."""


class PauseStore(Protocol):
    """Where the processes share their pauses. It may wait for a database transaction."""

    async def until(self, installation_id: int) -> float: ...
    async def extend(self, installation_id: int, until: float) -> None: ...


class RequestPause:
    """Until when one identity sends nothing. Without a store, it holds for this process alone."""

    def __init__(
        self,
        clock: Callable[[], float],
        store: PauseStore | None = None,
        installation_id: int = THE_APP,
    ) -> None:
        self._clock, self._store, self._installation_id = clock, store, installation_id
        self._until = self._next_read = 0.0
        self._reading = asyncio.Lock()

    async def seconds_left(self) -> float:
        async with self._reading:
            if self._store and self._clock() >= max(self._until, self._next_read):
                stored = await self._store.until(self._installation_id)
                self._until = max(self._until, stored)
                self._next_read = self._clock() + READ_EVERY_SECONDS
        return max(0, self._until - self._clock())

    def begin_here(self, seconds: float) -> None:
        self._until = max(self._until, self._clock() + seconds)

    async def begin_everywhere(self, seconds: float) -> None:
        self.begin_here(seconds)
        if self._store:
            until = self._clock() + min(seconds, MAX_SHARED_SECONDS)
            await self._store.extend(self._installation_id, until)
