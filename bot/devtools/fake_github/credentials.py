"""Authentication: issues tokens, and tells from an Authorization header who is calling."""

import base64
import secrets
import time
from datetime import timedelta

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from bot.devtools.fake_github.access import Caller, TokenScope
from bot.devtools.fake_github.model import Account, FakeApp, FakeRepo, Installation, now

TOKEN_LIFETIME = timedelta(hours=1)
MAX_JWT_SECONDS = 600

_UNKNOWN = Caller(rejection="Bad credentials")


class TokenIssuer:
    def __init__(self) -> None:
        self._apps: dict[str, tuple[FakeApp, Account]] = {}
        self._user_tokens: dict[Account, str] = {}
        self.callers: dict[str, Caller] = {}  # by token

    def register(self, app: FakeApp, bot: Account) -> None:
        self._apps[str(app.id)] = app, bot

    def user_token(self, user: Account) -> str:
        token = self._user_tokens.setdefault(user, f"ghp_{secrets.token_hex(18)}")
        self.callers[token] = Caller(user, token=token)
        return token

    def user_access_token(self, user: Account) -> str:
        """For the App, to act on behalf of a user who has authorized it."""
        token = f"ghu_{secrets.token_hex(18)}"
        self.callers[token] = Caller(user, token=token)
        return token

    def installation_token(
        self,
        installation: Installation,
        permissions: dict[str, str] | None = None,
        narrowed_to: list[FakeRepo] | None = None,
    ) -> tuple[str, TokenScope]:
        granted = {"metadata": "read", **(permissions or installation.granted)}
        grant = TokenScope(installation, granted, narrowed_to, now() + TOKEN_LIFETIME)
        # Long and dotted like GitHub's newer tokens, so that nothing relies on 40 characters.
        token = f"ghs_{installation.app.id}_" + ".".join(secrets.token_urlsafe(24) for _ in "jwt")
        self.callers[token] = Caller(installation.bot, grant, token)
        return token, grant

    def revoke(self, token: str) -> None:
        if grant := self.callers[token].grant:
            grant.expires_at = now()

    def identify(self, authorization: str | None) -> Caller:
        if authorization is None:
            return Caller()
        scheme, _, secret = authorization.partition(" ")
        match scheme.lower():
            case "bearer" if secret not in self.callers:
                return self._caller_with_jwt(secret)
            case "bearer" | "token":
                return self._caller_with(secret)
            case "basic":
                return self._caller_with(_password(secret))
            case _:
                return _UNKNOWN

    def _caller_with(self, token: str) -> Caller:
        caller = self.callers.get(token, _UNKNOWN)
        if caller.grant and caller.grant.expires_at <= now():
            return Caller(caller.account, rejection="Bad credentials")
        return caller

    def _caller_with_jwt(self, token: str) -> Caller:
        try:
            issuer = jwt.decode(token, options={"verify_signature": False})["iss"]
            app, bot = self._apps[str(issuer)]
        except (jwt.PyJWTError, KeyError):
            return _UNKNOWN
        return Caller(bot, rejection=_jwt_rejection(token, app.public_key))


def _jwt_rejection(token: str, public_key: str) -> str | None:
    try:
        claims = jwt.decode(token, public_key, ["RS256"], options={"require": ["exp", "iat"]})
    except jwt.PyJWTError as error:
        return f"A JSON web token could not be decoded: {error}"
    if int(claims["exp"]) > time.time() + MAX_JWT_SECONDS:
        return "'Expiration time' claim ('exp') is too far in the future"
    return None


def _password(basic: str) -> str:
    try:
        return base64.b64decode(basic).decode().partition(":")[2]
    except ValueError:
        return ""


def new_key_pair() -> tuple[str, str]:
    """An App's private and public key, in the PEM forms that GitHub uses."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public.decode()
