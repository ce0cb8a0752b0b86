"""Answers each operation's route: the token, the limits, the arguments, then the operation."""

import math
from collections import Counter
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from aiohttp import web
from pydantic_core import from_json

import bot.operations
from bot.operations.access import UnknownTokenError, operator_with
from bot.operations.base import (
    ForbiddenError,
    InvalidArgumentError,
    NotFoundError,
    OperationError,
    Operator,
)
from bot.operations.endpoints import API_ROOT, ENDPOINTS, Endpoint
from bot.store.queries.secrets import EncryptionError
from handlers.api.description import description
from handlers.common import SERVICES, body_of, problem

MAX_BODY_BYTES = 512 * 1024
MAX_REQUESTS_PER_MINUTE = 1200
HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, no-store"}

_STATUSES: dict[type, int] = {UnknownTokenError: 401, ForbiddenError: 403, NotFoundError: 404}


class RequestCounter:
    """How many requests each token has made of this process in the present minute."""

    def __init__(self) -> None:
        self._minute, self._counts = 0.0, Counter[str]()

    def count(self, by: Operator, now: float) -> None:
        minute, second = divmod(now, 60)
        if minute != self._minute:
            self._minute, self._counts = minute, Counter()
        self._counts[by.name] += 1
        if self._counts[by.name] > MAX_REQUESTS_PER_MINUTE:
            message = f"A token may make {MAX_REQUESTS_PER_MINUTE:,} requests a minute."
            error = problem(web.HTTPTooManyRequests, message)
            error.headers["Retry-After"] = str(math.ceil(60 - second))
            raise error


def api_routes() -> list[web.RouteDef]:
    for module in iter_modules(bot.operations.__path__, "bot.operations."):
        import_module(module.name)
    counter = RequestCounter()
    return [
        web.get(f"{API_ROOT}/openapi.json", _describe),
        *(
            # A name may hold braces, which aiohttp's own pattern leaves out.
            web.route(
                each.method,
                API_ROOT + each.path.replace("}", ":[^/]+}"),
                partial(_handle, each, counter),
            )
            for each in ENDPOINTS.values()
        ),
        web.route("*", API_ROOT + "/{path:.*}", _unknown),
    ]


async def _describe(request: web.Request) -> web.Response:
    url = request.app[SERVICES].settings.public_url + API_ROOT
    return web.json_response(description() | {"servers": [{"url": url}]})


async def _unknown(request: web.Request) -> web.Response:
    message = f"This server's API has no such route. {API_ROOT}/openapi.json lists them."
    raise problem(web.HTTPNotFound, message)


async def _handle(
    endpoint: Endpoint, counter: RequestCounter, request: web.Request
) -> web.Response:
    services = request.app[SERVICES]
    try:
        by = await operator_with(services, _token(request))
        counter.count(by, services.clock())
        endpoint.authorise(by)
        arguments = endpoint.validate(await _given(request, endpoint))
        result = await endpoint.function(services, by, **dict(arguments))
    except (OperationError, EncryptionError) as error:
        return _refusal(error)
    if endpoint.result is None:
        headers = HEADERS | {"Content-Type": result.media_type}
        return web.Response(body=result.chunks, headers=headers)
    return web.json_response(body=endpoint.result.dump_json(result), headers=HEADERS)


def _token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise UnknownTokenError("Send an API token, as `Authorization: Bearer TOKEN`.")
    return token.strip()


async def _given(request: web.Request, endpoint: Endpoint) -> dict[str, Any]:
    """The query counts beside a body too, since one that is ignored could widen a rerun."""
    body: object = {}
    if endpoint.has_body and (text := await body_of(request, MAX_BODY_BYTES)):
        try:
            body = from_json(text)
        except ValueError as error:
            raise problem(web.HTTPBadRequest, f"The body is no JSON: {error}.") from error
    if not isinstance(body, dict):
        raise problem(web.HTTPBadRequest, "The body must be a JSON object.")
    return {**request.query, **body, **request.match_info}


def _refusal(error: Exception) -> web.Response:
    if isinstance(error, InvalidArgumentError):
        body = {"error": str(error), "argument": error.argument}
        return web.json_response(body, status=400, headers=HEADERS)
    status = _STATUSES.get(type(error), 409)
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return web.json_response({"error": str(error)}, status=status, headers=HEADERS | challenge)
