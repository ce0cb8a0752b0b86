"""Opens the database, brings it up to date, and hands out transactions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from bot.settings import StorageSettings
from bot.store.blobs.base import Blobs
from bot.store.connections import begin, open_blobs, postgresql, sqlite, sqlite_reader
from bot.store.errors import FullError, StoreError, TryAgainError
from bot.store.queries.api_tokens import ApiTokens
from bot.store.queries.attempts import Attempts
from bot.store.queries.audit import AuditLog
from bot.store.queries.base import advisory_lock
from bot.store.queries.bisections import Bisections
from bot.store.queries.caches import Caches
from bot.store.queries.commands import CommandEvents
from bot.store.queries.dispatches import Dispatches
from bot.store.queries.flakes import Flakes
from bot.store.queries.github_writes import GitHubWrites
from bot.store.queries.leases import Leases
from bot.store.queries.locks import Locks
from bot.store.queries.metrics import MetricQueries, UsageQueries
from bot.store.queries.notifications import BranchStatuses, Destinations, Outbox
from bot.store.queries.pages import PageQueries
from bot.store.queries.queue import Queue
from bot.store.queries.reconcile_leases import ReconcileLease, ReconcileLeases
from bot.store.queries.repositories import Pauses, Repositories
from bot.store.queries.retention import ArchiveDeletions, Retention
from bot.store.queries.runners import Runners
from bot.store.queries.runs import Runs
from bot.store.queries.secrets import Secrets
from bot.store.queries.served_runs import ServedRuns
from bot.store.queries.shards import ShardHistory
from bot.store.queries.subjects import Subjects


class Transaction:
    """The query classes, bound to one transaction."""

    def __init__(self, connection: AsyncConnection) -> None:
        self.command_events = CommandEvents(connection)
        self.api_tokens = ApiTokens(connection)
        self.attempts = Attempts(connection)
        self.audit_log = AuditLog(connection)
        self.bisections = Bisections(connection)
        self.branch_statuses = BranchStatuses(connection)
        self.caches = Caches(connection)
        self.destinations = Destinations(connection)
        self.dispatches = Dispatches(connection)
        self.archive_deletions = ArchiveDeletions(connection)
        self.flakes = Flakes(connection)
        self.leases = Leases(connection)
        self.locks = Locks(connection)
        self.outbox = Outbox(connection)
        self.pages = PageQueries(connection)
        self.pauses = Pauses(connection)
        self.queue = Queue(connection)
        self.reconcile_leases = ReconcileLeases(connection)
        self.repositories = Repositories(connection)
        self.retention = Retention(connection)
        self.runners = Runners(connection)
        self.runs = Runs(connection)
        self.secrets = Secrets(connection)
        self.served_runs = ServedRuns(connection)
        self.shards = ShardHistory(connection)
        self.github_writes = GitHubWrites(connection)
        self.subjects = Subjects(connection)
        self.metrics = MetricQueries(connection)


@dataclass(frozen=True)
class Store:
    """The database and the blobs."""

    engine: AsyncEngine
    reader: AsyncEngine
    blobs: Blobs
    lease: ReconcileLease | None = None
    found_full: asyncio.Event = field(default_factory=asyncio.Event)
    """Set from when this process finds no room for something until the database has noted that."""

    def during(self, lease: ReconcileLease) -> "Store":
        """Its transactions lock the lease's subject, and fail once the lease is lost."""
        return replace(self, lease=lease)

    @property
    def without_lease(self) -> "Store":
        """For another subject's row, which must not be locked while the lease's own is."""
        return replace(self, lease=None)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Keep it short, and never nest two: SQLite has one connection."""
        try:
            async with begin(self.engine) as connection:
                tx, lease = Transaction(connection), self.lease
                if lease and not await tx.locks.lease(lease.subject_id, lease.token):
                    raise TryAgainError("Another process has taken over the subject.")
                yield tx
        except FullError:
            self.found_full.set()
            raise

    @asynccontextmanager
    async def usage(self) -> AsyncIterator[UsageQueries]:
        """On a connection of its own: its sums can take seconds, and anybody may ask for them."""
        async with begin(self.reader) as connection:
            yield UsageQueries(connection)


def configured_store(settings: StorageSettings) -> AbstractAsyncContextManager[Store]:
    database_url = settings.database_url and settings.database_url.get_secret_value()
    return open_store(settings.data_dir, database_url or None, settings.storage_url)


@asynccontextmanager
async def open_store(
    data_dir: Path, database_url: str | None = None, storage_url: str | None = None
) -> AsyncIterator[Store]:
    """What has no URL is kept in the folder."""
    if not database_url:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    blobs = open_blobs(data_dir, storage_url)
    if database_url:
        engine, reader = postgresql(database_url), postgresql(database_url, connections=1)
    else:
        engine, reader = sqlite(file := data_dir / "flopgate.db"), sqlite_reader(file)
    try:
        async with begin(engine) as connection:
            await advisory_lock(connection, "migrations")
            await connection.run_sync(_migrate)
        yield Store(engine, reader, blobs)
    finally:
        await reader.dispose()
        await engine.dispose()


def _migrate(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "bot.store:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise StoreError(f"The database was written by a newer Flopgate: {error}") from error
