"""What all events have in common."""

from dataclasses import dataclass

from pydantic import BaseModel

from bot.github import shapes
from bot.store.database import Transaction


@dataclass(frozen=True)
class Delivery:
    guid: str
    now: float
    app_id: int


class Payload(BaseModel):
    """By itself, an event that Flopgate has no use for."""

    @property
    def account(self) -> str:
        """The user or organisation where it happened."""
        raise NotImplementedError

    def ignored_because(self, delivery: Delivery) -> str | None:
        return "Flopgate has no use for this event"

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        raise NotImplementedError


class RepositoryEvent(Payload):
    repository: shapes.Repository
    sender: shapes.User
    installation: shapes.Identified | None = None

    @property
    def account(self) -> str:
        return self.repository.full_name.partition("/")[0]

    def ignored_because(self, delivery: Delivery) -> str | None:
        return None if self.installation else "it was not sent to an installation of the App"

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        assert self.installation
        await tx.repositories.note(self.repository.installed_as(self.installation.id), delivery.now)
