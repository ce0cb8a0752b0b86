"""A repository was renamed, or made private or public."""

from bot.engine.sweep import TIMER
from bot.store.database import Transaction
from handlers.events.base import Delivery, RepositoryEvent


class RepositoryChangeEvent(RepositoryEvent):
    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await tx.repositories.hurry(TIMER)
