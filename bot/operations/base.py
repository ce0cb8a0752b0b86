"""The operator, the errors and the audit record that all operations share."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Protocol

from bot.model import Repository
from bot.settings import StorageSettings
from bot.store.database import Store, Transaction
from bot.store.queries.api_tokens import Role
from bot.store.queries.audit import AuditEntry


class Server(Protocol):
    """What an operation works on. One that asks GitHub takes the whole `Services` instead."""

    @property
    def settings(self) -> StorageSettings: ...
    @property
    def store(self) -> Store: ...
    @property
    def clock(self) -> Callable[[], float]: ...


@dataclass(frozen=True)
class LocalServer:
    """A server's data, opened by a command."""

    settings: StorageSettings
    store: Store
    clock: Callable[[], float] = time.time


@dataclass(frozen=True)
class Operator:
    """Who asks for an operation, through which channel, such as `cli`, and with which rights."""

    name: str
    channel: str
    role: Role = Role.ADMIN
    repositories: Sequence[str] = ("*",)
    """Globs."""

    @property
    def login(self) -> str:
        """On GitHub. Only somebody who has signed in on a page is known to have one."""
        return self.name if self.channel == "page" else ""

    @property
    def public_name(self) -> str:
        """For checks and pages, where a token's or a shell user's name would pass for a login."""
        return self.login or "an operator"

    @property
    def is_limited(self) -> bool:
        return "*" not in self.repositories

    def reaches(self, repository: str) -> bool:
        return any(fnmatchcase(repository.lower(), glob.lower()) for glob in self.repositories)


@dataclass(frozen=True)
class Download:
    """An operation's result that is bytes, read as they are needed."""

    chunks: AsyncIterator[bytes]
    media_type: str


class OperationError(Exception):
    """An operation cannot be done as things stand. The message is for the operator."""


class NotFoundError(OperationError):
    pass


class ForbiddenError(OperationError):
    pass


class InvalidArgumentError(OperationError, ValueError):
    def __init__(self, argument: str, message: str) -> None:
        super().__init__(message)
        self.argument = argument


def beyond_reach(by: Operator) -> ForbiddenError:
    return ForbiddenError(f"The token {by.name} is limited to {', '.join(by.repositories)}.")


async def find_repository(tx: Transaction, by: Operator, name: str) -> Repository:
    if not by.reaches(name):  # First, so that the answer does not tell whether it exists.
        raise beyond_reach(by)
    if repository := await tx.repositories.named(name):
        return repository
    raise NotFoundError(
        f"The server knows no repository {name}. Write it as OWNER/NAME, install the App on "
        "it, and give this command the same FLOPGATE_* settings as the server."
    )


async def chosen_repositories(
    tx: Transaction, by: Operator, name: str | None = None
) -> dict[int, Repository]:
    """By id: the one that is named, or else all that the operator reaches."""
    found = [await find_repository(tx, by, name)] if name else await tx.pages.repositories()
    return {each.id: each for each in found if by.reaches(each.full_name)}


async def audit(
    tx: Transaction, by: Operator, what: str, where: str, detail: str = "", repo: int | None = None
) -> None:
    """Records a change. Without a repository's id, it concerns the whole server."""
    names = {"who": by.name, "how": by.channel, "what": what, "where": where}
    await tx.audit_log.add(AuditEntry(at=time.time(), detail=detail, **names), repo)
