"""The index of cache archives."""

from collections.abc import Sequence

from sqlalchemy import delete, select, update

from bot.model import Value
from bot.store.queries import Queries
from bot.store.tables import caches


class CacheEntry(Value):
    blob: str
    sha256: str
    size: int


class Caches(Queries):
    async def use(
        self, repository_id: int, scopes: Sequence[str], key: str, now: float
    ) -> CacheEntry | None:
        """The entry of the first of these scopes that has the key."""
        for scope in scopes:
            row = update(caches).filter_by(repository_id=repository_id, scope=scope, key=key)
            if entry := await self._one(CacheEntry, row.values(used_at=now).returning(caches)):
                return entry
        return None

    async def add(
        self, repository_id: int, scope: str, key: str, entry: CacheEntry, now: float
    ) -> bool:
        """False if the key is taken: an entry never changes."""
        await self._alone(f"caches of {repository_id}")  # So that an eviction counts every entry.
        return await self._insert_new(
            caches, repository_id=repository_id, scope=scope, key=key, used_at=now, **dict(entry)
        )

    async def forget(self, blobs: Sequence[str]) -> None:
        await self._change(delete(caches).where(caches.c.blob.in_(blobs)))

    async def evict(self, repository_id: int, budget: int) -> list[str]:
        """Drops the least recently used entries beyond the budget, and names their blobs."""
        mine = select(caches).filter_by(repository_id=repository_id)
        evicted = []
        for entry in await self._all(CacheEntry, mine.order_by(caches.c.used_at.desc())):
            budget -= entry.size
            if budget < 0:
                evicted.append(entry.blob)
        await self.forget(evicted)
        return evicted
