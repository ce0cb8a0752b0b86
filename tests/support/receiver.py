"""A webhook on loopback that takes Apprise's json:// messages, and ways to subscribe and wait."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.test_utils import TestServer
from sqlalchemy import select

from bot.model.notifications import NotificationEvent
from bot.store.queries.secrets import encrypt
from bot.store.tables import outbox

PASSWORD, PATH = "dummy-password", "dummy-path"


@dataclass
class Receiver:
    port: int = 0
    status: int | None = 200
    """None never answers."""
    requests: int = 0
    messages: list = field(default_factory=list)
    """Those that it has taken."""

    @property
    def url(self):
        return f"json://ada:{PASSWORD}@127.0.0.1:{self.port}/{PATH}?rto=600"

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    async def answer(self, request):
        message, status = await request.json(), self.status
        self.requests += 1
        if status is None:
            await asyncio.Event().wait()
        if status == 200:
            self.messages.append(message)
        return web.Response(status=status)

    async def asked(self, world):
        async def look():
            return self.requests

        await world.until(look)


@asynccontextmanager
async def receiving(status=200):
    receiver, app = Receiver(status=status), web.Application()
    app.router.add_post(f"/{PATH}", receiver.answer)
    async with TestServer(app) as server:
        receiver.port = server.port
        yield receiver


async def subscribe(world, receiver, *events):
    """As `flopgate notify add` does, less the second that its check of the URL takes."""
    sealed = encrypt(receiver.url, world.services.settings.secret_keys)
    repository, events = await world.stored_repository(), list(map(NotificationEvent, events))
    async with world.services.store.transaction() as tx:
        return await tx.destinations.add(repository.id, sealed, "json://", events)


async def outbox_rows(world, destination=1):
    async with world.services.store.engine.begin() as connection:
        mine = select(outbox).filter_by(destination_id=destination).order_by(outbox.c.id)
        return (await connection.execute(mine)).all()


async def delivered(world, count, destination=1):
    """Waits until the outbox has had just so many messages, and has done with them."""
    return await world.until(
        lambda: outbox_rows(world, destination),
        lambda rows: [row.due_at for row in rows] == [None] * count,
    )
