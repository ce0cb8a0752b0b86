"""What people open in a browser. An attempt's unguessable id is the key to its pages."""

from aiohttp import web

from bot.engine.benchmarks import tables_in
from bot.model import Attempt
from bot.render import render
from handlers.common import PARTS, streamed

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}

routes = web.RouteTableDef()


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    async with request.app[PARTS].store.transaction():
        return web.Response(text="ok")


@routes.get("/attempts/{attempt}/log")
async def log(request: web.Request) -> web.StreamResponse:
    blobs, attempt = request.app[PARTS].store.blobs, await _attempt(request)
    if not (size := await blobs.log_size(attempt.id)):
        return web.Response(text="The job has printed nothing yet.", headers=HEADERS)
    headers = HEADERS | {"Content-Type": "text/plain; charset=utf-8"}
    return streamed(blobs.read_log(attempt.id, 0, size), size, headers)


@routes.get("/attempts/{attempt}/benchmarks")
async def benchmarks(request: web.Request) -> web.Response:
    attempt = await _attempt(request)
    page = render("benchmarks.html.j2", attempt=attempt, tables=tables_in(attempt))
    return web.Response(text=page, content_type="text/html", headers=HEADERS)


async def _attempt(request: web.Request) -> Attempt:
    async with request.app[PARTS].store.transaction() as tx:
        attempt = await tx.attempts.get(request.match_info["attempt"])
    if attempt is None:
        raise web.HTTPNotFound(text="There is no such attempt.")
    return attempt
