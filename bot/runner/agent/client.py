"""The HTTP client of the runner protocol. It retries for as long as the server is down."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import structlog
from pydantic import ValidationError
from yarl import URL

from bot import protocol
from bot.asyncutil import back_off, in_thread, within
from bot.protocol import ArtifactRef, Assignment, Health, Message, Offer, Result
from bot.runner import files
from bot.runner.errors import CancelledByServerError, JobError, MachineError, RunnerError
from bot.runner.job.services import CacheKey, GitRemote
from bot.runner.machine.resources import ARCH, OS

P = ParamSpec("P")
T = TypeVar("T")

TRANSFER_TRIES = 3
START_SECONDS = 180
_CHUNK_BYTES = 2**20
_REFUSED_TOKEN = "The server refuses this runner's token: wrong or revoked."
_HTTP = ("http", "https")
_JSON = {"Content-Type": "application/json"}
# Longer than the server holds a claim. A transfer may take any time while it keeps moving.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=15, sock_read=60)

log = structlog.get_logger()


class _OutageError(Exception):
    pass


def _with_retries(request: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Repeats a request for as long as the server is down."""

    async def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        pauses = back_off()
        while True:
            try:
                return await request(*args, **kwargs)
            except (_OutageError, aiohttp.ClientError, TimeoutError) as error:
                log.warning("The server does not answer", error=str(error) or type(error).__name__)
                await asyncio.sleep(next(pauses))

    return retrying


@dataclass(frozen=True)
class ServerClient:
    session: aiohttp.ClientSession
    url: str

    @classmethod
    @asynccontextmanager
    async def connect(cls, url: str) -> AsyncIterator["ServerClient"]:
        proxy = _proxy_for(url)
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=_TIMEOUT,
            proxy=proxy and proxy.with_user(None),  # An error would show its password.
            proxy_auth=aiohttp.BasicAuth.from_url(proxy) if proxy else None,
        ) as session:
            yield cls(session, url.rstrip("/") + protocol.PREFIX)

    @_with_retries
    async def claim(self, token: str, offer: Callable[[], Offer]) -> Assignment | None:
        body = offer().model_dump_json()
        async with self.request("POST", "claim", token, _JSON, data=body) as response:
            if response.status == 401:
                raise RunnerError(_REFUSED_TOKEN)
            if response.status == 204:
                return None
            if response.status != 200:
                raise _OutageError(await _error_text(response))
            return Assignment.model_validate_json(await response.read())

    @_with_retries
    async def poll(self, token: str, report: protocol.ClusterReport) -> protocol.ClusterOrders:
        body = io.BytesIO(report.model_dump_json().encode())
        async with self.request("POST", "cluster", token, _JSON, data=body) as response:
            if response.status == 401:
                raise RunnerError(_REFUSED_TOKEN)
            if response.status != 200:
                hint = "Is it too old for clusters? " * (response.status == 404)
                raise _OutageError(hint + await _error_text(response))
            return protocol.ClusterOrders.model_validate_json(await response.read())

    async def start(self, attempt_id: str, token: str, start: protocol.Start) -> Assignment | None:
        """None if the attempt is not to run here. It gives up, since it holds GPUs meanwhile."""
        try:
            return await within(self._start(attempt_id, token, start), START_SECONDS)
        except TimeoutError:
            host = urlsplit(self.url).hostname
            raise RunnerError(f"{start.node} cannot reach the server at {host}.") from None

    @_with_retries
    async def _start(self, attempt_id: str, token: str, start: protocol.Start) -> Assignment | None:
        route, body = f"attempts/{attempt_id}/start", start.model_dump_json()
        async with self.request("POST", route, token, _JSON, data=body) as response:
            if response.status in (401, 409):
                return None
            if response.status != 200:
                raise RunnerError(f"The server answered {await _error_text(response)}.")
            try:
                return Assignment.model_validate_json(await response.read())
            except ValidationError:  # Its message would quote the job's secrets.
                raise RunnerError("Cannot read the job. Is this runner too old?") from None

    @_with_retries
    async def preparations(self, token: str, has: list[str]) -> protocol.Preparations | None:
        """None while nothing changes. Raises RunnerError if refused, as by the first release."""
        body = protocol.Preparing(attempts=has).model_dump_json()
        async with self.request("POST", "prepare", token, _JSON, data=body) as response:
            if not response.ok:
                raise RunnerError(await _error_text(response))
            reply = await response.read()
            return protocol.Preparations.model_validate_json(reply) if reply else None

    @_with_retries
    async def send_health(self, token: str, health: Callable[[], Health]) -> None:
        """A refused token is left for the next claim to report."""
        body = health().model_dump_json()
        async with self.request("POST", "health", token, _JSON, data=body) as response:
            if not response.ok:
                log.warning("Cannot report health", error=await _error_text(response))

    @asynccontextmanager
    async def request(
        self, method: str, route: str, token: str, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Authorization": f"Bearer {token}", **headers}
        url = f"{self.url}/{route}"
        async with self.session.request(method, url, headers=headers, **options) as response:
            if response.status >= 500 or response.status in (408, 429):
                raise _OutageError(await _error_text(response))
            yield response


def _proxy_for(url: str) -> URL | None:
    """Not by aiohttp's `trust_env`: that reads .netrc too, which clashes with the token."""
    parts, proxies = urlsplit(url), getproxies()
    written = proxies.get(parts.scheme) or proxies.get("all")
    if not written or proxy_bypass(parts.netloc):
        return None
    with suppress(ValueError):
        if (proxy := URL(written if "://" in written else f"http://{written}")).scheme in _HTTP:
            return proxy
    log.warning("Not using the proxy, which is no http:// or https:// address")
    return None


class AttemptClient:
    """The routes of one attempt. Any of them raises CancelledByServerError once it is refused."""

    def __init__(self, server: ServerClient, assignment: Assignment, queued: bool = False) -> None:
        """Of one that is still `queued`, with the runner's token, it has only those that read."""
        self._server = server
        self._prefix = f"{'queued' if queued else 'attempts'}/{assignment.attempt_id}"
        self._assignment = assignment

    async def renew(self) -> None:
        await self._exchange("POST", "renew")

    async def append_log(self, offset: int, data: bytes) -> protocol.LogOffset:
        reply = await self._exchange("PUT", f"log?offset={offset}", data)
        return protocol.LogOffset.model_validate_json(reply)

    async def release(self, health: Health) -> None:
        await self._exchange("POST", "release", health)

    async def send_result(self, result: Result) -> None:
        await self._exchange("POST", "result", result)

    async def remote(self) -> GitRemote:
        reply = protocol.GitToken.model_validate_json(await self._exchange("POST", "git-token"))
        return GitRemote(self._assignment.task.clone_url, reply.token)

    async def pin_image(self, image: str, digest: str | None) -> str | None:
        pin = protocol.ImagePin(image=image, digest=digest)
        return pin.model_validate_json(await self._exchange("POST", "image", pin)).digest

    async def actions_release(self) -> protocol.ActionsRelease:
        platform = protocol.Platform(os=OS.lower(), architecture=ARCH.lower())
        reply = await self._exchange("POST", "actions-release", platform)
        return protocol.ActionsRelease.model_validate_json(reply)

    async def jit_config(self) -> str:
        reply = await self._exchange("POST", "jit-config")
        return protocol.JitConfig.model_validate_json(reply).encoded

    async def admission(self, origin: protocol.JobOrigin) -> protocol.Admission:
        reply = await self._exchange("POST", "admission", origin)
        return protocol.Admission.model_validate_json(reply)

    async def store_artifacts(self, archive: Path) -> None:
        await self._upload("artifacts", archive, {})

    async def store_cache(self, key: CacheKey, archive: Path) -> None:
        params = {"key": key.digest, "paths": key.paths, "name": key.name}
        await self._upload("cache", archive, params)

    async def find_cache(self, paths: str, prefixes: list[str]) -> str | None:
        search = protocol.CacheSearch(paths=paths, prefixes=prefixes)
        reply = await self._exchange("POST", "cache-search", search)
        return protocol.CacheMatch.model_validate_json(reply).name

    async def fetch_artifacts(self, ref: ArtifactRef, archive: Path) -> None:
        try:
            found = await self._download(f"artifacts/{ref.attempt_id}", {}, archive, ref.sha256)
        except MachineError as error:
            raise MachineError(f"{error} If that lasts, run {ref.job} again.") from error
        if not found:
            raise JobError(f"The artifacts of {ref.job} have expired; run that job again.")

    async def fetch_cache(self, key: str, archive: Path) -> bool:
        return await self._download("cache", {"key": key}, archive, None)

    @asynccontextmanager
    async def _request(
        self, method: str, route: str, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        route, token = f"{self._prefix}/{route}", self._assignment.token
        async with self._server.request(method, route, token, headers, **options) as response:
            if response.status in (401, 409):
                raise CancelledByServerError
            yield response

    @_with_retries
    async def _exchange(self, method: str, route: str, body: Message | bytes = b"") -> bytes:
        data = body if isinstance(body, bytes) else body.model_dump_json().encode()
        headers = {} if isinstance(body, bytes) else _JSON
        # With an empty stream, aiohttp logs an error of its own when the server hangs up.
        stream = io.BytesIO(data) if data else None
        async with self._request(method, route, headers, data=stream) as response:
            await _expect_success(response)
            return await response.read()

    async def _upload(self, route: str, archive: Path, params: dict[str, str]) -> None:
        headers = {protocol.CHECKSUM_HEADER: await in_thread(files.sha256_of, archive)}

        async def once() -> bool:
            with archive.open("rb") as file:
                async with self._request("PUT", route, headers, params=params, data=file) as reply:
                    if reply.status == 413:
                        raise JobError("The archive is larger than the server accepts.")
                    if reply.status == protocol.STORE_IS_FULL:
                        raise MachineError("The Flopgate server's store is full.")
                    if reply.status != 400:
                        await _expect_success(reply)
                    return reply.ok

        for _ in range(TRANSFER_TRIES):
            if await _with_retries(once)():
                return
        raise MachineError(f"An upload reached the server damaged, {TRANSFER_TRIES} times.")

    async def _download(
        self, route: str, params: dict[str, str], archive: Path, sha256: str | None
    ) -> bool:
        """False if the server has no such archive."""

        async def once() -> bool | None:
            async with self._request("GET", route, {}, params=params) as response:
                if response.status in (404, 410):
                    return False
                await _expect_success(response)
                expected = sha256 or response.headers.get(protocol.CHECKSUM_HEADER)
                return await _receive(response, archive, expected) or None

        for pause in islice(back_off(), TRANSFER_TRIES):
            if (found := await _with_retries(once)()) is not None:
                return found
            archive.unlink()
            await asyncio.sleep(pause)
        raise MachineError(f"A download broke off or was damaged, {TRANSFER_TRIES} times.")


async def _receive(response: aiohttp.ClientResponse, archive: Path, sha256: str | None) -> bool:
    """Whether the archive arrived whole."""
    digest = hashlib.sha256()
    with archive.open("wb") as file:
        try:
            async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                digest.update(chunk)
                file.write(chunk)
        except (aiohttp.ClientError, TimeoutError):
            return False
    return digest.hexdigest() == sha256


async def _expect_success(response: aiohttp.ClientResponse) -> None:
    if response.status == HTTPStatus.FAILED_DEPENDENCY:  # The server's own sentence on GitHub.
        raise MachineError((await response.json())["error"])
    if not response.ok:
        raise MachineError(f"The server answered {await _error_text(response)}.")


async def _error_text(response: aiohttp.ClientResponse) -> str:
    text = (await response.content.read(300)).decode(errors="replace")
    return " ".join([str(response.status), *text.split()])
