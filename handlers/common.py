"""Request bodies, responses and errors that the handlers share."""

import json
from collections.abc import AsyncIterator
from typing import TypeVar

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from bot.engine.services import Services
from bot.store.errors import TryAgainError

M = TypeVar("M", bound=BaseModel)

SERVICES = web.AppKey("services", Services)

log = structlog.get_logger()


@web.middleware
async def unavailable(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except TryAgainError as error:
        log.warning("request put off", error=str(error))
        raise problem(web.HTTPServiceUnavailable, "the server's storage is away or full") from error


def problem(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    return kind(text=json.dumps({"error": message}), content_type="application/json")


def too_large(limit: int) -> web.HTTPError:
    text = json.dumps({"error": f"the body may have at most {limit:,} bytes"})
    return web.HTTPRequestEntityTooLarge(limit, limit, text=text, content_type="application/json")


def answer(message: BaseModel) -> web.Response:
    return web.json_response(text=message.model_dump_json())


def streamed(chunks: AsyncIterator[bytes], size: int, headers: dict[str, str]) -> web.Response:
    return web.Response(body=chunks, headers=headers | {"Content-Length": str(size)})


def parsed(kind: type[M], body: bytes) -> M:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the body"
        raise problem(web.HTTPBadRequest, f"{where}: {first['msg']}") from error


async def body_of(request: web.Request, limit: int) -> bytes:
    if (request.content_length or 0) > limit:
        raise too_large(limit)
    body = bytearray()
    try:
        while len(body) <= limit and (chunk := await request.content.readany()):
            body += chunk
    except ConnectionResetError as error:  # A runner hangs up on a log's chunk when its job ends.
        raise problem(web.HTTPBadRequest, "the request broke off") from error
    if len(body) > limit:
        raise too_large(limit)
    return bytes(body)
