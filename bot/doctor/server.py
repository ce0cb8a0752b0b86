"""Checks the running server, and the services that it needs."""

import asyncio
import hmac
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from uuid import uuid4

import aiohttp
from pydantic import ValidationError
from redis.exceptions import RedisError
from sqlalchemy.exc import DBAPIError

from bot.doctor.actions_runners import examine_actions
from bot.doctor.app import examine_app
from bot.doctor.finding import TIMEOUT_SECONDS, Finding, cause_of
from bot.doctor.keys import examine_keys, examine_secrets
from bot.engine.background.redis_wakeup import redis_at
from bot.engine.self_report import REQUEST, SelfReport, digests
from bot.fleet.hosts import Host
from bot.fleet.placements import all_hosts
from bot.settings import Settings
from bot.store.blobs.base import Blobs
from bot.store.database import configured_store
from bot.store.errors import StoreError

# The report's digests are keyed with it, so while it differs they say nothing of the others.
_SIGNING_VARIABLE = "FLOPGATE_WEBHOOK_SECRET"


async def examine_server(settings: Settings) -> AsyncIterator[Finding]:
    for finding in examine_keys(settings):
        yield finding
    has_github = False
    async for finding in examine_app(settings):
        has_github |= (finding.level, finding.topic) == ("ok", "key")
        yield finding
    for finding in await _address(settings):
        yield finding
    findings, hosts = await _store(settings)
    for finding in findings:
        yield finding
    if settings.redis_url:
        yield await _redis(settings.redis_url)
    if has_github:
        async for finding in examine_actions(settings, hosts):
            yield finding


async def may_lack_secret_key(settings: Settings) -> bool:
    """Whether a server answers that was started with another secret key or webhook secret."""
    with suppress(aiohttp.ClientError, TimeoutError, ValidationError):
        status, answer = await _ping(settings)
        return status == 401 or not {"FLOPGATE_SECRET_KEY", _SIGNING_VARIABLE}.isdisjoint(
            _differing(SelfReport.model_validate_json(answer), settings)
        )
    return False


async def _ping(settings: Settings) -> tuple[int, bytes]:
    """Sends what GitHub would, and like GitHub follows no redirect."""
    url, body = f"{settings.public_url}/webhook", REQUEST
    signature = hmac.digest(settings.webhook_secret.get_secret_value().encode(), body, "sha256")
    headers = {"X-GitHub-Event": "ping", "X-Hub-Signature-256": f"sha256={signature.hex()}"}
    timeout = aiohttp.ClientTimeout(TIMEOUT_SECONDS)
    async with aiohttp.request(
        "POST", url, data=body, headers=headers, allow_redirects=False, timeout=timeout
    ) as response:
        return response.status, await response.read()


def _differing(report: SelfReport, settings: Settings) -> list[str]:
    own = digests(settings)
    names = [name for name in own if report.settings.get(name, own[name]) != own[name]]
    return [_SIGNING_VARIABLE] if _SIGNING_VARIABLE in names else names


async def _address(settings: Settings) -> list[Finding]:
    url = f"{settings.public_url}/webhook"
    fix = "Start `flopgate serve`, and check the DNS name, the certificate and the proxy."
    try:
        status, answer = await _ping(settings)
    except (aiohttp.ClientError, TimeoutError) as error:
        return [Finding("fault", "address", f"{url} is not answering: {cause_of(error)}", fix)]
    if status == 202:
        found = [Finding("ok", "address", "A signed ping from this machine reached the server.")]
        with suppress(ValidationError):  # An older server gives no report.
            found += _running_server(SelfReport.model_validate_json(answer), settings)
        return found
    if status == 401:
        fix = "Restart the server with this FLOPGATE_WEBHOOK_SECRET; no proxy may ask for a login."
    return [Finding("fault", "address", f"{url} answers a signed ping with {status}.", fix)]


def _running_server(report: SelfReport, settings: Settings) -> Iterator[Finding]:
    restart = "Settings are read at start-up: restart the server and its workers with these."
    if report.github_error:
        text = f"The running server cannot use GitHub: {report.github_error}"
        yield Finding("fault", "running", text, restart)
    if differing := _differing(report, settings):
        text = f"The running server has other values for {', '.join(differing)}."
        yield Finding("warning", "running", text, restart)
    if report.lacks_worker:
        yield Finding(
            "fault",
            "worker",
            "With Redis the server leaves all work to workers, and none with its key is running.",
            "Start `flopgate worker` with the server's settings. Or restart the server with an "
            "empty FLOPGATE_REDIS_URL, which also overrules REDIS_URL.",
        )
    if not (report.github_error or differing):
        yield Finding("ok", "running", "The server has these settings, and can use GitHub.")


async def _store(settings: Settings) -> tuple[list[Finding], list[Host] | None]:
    """With the machines that the database knows, if it can be read."""
    name = "PostgreSQL" if settings.database_url else f"SQLite in {settings.data_dir}"
    try:
        async with configured_store(settings) as store:
            async with store.transaction() as tx:
                tokens, hosts = len(await tx.runners.all()), await all_hosts(tx, time.time())
                secrets = examine_secrets(await tx.secrets.sealed_values(), settings.secret_keys)
            database = Finding("ok", "database", f"{name}. Runners with a token: {tokens}.")
            return [database, *secrets, await _storage(store.blobs, settings)], hosts
    except (StoreError, OSError, DBAPIError) as error:
        fix = (
            "Start PostgreSQL, give the user a database of its own, and check the database's URL."
            if settings.database_url
            else "Let this user write to FLOPGATE_DATA_DIR. If the file is damaged, restore it."
        )
        cause = error.orig if isinstance(error, DBAPIError) else error
        return [Finding("fault", "database", f"{name}: {cause}", fix)], None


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
        async with asyncio.timeout(TIMEOUT_SECONDS), redis_at(url) as redis:
            await redis.ping()
    except (RedisError, OSError) as error:
        fix = "Start Redis or Valkey, and check FLOPGATE_REDIS_URL or REDIS_URL."
        return Finding("fault", "Redis", cause_of(error), fix)
    return Finding("ok", "Redis", "It answers. With Redis, only `flopgate worker` does the work.")
