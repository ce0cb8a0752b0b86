"""The registered runners."""

from sqlalchemy import select, update

from bot.model import Runner
from bot.protocol import Offer
from bot.store.queries import Queries
from bot.store.tables import runners
from bot.store.tokens import digest, new_token


class Runners(Queries):
    async def register(self, name: str, repositories: list[str]) -> str:
        """Returns the runner's token. An earlier token of that name stops working."""
        token = new_token()
        await self._upsert(
            runners, {"name": name}, token_hash=digest(token), repositories=repositories
        )
        return token

    async def revoke(self, name: str) -> bool:
        row = update(runners).where(runners.c.name == name, runners.c.token_hash.is_not(None))
        return await self._change(row.values(token_hash=None))

    async def with_token(self, token: str) -> Runner | None:
        return await self._one(Runner, select(runners).filter_by(token_hash=digest(token)))

    async def all(self) -> list[Runner]:
        registered = select(runners).where(runners.c.token_hash.is_not(None))
        return await self._all(Runner, registered.order_by(runners.c.name))

    async def seen(self, runner_id: int, offer: Offer, now: float) -> None:
        row = update(runners).where(runners.c.id == runner_id)
        await self._change(row.values(offer=offer, seen_at=now))
