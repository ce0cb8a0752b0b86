"""Performs operations on a server elsewhere, through its API."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import quote, urlencode

import aiohttp
from pydantic import BaseModel, HttpUrl, ValidationError
from yarl import URL

from bot.operations.base import Download, InvalidArgumentError, OperationError
from bot.operations.endpoints import API_ROOT, Endpoint
from bot.store.errors import TryAgainError

TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=120)


class _Refusal(BaseModel):
    error: str
    argument: str | None = None


@dataclass(frozen=True)
class ApiClient:
    session: aiohttp.ClientSession
    server: URL

    @classmethod
    @asynccontextmanager
    async def connect(cls, address: str, token: str) -> AsyncIterator[Self]:
        try:
            server = URL(str(HttpUrl(address)).rstrip("/")).with_user(None)
        except ValidationError:
            raise OperationError("FLOPGATE_SERVER must be an address: https://HOST") from None
        if not (token.isascii() and token.isprintable()):
            raise OperationError("FLOPGATE_API_TOKEN must hold one token, and nothing else.")
        headers = {"Authorization": f"Bearer {token}"}
        async with aiohttp.ClientSession(
            headers=headers, timeout=TIMEOUT, trust_env=True
        ) as session:
            yield cls(session, server)

    async def call(self, endpoint: Endpoint, arguments: BaseModel) -> Any:
        request = self._request(endpoint, arguments)
        if endpoint.result is None:
            return Download(self._chunks(request), "")
        async with request as response:
            body = await response.read()
        try:
            return endpoint.result.validate_json(body)
        except ValidationError as error:
            raise OperationError(f"{self.server} does not answer as Flopgate does.") from error

    async def _chunks(
        self, request: AbstractAsyncContextManager[aiohttp.ClientResponse]
    ) -> AsyncIterator[bytes]:
        async with request as response:
            async for chunk in response.content.iter_any():
                yield chunk

    @asynccontextmanager
    async def _request(
        self, endpoint: Endpoint, arguments: BaseModel
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        given = arguments.model_dump(mode="json", exclude_defaults=True)
        in_path = [name for name in given if f"{{{name}}}" in endpoint.path]
        path = endpoint.path.format_map({name: quote(str(given.pop(name)), "") for name in in_path})
        query, body = ("", given) if endpoint.has_body else (urlencode(given), None)
        url = URL(f"{str(self.server).rstrip('/')}{API_ROOT}{path}?{query}", encoded=True)
        try:
            # A redirect would turn a POST into a GET, which for `/runs` succeeds.
            sending = self.session.request(endpoint.method, url, json=body, allow_redirects=False)
            async with sending as response:
                if response.status != HTTPStatus.OK:
                    raise await self._error_in(response)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = " ".join(str(error).split()) or "no answer in time"
            raise TryAgainError(f"{self.server} cannot be reached: {cause}") from error

    async def _error_in(self, response: aiohttp.ClientResponse) -> Exception:
        passes = response.status >= 500 or response.status == HTTPStatus.TOO_MANY_REQUESTS
        kind = TryAgainError if passes else OperationError
        try:
            refusal = _Refusal.model_validate_json(await response.read())
        except ValidationError:
            target = response.headers.get("Location")
            answer = f"{response.status} {response.reason}" + (f" to {target}" if target else "")
            return kind(f"{self.server} answered {answer}, which is not from Flopgate's API.")
        if refusal.argument:
            return InvalidArgumentError(refusal.argument, refusal.error)
        return kind(refusal.error)
