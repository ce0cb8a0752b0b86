"""Connections to SQLite, to PostgreSQL and to the blobs."""

import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import aiosqlite
from sqlalchemy import URL, Connection, event, exc
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from bot.store.blobs.base import Blobs
from bot.store.blobs.folder import FolderBlobs
from bot.store.errors import FullError, StoreError, TryAgainError

CONNECTIONS = 10
TIMEOUT_SECONDS = 30

_TRANSIENT_IN_SQLITE = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR")
# Classes of SQLSTATE: connection, idle too long, deadlock, disk or memory, shutdown, input/output.
_TRANSIENT_IN_POSTGRESQL = ("08", "25P03", "40", "53", "57", "58")
_DISK_FULL_IN_POSTGRESQL = "53100"

# libpq's keys that asyncpg lacks, and would send to the server as settings. These only tune.
_TUNING_KEYS = (
    *("connect_timeout", "fallback_application_name", "load_balance_hosts", "tcp_user_timeout"),
    *("keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval"),
    *("gssdelegation", "sslcompression", "sslsni"),
)
# These can demand a protection, so each has the values that demand none.
_DEMANDING_KEYS = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "requiressl": ("0",),
    **dict.fromkeys(("hostaddr", "require_auth", "requirepeer", "sslcrldir"), ("",)),
}


class _Sqlite(aiosqlite.Connection):
    """Goes to its thread only for what can wait: the write lock, and the commit.

    A statement in between takes microseconds, and its four trips to the thread a millisecond.
    """

    def __init__(self, path: Path) -> None:
        options: Any = {"timeout": TIMEOUT_SECONDS, "isolation_level": None}
        super().__init__(partial(sqlite3.connect, path, check_same_thread=False, **options), 64)
        self._thread.daemon = True

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        on_cursor = isinstance(getattr(fn, "__self__", None), sqlite3.Cursor)
        if fn == self._conn.cursor or (on_cursor and self.in_transaction):
            return fn(*args, **kwargs)
        return await super()._execute(fn, *args, **kwargs)  # type: ignore[no-untyped-call]


def sqlite(path: Path) -> AsyncEngine:
    # One connection: writers that queue here are far quicker than writers that poll a file lock.
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(path)),
        async_creator=partial(_Sqlite, path),
        pool_size=1,
        max_overflow=0,
        pool_reset_on_return=None,
        hide_parameters=True,
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        cursor = connection.cursor()
        cursor.execute("PRAGMA journal_mode = WAL")
        cursor.execute("PRAGMA foreign_keys = ON")
        cursor.close()

    @event.listens_for(engine.sync_engine, "begin")
    def lock(connection: Connection) -> None:
        # Take the write lock first, so that another process cannot slip in after a read.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def sqlite_reader(path: Path) -> AsyncEngine:
    """It reads in a thread and takes no lock, so a long query holds up no writer."""
    url = URL.create("sqlite+aiosqlite", database=str(path))
    return create_async_engine(url, pool_size=1, max_overflow=0, hide_parameters=True)


def postgresql(url: str, connections: int = CONNECTIONS) -> AsyncEngine:
    if not url.startswith(("postgres://", "postgresql://")):
        raise StoreError("FLOPGATE_DATABASE_URL must start with postgresql:// or postgres://")
    url = _for_asyncpg(url)
    import asyncpg  # Only here, so that a server on SQLite does not hold it in memory.

    async def connect() -> Any:
        try:
            # asyncpg reads the URL itself, since it knows `sslmode` and most of libpq's keys.
            connection = await asyncpg.connect(
                url, timeout=TIMEOUT_SECONDS, command_timeout=2 * TIMEOUT_SECONDS
            )
            # A frozen process must not keep its locks.
            await connection.execute(
                f"SET idle_in_transaction_session_timeout = '{TIMEOUT_SECONDS}s'"
            )
        except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError, ValueError) as error:
            raise ConnectionError(f"cannot connect to PostgreSQL: {error}") from error
        return connection

    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect,
        isolation_level="READ COMMITTED",
        pool_size=connections,
        max_overflow=0,
        hide_parameters=True,
    )

    @event.listens_for(engine.sync_engine, "checkout")
    def replace_if_closed(connection: Any, *_: Any) -> None:
        """After a restart of PostgreSQL. Unlike a ping, this costs no round trip."""
        if connection.driver_connection.is_closed():
            raise exc.DisconnectionError

    return engine


def _for_asyncpg(url: str) -> str:
    address, _, query = url.partition("?")
    pairs = {part: unquote(part).partition("=")[::2] for part in query.split("&") if part}
    # Channel binding shows that nobody is in the middle, and so does a verified certificate.
    verified = ("sslmode", "verify-full") in pairs.values()
    for key, value in pairs.values():
        is_binding = (key, value) == ("channel_binding", "require")
        if value not in _DEMANDING_KEYS.get(key, (value,)) and not (is_binding and verified):
            advice = "Remove it, or also write sslmode=verify-full" if is_binding else "Remove it"
            raise StoreError(
                f"The database's URL has {key}={value}, which Flopgate's driver lacks. {advice}."
            )
    kept = [
        part for part, (key, _) in pairs.items() if key not in (*_TUNING_KEYS, *_DEMANDING_KEYS)
    ]
    return f"{address}?{'&'.join(kept)}" if kept else address


def open_blobs(data_dir: Path, storage_url: str | None) -> Blobs:
    if storage_url:
        from bot.store.blobs.s3 import S3Blobs  # Only here, since its library takes memory.

        return S3Blobs(storage_url)
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FolderBlobs(data_dir)


@asynccontextmanager
async def begin(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    """A transaction, in which a failure that may pass is a TryAgainError."""
    try:
        async with engine.begin() as connection:
            yield connection
    except exc.DBAPIError as error:
        if not is_transient(error):
            raise
        kind = FullError if _is_full(error) else TryAgainError
        raise kind(f"The database failed: {error.orig}") from error
    except (ConnectionError, TimeoutError, exc.TimeoutError) as error:
        raise TryAgainError(f"The database is away: {str(error) or 'no response'}") from error


def is_transient(error: exc.DBAPIError) -> bool:
    """Whether the same transaction could succeed later."""
    return (
        error.connection_invalidated
        or getattr(error.orig, "sqlite_errorname", "").startswith(_TRANSIENT_IN_SQLITE)
        or (getattr(error.orig, "sqlstate", None) or "").startswith(_TRANSIENT_IN_POSTGRESQL)
    )


def _is_full(error: exc.DBAPIError) -> bool:
    in_sqlite = getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL"
    return in_sqlite or getattr(error.orig, "sqlstate", None) == _DISK_FULL_IN_POSTGRESQL
