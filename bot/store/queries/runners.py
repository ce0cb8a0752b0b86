"""The registered runners, and the state of their machines."""

import time
from hashlib import sha256
from secrets import token_urlsafe
from typing import Any

from pydantic import Field
from sqlalchemy import ColumnElement, select, update

from bot.model import Runner
from bot.model.gpu_records import AvoidedNode, GpuRecord
from bot.protocol import Health
from bot.store.queries.base import Queries
from bot.store.tables import runners

_NO_PREVIOUS_TOKEN = {"previous_token_hash": None, "previous_token_until": None}


class RunnerRecord(Runner):
    """A runner's row: its health, its GPUs' records, and whether it takes jobs."""

    health: Health = Health()
    records: dict[str, GpuRecord] = Field(default_factory=dict)
    """By GPU id."""
    drained: str | None = None
    """The operator's reason."""
    listening_until: float = 0
    """Until when it is asking for work."""
    declines: int = 0
    """How many jobs in a row it has turned down."""
    backoff_until: float = 0
    previous_token_until: float | None = None
    preparing: list[str] = Field(default_factory=list)
    """The attempts that it was last told to prepare. Some may have left the queue since."""
    avoided_nodes: dict[str, AvoidedNode] = Field(default_factory=dict)

    def avoided_at(self, now: float) -> dict[str, AvoidedNode]:
        return {name: node for name, node in self.avoided_nodes.items() if node.until > now}

    def record(self, gpu_id: str) -> GpuRecord:
        return self.records.get(gpu_id, GpuRecord())


class Runners(Queries):
    async def register(self, name: str, repositories: list[str]) -> str:
        """Returns the runner's token. An earlier token of that name stops working."""
        token = new_token()
        values = {"token_hash": digest(token), "repositories": repositories, "preparing": []}
        await self._upsert(runners, {"name": name}, **values, **_NO_PREVIOUS_TOKEN)
        return token

    async def rotate(self, name: str, previous_until: float) -> str | None:
        """Returns the next token. None if the runner has no token, or two that work."""
        token, has_one = new_token(), runners.c.token_hash.is_not(None) & ~_has_previous_token()
        row = update(runners).filter_by(name=name).where(has_one).values(token_hash=digest(token))
        row = row.values(previous_token_hash=runners.c.token_hash)
        return (
            token if await self._change(row.values(previous_token_until=previous_until)) else None
        )

    async def revoke(self, name: str) -> bool:
        row = update(runners).where(runners.c.name == name, runners.c.token_hash.is_not(None))
        return await self._change(row.values(token_hash=None, **_NO_PREVIOUS_TOKEN))

    async def revoke_previous(self, name: str) -> bool:
        row = update(runners).filter_by(name=name).where(_has_previous_token())
        return await self._change(row.values(_NO_PREVIOUS_TOKEN))

    async def with_token(self, token: str) -> RunnerRecord | None:
        if runner := await self._find(RunnerRecord, runners, token_hash=digest(token)):
            return runner
        rotated = select(runners).filter_by(previous_token_hash=digest(token))
        return await self._one(RunnerRecord, rotated.where(_has_previous_token()))

    async def all(self) -> list[RunnerRecord]:
        registered = select(runners).where(runners.c.token_hash.is_not(None))
        return await self._all(RunnerRecord, registered.order_by(runners.c.name))

    async def names(self) -> set[str]:
        registered = select(runners.c.name).where(runners.c.token_hash.is_not(None))
        return set(await self._values(registered))

    async def lock(self, name: str) -> RunnerRecord:
        """Nobody else changes the machine, or claims its GPUs, until the transaction ends."""
        row = await self._row(select(runners).filter_by(name=name).with_for_update())
        return RunnerRecord.model_validate(row)

    async def lock_quarantines(self) -> None:
        """So that two strikes do not each quarantine the last GPU that can be spared."""
        await self._advisory_lock("quarantines")

    async def change(self, name: str, **values: Any) -> None:
        await self._change(update(runners).filter_by(name=name).values(values))

    async def stop_listening(self, name: str, *, planned: float, at: float) -> None:
        """Does nothing if a later request for work has begun."""
        same_request = update(runners).filter_by(name=name, listening_until=planned)
        await self._change(same_request.values(listening_until=at))


def _has_previous_token() -> ColumnElement[bool]:
    until = runners.c.previous_token_until
    return until.is_not(None) & (until > time.time())


def new_token() -> str:
    return f"fg_{token_urlsafe(32)}"


def digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
