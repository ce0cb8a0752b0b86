"""Secrets, encrypted at rest under FLOPGATE_SECRET_KEY."""

from base64 import urlsafe_b64encode
from dataclasses import dataclass
from hashlib import sha256

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from pydantic import SecretStr
from sqlalchemy import Table, delete, select, update

from bot.model import Value
from bot.protocol import Task
from bot.store.queries.base import Queries, Row
from bot.store.tables import metadata, repositories, secrets

Keys = list[SecretStr]


class EncryptionError(Exception):
    """A missing or wrong FLOPGATE_SECRET_KEY."""


class EncryptedSecret(Value):
    name: str
    sealed: bytes
    open_to_forks: bool


@dataclass(frozen=True)
class SealedValue:
    """An encrypted value of any table: each has them in a column called `sealed`."""

    table: Table
    name: str
    sealed: bytes

    def opens_with(self, keys: Keys) -> bool:
        try:
            decrypt(self.sealed, keys, self.name)
        except EncryptionError:
            return False
        return True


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

    async def sealed_values(self) -> list[SealedValue]:
        named = await self._rows(select(*repositories.c["id", "full_name"]))
        names = {row["id"]: row["full_name"] for row in named}

        def name_of(table: Table, key: Row) -> str:
            parts = (names[part] if name == "repository_id" else part for name, part in key.items())
            return f"{' '.join(map(str, parts))} ({table.name})"

        found = []
        for table in (each for each in metadata.sorted_tables if "sealed" in each.c):
            stored = select(*table.primary_key, table.c.sealed).where(table.c.sealed.is_not(None))
            for row in await self._rows(stored.order_by(*table.primary_key)):
                sealed = row.pop("sealed")
                found.append(SealedValue(table, name_of(table, row), sealed))
        return found

    async def reencrypt(self, value: SealedValue, keys: Keys) -> bool:
        """Under the first key. False if somebody has replaced the value since it was read."""
        unchanged = update(value.table).filter_by(sealed=value.sealed)
        return await self._change(unchanged.values(sealed=_cipher(keys).rotate(value.sealed)))
