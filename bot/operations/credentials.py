"""Repositories' secrets and runners' tokens. The audit log gets their names, never their values."""

import re
import time
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field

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
from bot.store.queries.api_tokens import Role
from bot.store.queries.secrets import EncryptedSecret, encrypt

MAX_SECRET_BYTES = 48 * 1024
OVERLAP_HOURS = 24
MAX_OVERLAP_HOURS = 720


class SecretView(BaseModel):
    name: str
    open_to_forks: bool


class RunnerTokenView(BaseModel):
    runner: str
    repositories: list[str]
    previous_until: float | None = None
    """Until when the token from before a rotation works too."""


class RotatedToken(BaseModel):
    token: str
    previous_until: float


class Reencrypted(BaseModel):
    changed: int
    unreadable: list[str]
    """The values that neither key opens. They are left as they are."""


@operation("GET /secrets", Role.ADMIN)
async def list_secrets(server: Server, by: Operator, repo: str) -> list[SecretView]:
    """A repository's secrets, without their values."""
    async with server.store.transaction() as tx:
        stored = await tx.secrets.all((await find_repository(tx, by, repo)).id)
    return [SecretView(name=each.name, open_to_forks=each.open_to_forks) for each in stored]


@operation("PUT /secrets/{name}", Role.ADMIN)
async def set_secret(
    server: Server, by: Operator, repo: str, name: str, value: str, forks: bool = False
) -> None:
    """Stores a secret. With `forks`, approved commits of forks get it too."""
    sealed = encrypt(secret_text(value.encode()), server.settings.secret_keys)
    secret = EncryptedSecret(name=secret_name(name), sealed=sealed, open_to_forks=forks)
    async with server.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
        await tx.secrets.put(found.id, secret)
        detail = "open to forks" if forks else ""
        await audit(tx, by, "set-secret", f"secret {secret.name}", detail, found.id)


@operation("DELETE /secrets/{name}", Role.ADMIN)
async def remove_secret(server: Server, by: Operator, repo: str, name: str) -> None:
    """Deletes a secret."""
    async with server.store.transaction() as tx:
        name, found = secret_name(name), await find_repository(tx, by, repo)
        if not await tx.secrets.remove(found.id, name):
            raise NotFoundError(f"{repo} has no secret {name}.")
        await audit(tx, by, "remove-secret", f"secret {name}", repo=found.id)


@operation("POST /secret-key/reencrypt", Role.ADMIN, whole_server=True)
async def reencrypt_secrets(server: Server, by: Operator) -> Reencrypted:
    """Encrypts under FLOPGATE_SECRET_KEY all that still needs FLOPGATE_PREVIOUS_SECRET_KEY."""
    if not (keys := server.settings.secret_keys):
        raise OperationError("FLOPGATE_SECRET_KEY is not set, so there is nothing to encrypt with.")
    done = Reencrypted(changed=0, unreadable=[])
    async with server.store.transaction() as tx:
        for value in await tx.secrets.sealed_values():
            if not value.opens_with(keys):
                done.unreadable.append(value.name)
            elif not value.opens_with(keys[:1]):
                done.changed += await tx.secrets.reencrypt(value, keys)
        await audit(tx, by, "reencrypt-secrets", "server", f"{done.changed} changed")
    return done


@operation("GET /runner-tokens", Role.ADMIN, whole_server=True)
async def list_tokens(server: Server, by: Operator) -> list[RunnerTokenView]:
    """The runners that have a token."""
    async with server.store.transaction() as tx:
        runners = await tx.runners.all()
    return [
        RunnerTokenView(
            runner=each.name,
            repositories=each.repositories,
            previous_until=until
            if (until := each.previous_token_until or 0) > time.time()
            else None,
        )
        for each in runners
    ]


@operation("PUT /runner-tokens/{runner}", Role.ADMIN, whole_server=True)
async def create_token(
    server: Server, by: Operator, runner: str, repositories: Sequence[str] = ("*",)
) -> str:
    """A token for the repositories that these globs match. The runner's earlier one stops."""
    async with server.store.transaction() as tx:
        token = await tx.runners.register(runner, list(repositories))
        await tx.leases.void_tokens(runner)
        await audit(tx, by, "create-token", f"runner {runner}", " ".join(repositories))
    return token


@operation("POST /runner-tokens/{runner}/rotate", Role.ADMIN, whole_server=True)
async def rotate_token(
    server: Server,
    by: Operator,
    runner: str,
    hours: Annotated[float, Field(gt=0, le=MAX_OVERLAP_HOURS)] = OVERLAP_HOURS,
) -> RotatedToken:
    """The runner's next token. Its present one works for so many more hours, and its jobs go on."""
    until = time.time() + hours * 3600
    async with server.store.transaction() as tx:
        if runner not in await tx.runners.names():
            raise NotFoundError(f"No runner called {runner} has a token.")
        if (token := await tx.runners.rotate(runner, until)) is None:
            raise OperationError(
                f"{runner} may still be using the token from before its last rotation. Once it has "
                f"the newer one, run `flopgate token revoke --previous {runner}`, and try again."
            )
        await audit(tx, by, "rotate-token", f"runner {runner}", f"{hours:g} hours of overlap")
    return RotatedToken(token=token, previous_until=until)


@operation("DELETE /runner-tokens/{runner}/previous", Role.ADMIN, whole_server=True)
async def revoke_previous_token(server: Server, by: Operator, runner: str) -> None:
    """Ends a rotation early: the token from before it stops working."""
    async with server.store.transaction() as tx:
        if not await tx.runners.revoke_previous(runner):
            raise NotFoundError(f"No runner called {runner} has a previous token that works.")
        await audit(tx, by, "revoke-previous-token", f"runner {runner}")


@operation("DELETE /runner-tokens/{runner}", Role.ADMIN, whole_server=True)
async def revoke_token(server: Server, by: Operator, runner: str) -> None:
    """Shuts a runner out. Its jobs go to other runners."""
    async with server.store.transaction() as tx:
        if not await tx.runners.revoke(runner):
            raise NotFoundError(f"No runner called {runner} has a token.")
        await tx.leases.void_tokens(runner)
        await audit(tx, by, "revoke-token", f"runner {runner}")


def secret_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise InvalidArgumentError(
            "name", "use letters, digits and underscores, and no digit first"
        )
    return name.upper()


def secret_text(value: bytes) -> str:
    """Without the byte order mark and the last newlines that a file or a pipe may add."""
    if len(value) > MAX_SECRET_BYTES:
        raise OperationError(f"A secret has at most {MAX_SECRET_BYTES:,} bytes.")
    try:
        text = value.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:  # Its message would quote a part of the value.
        raise OperationError("A secret must be UTF-8 text; base64 makes it so.") from None
    if not text or "\0" in text:
        raise OperationError("The value is empty, or holds a NUL.")
    return text
