"""A database's version, and the migrations that raise it."""

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from bot.store.errors import StoreError

VERSION_TABLE = "alembic_version"


def revision_of(connection: Connection, what: str = "The database") -> str | None:
    """None if it has no tables yet. One that this version does not know is a StoreError."""
    revision = MigrationContext.configure(connection).get_current_revision()
    scripts = ScriptDirectory.from_config(_config(connection)).walk_revisions()
    if revision and revision not in (script.revision for script in scripts):
        raise StoreError(
            f"{what} was written by a newer Flopgate: its tables have revision {revision}."
        )
    return revision


def migrate(connection: Connection, revision: str = "head") -> None:
    command.upgrade(_config(connection), revision)


def _config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "bot.store:migrations")
    return config
