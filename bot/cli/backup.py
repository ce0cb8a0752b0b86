"""`flopgate backup` and `flopgate restore`."""

from pathlib import Path

import click

from bot.cli.admin import is_remote, local_operator, operator_command, server_settings
from bot.cli.common import moment
from bot.operations import backup as operations
from bot.settings import StorageSettings
from bot.store.backup.folder import Manifest


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--database-only", is_flag=True, help="Leave out logs, artifacts and caches.")
@operator_command
async def backup(folder: Path, database_only: bool) -> None:
    """Copy the database, logs and artifacts to FOLDER, while the server runs.

    FOLDER must be new or empty. The settings file is not copied.
    """
    manifest = await operations.back_up(_local_settings(), folder, with_blobs=not database_only)
    click.echo(f"Backed up to {folder}. {_contents(manifest)}")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@operator_command
async def restore(folder: Path) -> None:
    """Fill an empty database and store from the back-up in FOLDER."""
    restored = await operations.restore(_local_settings(), local_operator(), folder)
    manifest = restored.manifest
    click.echo(f"Restored the back-up of {moment(manifest.taken_at)}. {_contents(manifest)}")
    click.echo("Revoke again any token that you have revoked since. Then start the server.")
    if restored.unreadable:
        click.echo(
            f"FLOPGATE_SECRET_KEY does not open {', '.join(restored.unreadable)}. Put the key of "
            "that time in FLOPGATE_PREVIOUS_SECRET_KEY, or store them again.",
            err=True,
        )


def _local_settings() -> StorageSettings:
    if is_remote():
        raise click.ClickException(
            "This command does not work through the API. Run it on the server, with the server's "
            "settings and without FLOPGATE_API_TOKEN."
        )
    return server_settings()


def _contents(manifest: Manifest) -> str:
    size = f"{manifest.bytes / 1e6:,.1f} MB"
    return f"Logs: {manifest.logs:,}. Archives: {manifest.archives:,}. With the database: {size}."
