"""The running server, and the services that it needs."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import aclosing
from uuid import uuid4

import aiohttp
from redis.asyncio import Redis
from redis.exceptions import RedisError
from sqlalchemy.exc import DBAPIError

from bot.doctor.app import examine_app
from bot.doctor.finding import PATIENCE_SECONDS, Finding
from bot.settings import Settings
from bot.store.blobs import Blobs
from bot.store.database import configured_store
from bot.store.errors import StoreError


async def examine_server(settings: Settings) -> AsyncIterator[Finding]:
    if settings.secret_key is None:
        fix = "Set it to the output of `openssl rand -hex 32`."
        text = "FLOPGATE_SECRET_KEY is not set, and secrets and sign-in need it."
        yield Finding("warning", "settings", text, fix)
    async for finding in examine_app(settings):
        yield finding
    yield await _address(settings)
    async for finding in _store(settings):
        yield finding
    if settings.redis_url:
        yield await _redis(settings.redis_url)


async def _address(settings: Settings) -> Finding:
    """Sends what GitHub would, and like GitHub follows no redirect."""
    url, body = f"{settings.public_url}/webhook", b"{}"
    signature = hmac.digest(settings.webhook_secret.get_secret_value().encode(), body, "sha256")
    headers = {"X-GitHub-Event": "ping", "X-Hub-Signature-256": f"sha256={signature.hex()}"}
    fix = "Start `flopgate serve`, and check the DNS name, the certificate and the proxy."
    try:
        async with aiohttp.request(
            "POST",
            url,
            data=body,
            headers=headers,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(PATIENCE_SECONDS),
        ) as response:
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        return Finding("fault", "address", f"{url} is not answering: {_cause(error)}", fix)
    if status == 202:
        return Finding("ok", "address", "A signed ping from this machine reached the server.")
    if status == 401:
        fix = "Restart the server with this FLOPGATE_WEBHOOK_SECRET; no proxy may ask for a login."
    return Finding("fault", "address", f"{url} answers a signed ping with {status}.", fix)


async def _store(settings: Settings) -> AsyncIterator[Finding]:
    name = "PostgreSQL" if settings.database_url else f"SQLite in {settings.data_dir}"
    try:
        async with configured_store(settings) as store:
            async with store.transaction() as tx:
                tokens = len(await tx.runners.all())
            yield Finding("ok", "database", f"{name}. Runners with a token: {tokens}.")
            yield await _storage(store.blobs, settings)
    except (StoreError, OSError, DBAPIError) as error:
        fix = (
            "Start PostgreSQL, give the user a database of its own, and check the database's URL."
            if settings.database_url
            else "Let this user write to FLOPGATE_DATA_DIR. If the file is damaged, restore it."
        )
        cause = error.orig if isinstance(error, DBAPIError) else error
        yield Finding("fault", "database", f"{name}: {cause}", fix)


async def _storage(blobs: Blobs, settings: Settings) -> Finding:
    name, place = f"doctor-{uuid4().hex}", settings.storage_url or settings.data_dir
    try:
        await blobs.append_log(name, 0, b"A trial.\n")
        await blobs.discard_logs([name])
    except (StoreError, OSError) as error:
        fix = (
            "Create the bucket, and check FLOPGATE_STORAGE_URL and the AWS_* variables."
            if settings.storage_url
            else "Free some space, and let this user write to all of FLOPGATE_DATA_DIR."
        )
        return Finding("fault", "storage", str(error), fix)
    return Finding("ok", "storage", f"Logs and artifacts can be written to {place}")


async def _redis(url: str) -> Finding:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS), aclosing(Redis.from_url(url)) as redis:
            await redis.ping()
    except (RedisError, OSError) as error:
        fix = "Start Redis or Valkey, and check FLOPGATE_REDIS_URL or REDIS_URL."
        return Finding("fault", "Redis", _cause(error), fix)
    return Finding("ok", "Redis", "It answers. With Redis, only `flopgate worker` does the work.")


def _cause(error: Exception) -> str:
    return str(error) or f"silent for {PATIENCE_SECONDS} seconds"
