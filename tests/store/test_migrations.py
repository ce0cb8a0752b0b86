import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from bot.store.database import open_store
from bot.store.errors import StoreError
from bot.store.tables import metadata
from tests.support.processes import flopgate


async def test_the_migrations_build_exactly_the_tables_and_a_newer_database_is_refused(
    tmp_path, database_url
):
    async with open_store(tmp_path, database_url) as store, store.engine.begin() as connection:
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), metadata)
        )
        await connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert differences == []

    with pytest.raises(StoreError, match="newer Flopgate"):
        async with open_store(tmp_path, database_url):
            pass


async def test_processes_that_start_together_on_an_empty_database_all_come_up(
    tmp_path, database_url
):
    env = {"FLOPGATE_DATA_DIR": str(tmp_path), "DATABASE_URL": database_url or ""}
    ends = await asyncio.gather(*(flopgate("token", "create", name, env=env) for name in "ab"))

    assert [code for code, _, _ in ends] == [0, 0], ends
    async with open_store(tmp_path, database_url) as store, store.transaction() as tx:
        assert await tx.runners.names() == {"a", "b"}
