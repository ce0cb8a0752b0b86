"""Back-up and restore. They have no route, and open the database without bringing it up to date."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.operations.base import OperationError, Operator, audit
from bot.settings import StorageSettings
from bot.store.backup.folder import DATABASE, BackupReader, BackupWriter, Manifest
from bot.store.backup.rows import load_rows, refuse_restore, save_rows
from bot.store.connections import begin, open_blobs, postgresql, sqlite, sqlite_reader
from bot.store.database import Transaction
from bot.store.queries.base import advisory_lock


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    unreadable: list[str]
    """The encrypted values that no key of the settings opens."""


async def back_up(settings: StorageSettings, folder: Path, *, with_blobs: bool) -> Manifest:
    """The database comes first, so that each log and archive that it knows is there to copy."""
    if not (settings.database_url or (settings.data_dir / DATABASE).exists()):
        raise OperationError(f"{settings.data_dir} has no database. Use the server's settings.")
    with BackupWriter.create(folder, time.time()) as backup:
        async with _transaction(settings, writes=False) as database:
            await database.run_sync(save_rows, backup.database)
        if with_blobs:
            await backup.save_blobs(open_blobs(settings.data_dir, settings.storage_url))
    return backup.manifest


async def restore(settings: StorageSettings, by: Operator, folder: Path) -> Restored:
    """The database comes last, in one transaction, so a restore that fails can be run again."""
    backup = BackupReader(folder)
    async with _transaction(settings, writes=True) as database:
        await database.run_sync(refuse_restore, backup.database)
    await backup.verify_blobs()
    await backup.load_blobs(open_blobs(settings.data_dir, settings.storage_url))
    async with _transaction(settings, writes=True) as database:
        await advisory_lock(database, "migrations")  # A server that starts now waits.
        await database.run_sync(load_rows, backup.database)
        tx = Transaction(database)
        await audit(tx, by, "restore-backup", "server", str(folder.absolute()))
        sealed = await tx.secrets.sealed_values()
    unreadable = [each.name for each in sealed if not each.opens_with(settings.secret_keys)]
    return Restored(backup.manifest, unreadable)


@asynccontextmanager
async def _transaction(
    settings: StorageSettings, *, writes: bool
) -> AsyncIterator[AsyncConnection]:
    if settings.database_url:
        engine = postgresql(settings.database_url.get_secret_value(), connections=1)
    else:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        engine = (sqlite if writes else sqlite_reader)(settings.data_dir / DATABASE)
    try:
        async with begin(engine) as connection:
            yield connection
    except DBAPIError as error:
        raise OperationError(f"The database failed: {error.orig}") from error
    finally:
        await engine.dispose()
