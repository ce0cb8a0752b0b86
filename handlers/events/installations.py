"""Changes to installations and repositories, which start a sweep to find out what changed."""

from bot.github import schemas
from bot.store.database import Transaction
from bot.store.queries.repositories import SWEEP_TIMER
from handlers.events.base import Delivery, Payload, RepositoryEvent


class InstallationEvent(Payload):
    installation: schemas.InstallationJson

    @property
    def account(self) -> str:
        return self.installation.account

    def ignored_because(self, delivery: Delivery) -> str | None:
        return None

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await tx.repositories.reset_timer(SWEEP_TIMER)


class RepositoryChangeEvent(RepositoryEvent):
    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await tx.repositories.reset_timer(SWEEP_TIMER)
