"""Bearer tokens. Only their digests are stored."""

from hashlib import sha256
from secrets import token_urlsafe


def new_token() -> str:
    return f"fg_{token_urlsafe(32)}"


def digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
