"""Delivers the outbox's messages, each under a lease, and tries again after a failure."""

import asyncio

import structlog

from bot.asyncutil import cancel
from bot.engine.notifications.sender import SEND_SECONDS, SendError, send
from bot.engine.services import Services
from bot.model.notifications import Message
from bot.settings import StorageSettings
from bot.store.queries.notifications import Delivery
from bot.store.queries.secrets import EncryptionError, decrypt

LEASE_SECONDS = SEND_SECONDS + 10
LONGEST_BACKOFF_SECONDS = 300
GIVE_UP_HOURS = 24
STOP_SECONDS = 1
"""How long a stopping process waits for an answer, to save sending the message again."""

log = structlog.get_logger()


async def deliver(services: Services, message_id: int) -> None:
    """Does nothing unless the message is due, so any process may be asked, any number of times."""
    task = asyncio.create_task(_try(services, message_id))
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=STOP_SECONDS)
        await cancel(task)
        raise


async def _try(services: Services, message_id: int) -> None:
    settings = services.settings
    async with services.store.transaction() as tx:
        if not (delivery := await tx.outbox.take(message_id, services.clock(), LEASE_SECONDS)):
            return
        sealed = await tx.destinations.sealed_url(destination := delivery.destination_id)
    try:
        failure = await send_to(sealed, delivery.message, settings, settings.public_url)
    except asyncio.CancelledError:
        async with services.store.transaction() as tx:
            await tx.outbox.end_try(delivery, services.clock())
        raise
    now = services.clock()
    retry_at = next_try_at(delivery, now) if failure else None
    async with services.store.transaction() as tx:
        await tx.destinations.note_try(destination, failure, now)
        await tx.outbox.end_try(delivery, retry_at)
    if failure:
        event = "notification put off" if retry_at else "notification given up"
        log.warning(event, destination=destination, tries=delivery.tries, error=failure)


async def send_to(
    sealed_url: bytes, message: Message, settings: StorageSettings, public_url: str = ""
) -> str | None:
    """Returns why it failed, or None."""
    body = f"{message.body}\n{public_url}{message.page}" if message.page else message.body
    try:
        url = decrypt(sealed_url, settings.secret_keys, "The URL")
        await send(url, message.title, body, message.level)
    except (SendError, EncryptionError) as error:
        return str(error)
    return None


def next_try_at(delivery: Delivery, now: float) -> float | None:
    """None to give up."""
    if now - delivery.created_at >= GIVE_UP_HOURS * 3600:
        return None
    return now + min(2.0 ** min(delivery.tries, 20), LONGEST_BACKOFF_SECONDS)
