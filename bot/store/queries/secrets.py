"""Secrets, encrypted at rest under FLOPGATE_SECRET_KEY."""

from base64 import urlsafe_b64encode
from hashlib import sha256

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from pydantic import SecretStr
from sqlalchemy import delete, select

from bot.model import Value
from bot.protocol import Task
from bot.store.queries.base import Queries
from bot.store.tables import secrets

Keys = list[SecretStr]


class EncryptionError(Exception):
    """A missing or wrong FLOPGATE_SECRET_KEY."""


class EncryptedSecret(Value):
    name: str
    sealed: bytes
    open_to_forks: bool


def secrets_for(task: Task, stored: list[EncryptedSecret], keys: Keys) -> dict[str, str]:
    """Only those it names; for a fork, only those that are open to forks."""
    named = task.secret_names
    return {
        secret.name: decrypt(secret.sealed, keys, f"The secret {secret.name}")
        for secret in stored
        if secret.name in named and (secret.open_to_forks or not task.fork)
    }


def encrypt(value: str, keys: Keys) -> bytes:
    return _cipher(keys).encrypt(value.encode())


def decrypt(sealed: bytes, keys: Keys, what: str) -> str:
    try:
        return _cipher(keys).decrypt(sealed).decode()
    except InvalidToken as error:
        raise EncryptionError(f"{what} was stored under another FLOPGATE_SECRET_KEY.") from error


def _cipher(keys: Keys) -> MultiFernet:
    if not keys:
        raise EncryptionError("FLOPGATE_SECRET_KEY is not set, and secrets need it.")
    digests = (sha256(key.get_secret_value().encode()).digest() for key in keys)
    return MultiFernet(Fernet(urlsafe_b64encode(digest)) for digest in digests)


class Secrets(Queries):
    async def put(self, repository_id: int, secret: EncryptedSecret) -> None:
        key = {"repository_id": repository_id, "name": secret.name}
        await self._upsert(secrets, key, sealed=secret.sealed, open_to_forks=secret.open_to_forks)

    async def all(self, repository_id: int) -> list[EncryptedSecret]:
        mine = select(secrets).filter_by(repository_id=repository_id)
        return await self._all(EncryptedSecret, mine.order_by(secrets.c.name))

    async def remove(self, repository_id: int, name: str) -> bool:
        return await self._change(delete(secrets).filter_by(repository_id=repository_id, name=name))
