"""Where notifications go, the outbox of those to send, and the statuses that they report."""

from sqlalchemy import ColumnElement, delete, exists, func, insert, select, update

from bot.model import Value
from bot.model.notifications import BranchStatus, Message, NotificationEvent
from bot.store.queries.base import Insert, Queries
from bot.store.tables import branch_statuses, destinations, outbox, repositories


class Destination(Value):
    """An Apprise URL, with the events that it gets and how its deliveries have gone."""

    id: int
    address: str
    """The URL without anything that could be a credential."""
    events: list[NotificationEvent]
    pending: int
    """How many messages wait to be delivered."""
    delivered_at: float | None
    failed_at: float | None
    failure: str | None


class Delivery(Value):
    """One try at sending a message of the outbox."""

    id: int
    destination_id: int
    message: Message
    created_at: float
    tries: int
    """With this one. A later try takes its lease away."""


class Destinations(Queries):
    async def of(self, repository_id: int) -> list[Destination]:
        waiting = (outbox.c.destination_id == destinations.c.id) & outbox.c.due_at.is_not(None)
        pending = select(func.count()).where(waiting).scalar_subquery().label("pending")
        found = select(destinations, pending).where(destinations.c.repository_id == repository_id)
        return await self._all(Destination, found.order_by(destinations.c.id))

    async def sealed_url(self, destination_id: int) -> bytes:
        """Empty if it has just been removed."""
        return await self._value(select(destinations.c.sealed).filter_by(id=destination_id)) or b""

    async def lock(self, repository_id: int) -> None:
        """So that a URL which is added twice at once is stored once."""
        await self._advisory_lock(f"destinations of {repository_id}")

    async def add(
        self, repository_id: int, sealed: bytes, address: str, events: list[NotificationEvent]
    ) -> int:
        new = insert(destinations).values(
            repository_id=repository_id, sealed=sealed, address=address, events=events
        )
        return int(await self._value(new.returning(destinations.c.id)))

    async def set_events(self, destination_id: int, events: list[NotificationEvent]) -> None:
        await self._change(update(destinations).filter_by(id=destination_id).values(events=events))

    async def note_try(self, destination_id: int, failure: str | None, now: float) -> None:
        values = {"failed_at": now, "failure": failure} if failure else {"delivered_at": now}
        await self._change(update(destinations).filter_by(id=destination_id).values(values))

    async def remove(self, destination_id: int) -> None:
        """Its messages go with it."""
        await self._change(delete(destinations).filter_by(id=destination_id))

    async def subscribed_events(self) -> set[NotificationEvent]:
        return {each for some in await self._values(select(destinations.c.events)) for each in some}


class Outbox(Queries):
    async def add(
        self,
        event: NotificationEvent,
        key: str,
        message: Message,
        now: float,
        repository_id: int | None = None,
    ) -> None:
        """For each destination that wants the event, unless it has had this key's message."""
        found = select(*destinations.c["id", "events"]).join(repositories)
        found = found.where(repositories.c.installed)
        if repository_id is not None:
            found = found.where(repositories.c.id == repository_id)
        kept = found.with_for_update(read=True, key_share=True, of=destinations)
        row = {"key": f"{event} {key}", "message": message, "created_at": now, "due_at": now}
        wanting = [each["id"] for each in await self._rows(kept) if event in each["events"]]
        await self._insert_each(outbox, _or_skip, [row | {"destination_id": n} for n in wanting])

    async def due(self, now: float) -> list[int]:
        """At most one for each destination. First tries come before retries."""
        return await self._values(select(outbox.c.id).where(_due(now)).order_by(outbox.c.tries))

    async def take(self, message_id: int, now: float, seconds: float) -> Delivery | None:
        """Leases the message: it is due again after so long, unless the try is ended."""
        row = update(outbox).where(outbox.c.id == message_id, _due(now))
        leased = row.values(due_at=now + seconds, tries=outbox.c.tries + 1)
        return await self._one(Delivery, leased.returning(outbox))

    async def end_try(self, delivery: Delivery, retry_at: float | None) -> None:
        held = update(outbox).filter_by(
            id=delivery.id, destination_id=delivery.destination_id, tries=delivery.tries
        )
        await self._change(held.values(due_at=retry_at))


def _or_skip(statement: Insert) -> Insert:
    return statement.on_conflict_do_nothing()


def _due(now: float) -> ColumnElement[bool]:
    """A message waits for the earlier ones to its destination."""
    other = outbox.alias()
    earlier = (other.c.destination_id == outbox.c.destination_id) & (other.c.id < outbox.c.id)
    return (outbox.c.due_at <= now) & ~exists().where(earlier, other.c.due_at.is_not(None))


class BranchStatuses(Queries):
    async def lock(self, repository_id: int, kind: str, name: str) -> BranchStatus:
        """Nobody else changes it until the transaction ends."""
        await self._advisory_lock(f"status of {repository_id} {kind} {name}")
        return await self.get(repository_id, kind, name)

    async def get(self, repository_id: int, kind: str, name: str) -> BranchStatus:
        key = {"repository_id": repository_id, "kind": kind, "name": name}
        stored = await self._value(select(branch_statuses.c.status).filter_by(**key))
        return stored or BranchStatus()

    async def names(self, repository_id: int, kind: str) -> list[str]:
        names = select(branch_statuses.c.name).filter_by(repository_id=repository_id, kind=kind)
        return await self._values(names)

    async def save(self, repository_id: int, kind: str, name: str, status: BranchStatus) -> None:
        key = {"repository_id": repository_id, "kind": kind, "name": name}
        await self._upsert(branch_statuses, key, status=status)
