"""Encrypted cookies. Any process can read them that has their key, even as its previous one."""

import hmac
from base64 import urlsafe_b64encode
from dataclasses import dataclass
from typing import Generic, TypeVar

from aiohttp import web
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from pydantic import BaseModel

from bot.engine.services import Services
from handlers.common import SERVICES

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Cookie(Generic[M]):
    purpose: str
    kind: type[M]
    seconds: int

    def read(self, request: web.Request) -> M | None:
        services = request.app[SERVICES]
        if services.settings.secret_key is None:
            return None
        encrypted, now = request.cookies.get(self._name(services), ""), int(services.clock())
        try:
            plain = self._cipher(services).decrypt_at_time(encrypted, self.seconds, now)
            return self.kind.model_validate_json(plain)
        except (InvalidToken, ValueError):
            return None

    def write(self, services: Services, response: web.Response, value: M) -> None:
        plain = value.model_dump_json().encode()
        encrypted = self._cipher(services).encrypt_at_time(plain, int(services.clock()))
        self._set(services, response, encrypted.decode(), self.seconds)

    def clear(self, services: Services, response: web.Response) -> None:
        self._set(services, response, "", 0)

    def _set(self, services: Services, response: web.Response, text: str, age: int) -> None:
        name, secure = self._name(services), _is_secure(services)
        response.set_cookie(name, text, max_age=age, httponly=True, samesite="Lax", secure=secure)

    def _name(self, services: Services) -> str:
        # With the prefix, a browser lets no other host of the domain set it.
        return f"{'__Host-' if _is_secure(services) else ''}flopgate-{self.purpose}"

    def _cipher(self, services: Services) -> MultiFernet:
        secrets = (key.get_secret_value().encode() for key in services.settings.secret_keys)
        keys = (hmac.digest(each, f"cookie:{self.purpose}".encode(), "sha256") for each in secrets)
        return MultiFernet(Fernet(urlsafe_b64encode(key)) for key in keys)


def _is_secure(services: Services) -> bool:
    return services.settings.public_url.startswith("https:")
