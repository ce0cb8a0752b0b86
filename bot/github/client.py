"""Requests to GitHub: tokens, conditional reads, paging and rate limits.

githubkit only sends them and signs the App's JWT. Its token cache imports its generated models
and keeps a token that GitHub has revoked; ours gets a new one on a 401. Its paging and HTTP cache
know nothing of ours, which keeps each page parsed beside its ETag, and reads a full last page
afresh.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast

import httpx
from githubkit import GitHub
from githubkit.exception import RateLimitExceeded, RequestError, RequestFailed
from pydantic import Field, TypeAdapter, ValidationError, create_model

from bot.github.pauses import RequestPause
from bot.github.schemas import ErrorJson, TokenJson
from bot.model import RateLimit

T = TypeVar("T")

API_VERSION = "2022-11-28"  # The one that Enterprise Server has too.
PAGE_SIZE = 100
CACHED_READS = 4096
READS_FOR_EACH_REPOSITORY = 8
TOKEN_MARGIN_SECONDS = 300
MAX_CONCURRENT = 8
SLOT_WAIT_SECONDS = 2


class GitHubError(Exception):
    """A request that failed, or that was not sent because of a rate limit."""

    def __init__(
        self, message: str, status: int | None = None, retry_after: float = 0, detail: str = ""
    ) -> None:
        super().__init__(message)
        self.detail = detail  # GitHub's own words, fit to show to people.
        self.status = status
        self.retry_after = retry_after

    @property
    def is_final(self) -> bool:
        """Whether asking again would only get the same answer."""
        return self.status in (400, 403, 404, 405, 409, 410, 413, 422, 451) and not self.retry_after


@dataclass(frozen=True)
class _CachedRead:
    etag: str | None
    value: Any
    next_page: str | None


class GitHubClient:
    """The requests of one identity: the App, an installation or a signed-in user."""

    def __init__(
        self,
        kit: GitHub[Any],
        clock: Callable[[], float],
        mint: Callable[[], Awaitable[TokenJson]] | None = None,
        pause: RequestPause | None = None,
    ) -> None:
        self._kit, self._mint, self._pause = kit, mint, pause or RequestPause(clock)
        self._token: TokenJson | None = None
        self._minting = asyncio.Lock()
        self._slots = asyncio.Semaphore(MAX_CONCURRENT)
        self.rate_limit: RateLimit | None = None
        self.repositories = 0
        """How many it sweeps. Their ETags must not push each other out."""
        self._reads: OrderedDict[tuple[str, Any], _CachedRead] = OrderedDict()

    async def get(self, shape: type[T], path: str, **query: Any) -> T:
        return cast(T, (await self._read(shape, str(httpx.URL(path, params=query or None)))).value)

    async def get_if_there(self, shape: type[T], path: str, **query: Any) -> T | None:
        try:
            return await self.get(shape, path, **query)
        except GitHubError as error:
            if error.status == 404:
                return None
            raise

    async def pages(self, shape: type[T], path: str, **query: Any) -> AsyncIterator[T]:
        url: str | None = str(httpx.URL(path, params={"per_page": PAGE_SIZE} | query))
        while url:
            read = await self._read(shape, url)
            yield read.value
            url = read.next_page

    async def items(self, shape: type[T], path: str, key: str = "", **query: Any) -> list[T]:
        """The items of every page. Some lists come inside an object, under `key`."""
        pages = self.pages(_page_of(cast(Any, shape), key), path, **query)
        return [item async for page in pages for item in (page.items if key else page)]

    async def write(self, shape: type[T], method: str, path: str, body: Mapping[str, Any]) -> T:
        return _parsed(shape, await self.send(method, path, body=body))

    async def send(
        self,
        method: str,
        url: str,
        *,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        try:
            return await self._send_once(method, url, body, headers or {})
        except GitHubError as error:
            if error.status != 401 or self._mint is None:
                raise
            self._token = None  # A 401 means that nothing was done, so this repeat is safe.
            return await self._send_once(method, url, body, headers or {})

    async def _read(self, shape: type[Any], url: str) -> _CachedRead:
        """Always asks; an unchanged answer is a 304, which costs none of the hourly budget."""
        read = self._reads.get((url, shape))
        headers = {"If-None-Match": read.etag} if read and read.etag else {}
        response = await self.send("GET", url, headers=headers)
        if read is None or response.status_code != 304:
            value, next_page = _parsed(shape, response), response.links.get("next", {}).get("url")
            # A full last page can gain a successor and keep its ETag.
            may_grow = isinstance(value, list) and len(value) == PAGE_SIZE and not next_page
            read = _CachedRead(None if may_grow else response.headers.get("etag"), value, next_page)
        self._reads[url, shape] = read
        self._reads.move_to_end((url, shape))
        if len(self._reads) > CACHED_READS + READS_FOR_EACH_REPOSITORY * self.repositories:
            self._reads.popitem(last=False)
        return read

    async def _send_once(
        self, method: str, url: str, body: Mapping[str, Any] | None, headers: Mapping[str, str]
    ) -> httpx.Response:
        try:
            async with self._slot():
                own = {"X-GitHub-Api-Version": API_VERSION, **await self._authorization()}
                answer = await self._kit.arequest(method, url, json=body, headers=own | {**headers})
        except RequestFailed as error:
            answer = error.response
            self._record_rate_limit(answer.headers)
            if pause := _pause_for(error):
                await self._pause.begin_everywhere(pause)
            message = f"{method} {url} gave {answer.status_code}: {answer.text[:300]}"
            detail = _error_detail(answer.content)
            raise GitHubError(message, answer.status_code, pause, detail) from error
        except RequestError as error:
            raise GitHubError(f"{method} {url} failed: {error.exc!r}") from error
        self._record_rate_limit(answer.headers)
        return answer.raw_response

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        """Limits concurrent requests, so that a hanging installation cannot hold every worker."""
        if pause := await self._pause.seconds_left():
            raise GitHubError("requests for this installation are paused", retry_after=pause)
        try:
            async with asyncio.timeout(SLOT_WAIT_SECONDS):
                await self._slots.acquire()
        except TimeoutError:
            self._pause.begin_here(pause := 2 * SLOT_WAIT_SECONDS)
            raise GitHubError("earlier requests are still unanswered", retry_after=pause) from None
        try:
            yield
        finally:
            self._slots.release()

    def _record_rate_limit(self, headers: httpx.Headers) -> None:
        """Enterprise Server sets no limit unless its administrator does."""
        names = {"limit": "limit", "remaining": "remaining", "resets_at": "reset"}
        with suppress(ValidationError):
            stated = {field: headers.get(f"x-ratelimit-{name}") for field, name in names.items()}
            self.rate_limit = RateLimit.model_validate(stated)

    async def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {(await self.token()).token}"} if self._mint else {}

    async def token(self, *, fresh: bool = False) -> TokenJson:
        """An installation's. It keeps the permissions that it was made with."""
        assert self._mint
        async with self._minting:
            token = None if fresh else self._token
            if token is None or token.expires_at.timestamp() < time.time() + TOKEN_MARGIN_SECONDS:
                token = self._token = await self._mint()
        return token


def _error_detail(body: bytes) -> str:
    with suppress(ValidationError):
        return ErrorJson.model_validate_json(body).message[:300].rstrip(".")
    return "it gave no reason"


def _pause_for(error: RequestFailed) -> float:
    if isinstance(error, RateLimitExceeded):
        return max(1, error.retry_after.total_seconds())
    status, text = error.response.status_code, error.response.text
    return 60 if status == 429 or (status == 403 and "rate limit" in text) else 0


@cache
def _page_of(shape: Any, key: str) -> Any:
    return create_model("Page", items=(list[shape], Field(alias=key))) if key else list[shape]


@cache
def _adapter(shape: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _parsed(shape: type[T], response: httpx.Response) -> T:
    try:
        return cast(T, _adapter(cast(Any, shape)).validate_json(response.content))
    except ValidationError as error:
        raise GitHubError(f"{response.url.path} gave an unexpected answer: {error}") from error
