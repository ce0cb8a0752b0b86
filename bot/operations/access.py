"""Who may use the API, and the audit log of what everybody did."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field

from bot.operations.base import (
    InvalidArgumentError,
    NotFoundError,
    OperationError,
    Operator,
    Server,
    audit,
    find_repository,
)
from bot.operations.endpoints import operation
from bot.operations.fleet import DAY_SECONDS
from bot.store.queries.api_tokens import ApiToken, Role
from bot.store.queries.audit import AuditEntry

USE_NOTED_EVERY_SECONDS = 60

TokenName = Annotated[str, Field(pattern=r"^\w[\w.@ -]*$", max_length=100)]
Days = Annotated[float, Field(gt=0, le=36_500)]


class UnknownTokenError(OperationError):
    pass


async def operator_with(server: Server, token: str) -> Operator:
    now = server.clock()
    async with server.store.transaction() as tx:
        if (found := await tx.api_tokens.with_token(token)) is None:
            raise UnknownTokenError("This is no API token of this server, or it has been revoked.")
        if found.expires_at is not None and found.expires_at <= now:
            at = datetime.fromtimestamp(found.expires_at, UTC)
            raise UnknownTokenError(f"The token {found.name} expired on {at:%Y-%m-%d %H:%M} UTC.")
        if (found.used_at or 0) + USE_NOTED_EVERY_SECONDS < now:
            await tx.api_tokens.note_use(found.name, now)
    return Operator(found.name, "api", found.role, found.repositories)


@operation("GET /tokens", Role.ADMIN, whole_server=True)
async def list_api_tokens(server: Server, by: Operator) -> list[ApiToken]:
    """The API's tokens, without their values."""
    async with server.store.transaction() as tx:
        return await tx.api_tokens.all()


@operation("POST /tokens", Role.ADMIN, whole_server=True)
async def create_api_token(
    server: Server,
    by: Operator,
    name: TokenName,
    role: Role,
    repositories: Annotated[Sequence[str], Field(min_length=1)] = ("*",),
    days: Days | None = None,
) -> str:
    """A token for the repositories that these globs match. It expires after `days`, if given."""
    if any(set(glob).isdisjoint("/*") for glob in repositories):
        raise InvalidArgumentError("repositories", "write OWNER/NAME, or a glob such as 'acme/*'")
    now = server.clock()
    record = ApiToken(
        name=name,
        role=role,
        repositories=list(repositories),
        created_at=now,
        expires_at=days and now + days * DAY_SECONDS,
    )
    async with server.store.transaction() as tx:
        if (token := await tx.api_tokens.add(record)) is None:
            raise OperationError(f"There is a token {name}. Revoke it, or choose another name.")
        await audit(tx, by, "create-api-token", f"token {name}", " ".join([role, *repositories]))
    return token


@operation("DELETE /tokens/{name}", Role.ADMIN, whole_server=True)
async def revoke_api_token(server: Server, by: Operator, name: str) -> None:
    """Revokes a token, at once."""
    async with server.store.transaction() as tx:
        if not await tx.api_tokens.remove(name):
            raise NotFoundError(f"There is no token {name}. `flopgate api-token list` names them.")
        await audit(tx, by, "revoke-api-token", f"token {name}")


@operation("GET /audit", Role.ADMIN)
async def read_audit_log(
    server: Server, by: Operator, repo: str, limit: Annotated[int, Field(ge=1, lt=2**63)] = 100
) -> list[AuditEntry]:
    """A repository's latest commands and changes, and the whole server's, oldest first."""
    async with server.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
        return await tx.audit_log.latest(found.id, limit, whole_server=not by.is_limited)
