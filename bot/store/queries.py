"""What the query classes share."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import BigInteger, Executable, RowMapping, Table, func, literal, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

M = TypeVar("M", bound=BaseModel)
Insert = postgresql.Insert | sqlite.Insert


class Queries:
    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection

    async def _rows(self, statement: Executable) -> Sequence[RowMapping]:
        return (await self._connection.execute(statement)).mappings().all()

    async def _row(self, statement: Executable) -> RowMapping | None:
        return (await self._connection.execute(statement)).mappings().first()

    async def _all(self, kind: type[M], statement: Executable) -> list[M]:
        return [kind.model_validate(row) for row in await self._rows(statement)]

    async def _one(self, kind: type[M], statement: Executable) -> M | None:
        row = await self._row(statement)
        return kind.model_validate(row) if row else None

    async def _value(self, statement: Executable) -> Any:
        return await self._connection.scalar(statement)

    async def _values(self, statement: Executable) -> list[Any]:
        return list(await self._connection.scalars(statement))

    async def _change(self, statement: Executable) -> bool:
        """Whether any row changed."""
        return (await self._connection.execute(statement)).rowcount > 0

    async def _insert_new(self, table: Table, **values: Any) -> bool:
        """False if such a row is there already."""
        return await self._change(self._insert(table).values(values).on_conflict_do_nothing())

    async def _upsert(self, table: Table, key: dict[str, Any], **values: Any) -> None:
        insert = self._insert(table).values(key | values)
        await self._change(insert.on_conflict_do_update(index_elements=list(key), set_=values))

    async def _insert_each(
        self, table: Table, refine: Callable[[Insert], Insert], rows: Sequence[Mapping[str, Any]]
    ) -> None:
        """The statement is built once for each `refine`, since that costs more than running it."""
        if rows:
            statement = _refined(table, _is_shared(self._connection), refine)
            await self._connection.execute(statement, rows)

    def _insert(self, table: Table) -> Insert:
        return _insert(table, _is_shared(self._connection))

    async def _alone(self, topic: str) -> None:
        await be_alone(self._connection, topic)


async def be_alone(connection: AsyncConnection, topic: str) -> None:
    """A lock on something that is no single row, until the transaction ends."""
    if _is_shared(connection):
        number = int.from_bytes(sha256(topic.encode()).digest()[:8], signed=True)
        await connection.execute(select(func.pg_advisory_xact_lock(literal(number, BigInteger))))


def _insert(table: Table, shared: bool) -> Insert:
    return postgresql.insert(table) if shared else sqlite.insert(table)


@cache
def _refined(table: Table, shared: bool, refine: Callable[[Insert], Insert]) -> Insert:
    return refine(_insert(table, shared))


def _is_shared(connection: AsyncConnection) -> bool:
    """SQLite runs one transaction at a time."""
    return connection.dialect.name == "postgresql"
