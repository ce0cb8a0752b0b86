"""The entry to the REST API: credentials, routing and ETags."""

import hashlib
import json
from typing import Any

from aiohttp import web
from yarl import URL

from bot.devtools.fake_github.access import Caller
from bot.devtools.fake_github.errors import ApiError
from bot.devtools.fake_github.rest import (
    accounts,
    actions,
    apps,
    checks,
    comments,
    contents,
    git_data,
    labels,
    pulls,
    runners,
    sandbox,
)
from bot.devtools.fake_github.rest.call import ApiCall, ApiReply, Route
from bot.devtools.fake_github.state import GitHubState

API_VERSION = "2022-11-28"

# `contents` comes last: its `commits/{ref}` would take the routes below that path.
_MODULES = (
    accounts,
    actions,
    apps,
    checks,
    comments,
    git_data,
    labels,
    pulls,
    runners,
    sandbox,
    contents,
)


class Gateway:
    """Tests extend `answer` and `dispatch`, with rate limits, faults and a log."""

    def __init__(self, state: GitHubState, prefix: str) -> None:
        self.state = state
        self.prefix = prefix
        self.routes = [route for module in _MODULES for route in module.routes]

    async def handle(self, request: web.Request) -> web.Response:
        try:
            body = _parse(await request.read())
        except ConnectionResetError as error:  # The caller was killed.
            raise web.HTTPBadRequest from error
        caller = self.state.credentials.identify(request.headers.get("Authorization"))
        return _respond(await self.answer(request, caller, body))

    async def answer(self, request: web.Request, caller: Caller, body: Any) -> ApiReply:
        try:
            caller.authenticate()
            route, params = self._match(request)
            url = URL(self.state.site.web_url).join(request.rel_url)
            call = ApiCall(self.state, caller, url, request.headers.get("Accept", ""), params, body)
            return await self.dispatch(request, route, call)
        except ApiError as error:
            return ApiReply(error.body, error.status, dict(error.headers))

    async def dispatch(self, request: web.Request, route: Route, call: ApiCall) -> ApiReply:
        version = request.headers.get("X-GitHub-Api-Version", API_VERSION)
        if version != API_VERSION:
            raise ApiError(400, f"API version {version} is not supported; {API_VERSION} is.")
        if isinstance(call.json, bytes):
            raise ApiError(400, "Problems parsing JSON")
        return _cacheable(request, await route.handler(call))

    def _match(self, request: web.Request) -> tuple[Route, dict[str, str]]:
        if request.path.startswith(self.prefix):
            path = request.path.removeprefix(self.prefix)
            for route in self.routes:
                if route.method == request.method and (match := route.pattern.fullmatch(path)):
                    return route, match.groupdict()
        raise ApiError(404, "Not Found")


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content) if content else None
    except ValueError:
        return content


def _cacheable(request: web.Request, reply: ApiReply) -> ApiReply:
    if request.method != "GET":
        return reply
    # As on GitHub, an ETag is good only with the token that it was given to.
    token = request.headers.get("Authorization", "").encode()
    etag = f'"{hashlib.sha256(token + _content(reply)).hexdigest()}"'
    headers = {
        **reply.headers,
        "Cache-Control": "private, max-age=60, s-maxage=60",
        "ETag": f"W/{etag}",
        "Vary": "Accept, Authorization",
    }
    if etag in request.headers.get("If-None-Match", ""):
        return ApiReply(None, 304, headers)
    return ApiReply(reply.body, reply.status, headers)


def _content(reply: ApiReply) -> bytes:
    return reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()


def _respond(reply: ApiReply) -> web.Response:
    if reply.body is None:
        return web.Response(status=reply.status, headers=reply.headers)
    media = "application/vnd.github.raw" if isinstance(reply.body, bytes) else "application/json"
    headers = {**reply.headers, "Content-Type": f"{media}; charset=utf-8"}
    return web.Response(body=_content(reply), status=reply.status, headers=headers)
