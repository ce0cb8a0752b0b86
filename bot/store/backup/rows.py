"""Copies every table between a server's database and a back-up's SQLite file.

The tables are those that the databases have, not those of `bot.store.tables`. So any earlier
version's can be copied, and no stored JSON is parsed.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, MetaData, Table, create_engine, func, insert, select
from sqlalchemy.pool import NullPool

from bot.store.errors import StoreError
from bot.store.schema import VERSION_TABLE, migrate, revision_of
from bot.store.tables import metadata

ROWS_AT_A_TIME = 50
"""Few, since one may hold megabytes."""


def save_rows(database: Connection, file: Path) -> None:
    """From one snapshot, which holds up no writer. The database is not changed."""
    snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
    database.exec_driver_sql(snapshot if _is_postgresql(database) else "BEGIN")
    if (revision := revision_of(database)) is None:
        raise StoreError("The database has no tables of Flopgate's. Use the server's settings.")
    with _opened(file, "mode=rw") as copy:
        migrate(copy, revision)
        _copy(database, copy)
        database.rollback()  # Or PostgreSQL might find it idle while a large file goes to disk.


def refuse_restore(database: Connection, file: Path) -> None:
    """Raises StoreError if the file is a newer version's, or the database has data."""
    with _opened(file, "immutable=1") as copy:
        revision_of(copy, "The back-up")
    revision_of(database)
    for table in _tables(database).values():
        if table.name in metadata.tables and database.execute(select(table).limit(1)).first():
            raise StoreError(
                f"The database has data, in its table {table.name}. Stop the server, and move "
                "its data folder aside or name a new database."
            )


def load_rows(database: Connection, file: Path) -> None:
    """Builds the tables as they were at the back-up, fills them, and brings them up to date."""
    refuse_restore(database, file)
    if revision_of(database):  # Any command that opens a database makes its tables.
        migrate(database)
        metadata.drop_all(database)
        Table(VERSION_TABLE, MetaData()).drop(database)
    with _opened(file, "immutable=1") as copy:
        migrate(database, revision_of(copy) or "head")
        _copy(copy, database)
    migrate(database)


def _copy(source: Connection, target: Connection) -> None:
    """Only the tables that both have: a database on PostgreSQL may hold other programs' too."""
    originals = _tables(source)
    for name, table in _tables(target).items():
        if name in originals:
            rows = select(originals[name]).execution_options(yield_per=ROWS_AT_A_TIME)
            with source.execute(rows) as result:
                for batch in result.mappings().partitions():
                    target.execute(insert(table), [dict(row) for row in batch])
            _advance_sequence(target, table)


def _advance_sequence(database: Connection, table: Table) -> None:
    """PostgreSQL does not notice the ids that it is given. Without rows, `setval` does nothing."""
    if _is_postgresql(database) and (column := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, column.name)
        database.execute(select(func.setval(sequence, func.max(column))))


def _tables(database: Connection) -> dict[str, Table]:
    """Each after those that it refers to."""
    found = MetaData()
    found.reflect(database)
    return {table.name: table for table in found.sorted_tables if table.name != VERSION_TABLE}


@contextmanager
def _opened(file: Path, options: str) -> Iterator[Connection]:
    """In one transaction. An immutable file needs no lock, so its folder may be read-only."""
    uri = f"{file.absolute().as_uri()}?{options}"
    engine = create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(uri, uri=True, isolation_level=None),
        poolclass=NullPool,
        hide_parameters=True,
    )
    with engine.begin() as connection:
        connection.exec_driver_sql("BEGIN")
        yield connection


def _is_postgresql(database: Connection) -> bool:
    return database.dialect.name == "postgresql"
