import asyncio
import sqlite3
from contextlib import closing

from sqlalchemy import event

from bot.fleet.views import usage_view
from bot.store.database import open_store


async def test_the_process_goes_on_while_another_holds_the_write_lock(tmp_path):
    async def register():
        async with store.transaction() as tx:
            await tx.runners.register("box", ["*"])
            return await tx.runners.names()

    async with open_store(tmp_path) as store:
        asked = asyncio.Event()
        event.listen(store.engine.sync_engine, "before_cursor_execute", lambda *_: asked.set())
        with closing(sqlite3.connect(tmp_path / "flopgate.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            writing = asyncio.create_task(register())
            await asked.wait()
            other.execute("COMMIT")  # Out of reach if the wait held the event loop.

        assert await writing == {"box"}


async def test_gpu_hours_are_added_up_beside_a_writer(tmp_path):
    async with open_store(tmp_path) as store, store.transaction():
        assert (await usage_view(store, since=0, now=1)).gpu_hours == 0
