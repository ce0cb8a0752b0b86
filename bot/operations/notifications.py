"""The destinations of notifications. Their URLs hold credentials, so only an address is shown."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import BoundedSemaphore
from typing import Annotated

from pydantic import Field

from bot.engine.notifications.delivery import send_to
from bot.engine.notifications.sender import SendError, check_url
from bot.model import Repository
from bot.model.notifications import DEFAULT_EVENTS, SERVER_EVENTS, Message, NotificationEvent
from bot.operations.base import (
    ForbiddenError,
    InvalidArgumentError,
    NotFoundError,
    OperationError,
    Operator,
    Server,
    audit,
    beyond_reach,
    find_repository,
)
from bot.operations.endpoints import operation
from bot.store.database import Transaction
from bot.store.queries.api_tokens import Role
from bot.store.queries.notifications import Destination
from bot.store.queries.secrets import EncryptionError, decrypt, encrypt

MAX_DESTINATIONS = 20
MAX_URL_CHARACTERS = 4096
MAX_CHECKS = 4
"""Of URLs at a time, since each takes a process."""

_checks = BoundedSemaphore(MAX_CHECKS)


@operation("GET /destinations", Role.ADMIN)
async def list_destinations(server: Server, by: Operator, repo: str) -> list[Destination]:
    """Where a repository's notifications go, and how the deliveries have gone."""
    async with server.store.transaction() as tx:
        return await tx.destinations.of((await find_repository(tx, by, repo)).id)


@operation("POST /destinations", Role.ADMIN)
async def add_destination(
    server: Server,
    by: Operator,
    repo: str,
    url: Annotated[str, Field(max_length=MAX_URL_CHARACTERS)],
    events: Annotated[Sequence[NotificationEvent], Field(min_length=1)] = DEFAULT_EVENTS,
) -> Destination:
    """Sends these events to an Apprise URL. For a URL that is there, they replace its events."""
    events = [each for each in NotificationEvent if each in events]
    async with server.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
    _authorise(by, events)
    sealed = encrypt(url, server.settings.secret_keys)
    try:
        with _one_of_the_checks():
            address = await check_url(url)
    except SendError as error:
        raise InvalidArgumentError("url", str(error)) from None
    async with server.store.transaction() as tx:
        await tx.destinations.lock(found.id)
        others = await tx.destinations.of(found.id)
        if same := await _with_url(tx, server, others, url):
            _authorise(by, same.events)
            await tx.destinations.set_events(added := same.id, events)
        elif len(others) < MAX_DESTINATIONS:
            added = await tx.destinations.add(found.id, sealed, address, events)
        else:
            raise OperationError(f"{repo} has {MAX_DESTINATIONS} destinations, which is the most.")
        detail = " ".join([address, *events])
        await audit(tx, by, "add-destination", f"destination {added}", detail, found.id)
        return await _find(tx, by, found, added)


@operation("DELETE /destinations/{number}", Role.ADMIN)
async def remove_destination(server: Server, by: Operator, repo: str, number: int) -> None:
    """Deletes a destination, with the messages that wait for it."""
    async with server.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
        address = (await _find(tx, by, found, number)).address
        await tx.destinations.remove(number)
        await audit(tx, by, "remove-destination", f"destination {number}", address, found.id)


@operation("POST /destinations/{number}/test", Role.ADMIN)
async def send_test_message(server: Server, by: Operator, repo: str, number: int) -> None:
    """Sends a message at once, past the outbox. If it is not taken, the error says why."""
    async with server.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
        target = await _find(tx, by, found, number)
        sealed = await tx.destinations.sealed_url(number)
        await audit(tx, by, "test-destination", f"destination {number}", target.address, found.id)
    message = Message.of("test", "info", None, repository=found.full_name, events=target.events)
    with _one_of_the_checks():
        failure = await send_to(sealed, message, server.settings)
    async with server.store.transaction() as tx:
        await tx.destinations.note_try(number, failure, server.clock())
    if failure:
        raise OperationError(f"{target.address} did not take the message: {failure}")


async def _find(tx: Transaction, by: Operator, repository: Repository, number: int) -> Destination:
    for each in await tx.destinations.of(repository.id):
        if each.id == number:
            _authorise(by, each.events)
            return each
    raise NotFoundError(
        f"{repository.full_name} has no destination {number}. `flopgate notify list` numbers them."
    )


def _authorise(by: Operator, events: Iterable[NotificationEvent]) -> None:
    if by.is_limited and (beyond := SERVER_EVENTS.intersection(events)):
        raise ForbiddenError(f"{beyond_reach(by)} {min(beyond)} concerns the whole server.")


async def _with_url(
    tx: Transaction, server: Server, stored: list[Destination], url: str
) -> Destination | None:
    for each in stored:
        sealed = await tx.destinations.sealed_url(each.id)
        with suppress(EncryptionError):  # One under a lost key must not keep others out.
            if decrypt(sealed, server.settings.secret_keys, "The URL") == url:
                return each
    return None


@contextmanager
def _one_of_the_checks() -> Iterator[None]:
    if not _checks.acquire(blocking=False):
        raise OperationError(f"{MAX_CHECKS} URLs are being tried already. Try again in a moment.")
    try:
        yield
    finally:
        _checks.release()
