"""The tokens of the API. Only their digests are stored."""

from enum import StrEnum

from sqlalchemy import delete, select, update

from bot.model import Value
from bot.store.queries.base import Queries
from bot.store.queries.runners import digest, new_token
from bot.store.tables import api_tokens


class Role(StrEnum):
    """What a token may do. Each includes those before it."""

    READ = "read"
    OPERATE = "operate"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class ApiToken(Value):
    name: str
    role: Role
    repositories: list[str]
    """Globs."""
    created_at: float
    expires_at: float | None
    used_at: float | None = None


class ApiTokens(Queries):
    async def add(self, record: ApiToken) -> str | None:
        """Returns the token, or None if the name is taken."""
        token = new_token()
        is_new = await self._insert_new(api_tokens, **dict(record), token_hash=digest(token))
        return token if is_new else None

    async def with_token(self, token: str) -> ApiToken | None:
        return await self._find(ApiToken, api_tokens, token_hash=digest(token))

    async def all(self) -> list[ApiToken]:
        return await self._all(ApiToken, select(api_tokens).order_by(api_tokens.c.name))

    async def note_use(self, name: str, now: float) -> None:
        await self._change(update(api_tokens).filter_by(name=name).values(used_at=now))

    async def remove(self, name: str) -> bool:
        return await self._change(delete(api_tokens).filter_by(name=name))
