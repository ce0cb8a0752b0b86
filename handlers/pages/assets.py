"""The pages' style sheet, script and icon."""

from hashlib import sha256
from importlib.resources import files

from aiohttp import web

TYPES = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
CONTENTS = {name: files("templates").joinpath("pages/static", name).read_bytes() for name in TYPES}
# A part of their addresses, so that browsers can keep them and still notice an upgrade.
VERSION = sha256(b"".join(CONTENTS.values())).hexdigest()[:12]

routes = web.RouteTableDef()


@routes.get("/static/{name}")
async def asset(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in TYPES:
        raise web.HTTPNotFound
    headers = {"Cache-Control": "max-age=86400", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=CONTENTS[name], content_type=TYPES[name], headers=headers)
