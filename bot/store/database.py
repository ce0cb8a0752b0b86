"""Opens the database, brings it up to date, and hands out transactions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from bot.store.acts import Acts
from bot.store.attempts import Attempts
from bot.store.blobs import Blobs
from bot.store.caches import Caches
from bot.store.flakes import Flakes
from bot.store.folder_blobs import FolderBlobs
from bot.store.leases import Leases
from bot.store.overview import Overview
from bot.store.pauses import Pauses
from bot.store.queue import Queue
from bot.store.repositories import Repositories
from bot.store.retention import Retention
from bot.store.runners import Runners
from bot.store.runs import Runs
from bot.store.secrets import Secrets
from bot.store.sent import Sent
from bot.store.subjects import Subjects
from bot.store.vitals import Vitals


class StoreError(Exception):
    pass


class Transaction:
    def __init__(self, connection: AsyncConnection) -> None:
        self.acts = Acts(connection)
        self.attempts = Attempts(connection)
        self.caches = Caches(connection)
        self.flakes = Flakes(connection)
        self.leases = Leases(connection)
        self.overview = Overview(connection)
        self.pauses = Pauses(connection)
        self.queue = Queue(connection)
        self.repositories = Repositories(connection)
        self.retention = Retention(connection)
        self.runners = Runners(connection)
        self.runs = Runs(connection)
        self.secrets = Secrets(connection)
        self.sent = Sent(connection)
        self.subjects = Subjects(connection)
        self.vitals = Vitals(connection)


class Store:
    def __init__(self, engine: AsyncEngine, blobs: Blobs) -> None:
        self.engine = engine
        self.blobs = blobs

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Keep it short, and never nest two: SQLite has one connection."""
        async with self.engine.begin() as connection:
            yield Transaction(connection)


@asynccontextmanager
async def open_store(data_dir: Path) -> AsyncIterator[Store]:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = _sqlite(data_dir / "flopgate.db")
    try:
        async with engine.begin() as connection:
            await connection.run_sync(_migrate)
        yield Store(engine, FolderBlobs(data_dir))
    finally:
        await engine.dispose()


def _sqlite(path: Path) -> AsyncEngine:
    url = URL.create("sqlite+aiosqlite", database=str(path))
    # One connection: writers that queue here are far quicker than writers that poll a file lock.
    engine = create_async_engine(
        url, pool_size=1, max_overflow=0, pool_reset_on_return=None, connect_args={"timeout": 30}
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None
        cursor = connection.cursor()
        cursor.execute("PRAGMA journal_mode = WAL")
        cursor.execute("PRAGMA foreign_keys = ON")
        cursor.close()

    @event.listens_for(engine.sync_engine, "begin")
    def begin(connection: Connection) -> None:
        # Take the write lock first, so that another process cannot slip in after a read.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _migrate(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "bot.store:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise StoreError(f"The database was written by a newer Flopgate: {error}") from error
