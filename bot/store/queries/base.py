"""The base of the query classes, and the statements that they share."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Executable,
    Select,
    Table,
    bindparam,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.model import JobRef

M = TypeVar("M", bound=BaseModel)
Insert = postgresql.Insert | sqlite.Insert
Row = dict[str, Any]


class Queries:
    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection

    async def _rows(self, statement: Executable, **bound: Any) -> list[Row]:
        result = await self._connection.execute(statement, bound)
        names = list(result.keys())  # Pydantic reads a dict several times quicker than a mapping.
        return [dict(zip(names, row, strict=True)) for row in result.all()]

    async def _row(self, statement: Executable, **bound: Any) -> Row | None:
        return next(iter(await self._rows(statement, **bound)), None)

    async def _all(self, kind: type[M], statement: Executable, **bound: Any) -> list[M]:
        return [kind.model_validate(row) for row in await self._rows(statement, **bound)]

    async def _one(self, kind: type[M], statement: Executable, **bound: Any) -> M | None:
        row = await self._row(statement, **bound)
        return kind.model_validate(row) if row else None

    async def _find(self, kind: type[M], table: Table, **keys: Any) -> M | None:
        return await self._one(kind, lookup(kind, table, *keys), **keys)

    async def _get(self, kind: type[M], table: Table, **keys: Any) -> M:
        [found] = await self._all(kind, lookup(kind, table, *keys), **keys)
        return found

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
        """The statement is built once for each `refine`."""
        if rows:
            statement = _refined(table, _is_shared(self._connection), refine)
            await self._connection.execute(statement, rows)

    def _insert(self, table: Table) -> Insert:
        return _insert(table, _is_shared(self._connection))

    async def _advisory_lock(self, topic: str) -> None:
        await advisory_lock(self._connection, topic)


@cache
def lookup(kind: type[BaseModel], table: Table, *keys: str) -> Select[Any]:
    """The columns that `kind` has, by keys that are bound later.

    It is built once, since building a statement costs more than running it.
    """
    columns = [column for column in table.c if column.name in kind.model_fields]
    return select(*columns).filter_by(**{key: bindparam(key) for key in keys})


def unindexed(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """The same value, hidden from SQLite's planner, which knows nothing of what is rare."""
    return func.coalesce(column, column)


def of_job(table: Table, job: JobRef) -> ColumnElement[bool]:
    return (table.c.job_key == job.key) | (table.c.job_key.is_(None) & (table.c.job == job.name))


def in_history_of(table: Table, job: JobRef, *, any_leg: bool = False) -> ColumnElement[bool]:
    """Across commits a matrix value may differ, as an image's tag does, under one name."""
    prefix = "".join(job.key.partition("\t")[:2])
    same_id = func.substr(table.c.job_key, 1, len(prefix)) == prefix
    return of_job(table, job) | (same_id if any_leg else same_id & (table.c.job == job.name))


async def advisory_lock(connection: AsyncConnection, topic: str) -> None:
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
