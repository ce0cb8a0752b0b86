"""Encrypted cookies. Every server process with the same secret key can read them."""

import hmac
from base64 import urlsafe_b64encode
from dataclasses import dataclass
from typing import Generic, TypeVar

from aiohttp import web
from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel

from bot.engine.parts import Parts
from handlers.common import PARTS

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Cookie(Generic[M]):
    purpose: str
    kind: type[M]
    seconds: int

    def read(self, request: web.Request) -> M | None:
        parts = request.app[PARTS]
        if parts.settings.secret_key is None:
            return None
        sealed = request.cookies.get(self._name(parts), "")
        try:
            plain = self._cipher(parts).decrypt_at_time(sealed, self.seconds, int(parts.clock()))
            return self.kind.model_validate_json(plain)
        except (InvalidToken, ValueError):
            return None

    def write(self, parts: Parts, response: web.StreamResponse, value: M) -> None:
        plain = value.model_dump_json().encode()
        sealed = self._cipher(parts).encrypt_at_time(plain, int(parts.clock()))
        self._set(parts, response, sealed.decode(), self.seconds)

    def clear(self, parts: Parts, response: web.StreamResponse) -> None:
        self._set(parts, response, "", 0)

    def _set(self, parts: Parts, response: web.StreamResponse, text: str, seconds: int) -> None:
        name, secure = self._name(parts), _is_secure(parts)
        response.set_cookie(
            name, text, max_age=seconds, httponly=True, samesite="Lax", secure=secure
        )

    def _name(self, parts: Parts) -> str:
        # With the prefix, a browser lets no other host of the domain set it.
        return f"{'__Host-' if _is_secure(parts) else ''}flopgate-{self.purpose}"

    def _cipher(self, parts: Parts) -> Fernet:
        assert parts.settings.secret_key
        secret = parts.settings.secret_key.get_secret_value().encode()
        key = hmac.digest(secret, f"cookie:{self.purpose}".encode(), "sha256")
        return Fernet(urlsafe_b64encode(key))


def _is_secure(parts: Parts) -> bool:
    return parts.settings.public_url.startswith("https:")
