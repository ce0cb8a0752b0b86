import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from bot.store.database import open_store
from bot.store.errors import StoreError
from bot.store.tables import metadata


async def test_the_migrations_build_exactly_the_tables_that_the_code_uses(tmp_path):
    async with open_store(tmp_path) as store, store.engine.begin() as connection:
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), metadata)
        )
    assert differences == []


async def test_a_newer_versions_database_is_refused(tmp_path):
    async with open_store(tmp_path) as store, store.engine.begin() as connection:
        await connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(StoreError, match="newer Flopgate"):
        async with open_store(tmp_path):
            pass
