"""When each archive is to be deleted.

It is noted before the archive is written, and forgotten after it is gone, so that neither a crash
nor an outage of the storage leaves one behind.
"""

from collections.abc import Collection

from sqlalchemy import delete, select

from bot.store.queries import Queries
from bot.store.tables import disposals

AT_A_TIME = 500


class Disposals(Queries):
    async def plan(self, name: str, at: float) -> None:
        await self._upsert(disposals, {"name": name}, due_at=at)

    async def due(self, now: float) -> list[str]:
        names = select(disposals.c.name).where(disposals.c.due_at <= now)
        return await self._values(names.limit(AT_A_TIME))

    async def forget(self, names: Collection[str]) -> None:
        await self._change(delete(disposals).where(disposals.c.name.in_(names)))
