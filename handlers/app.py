"""The web application: every route that the server has."""

from aiohttp import web

from bot.engine.parts import Parts
from handlers import metrics, pages, runner_api, transfers, webhook
from handlers.common import PARTS


def make_app(parts: Parts) -> web.Application:
    app = web.Application(client_max_size=webhook.MAX_BODY_BYTES)
    app[PARTS] = parts
    for module in (webhook, runner_api, transfers, metrics, pages):
        app.add_routes(module.routes)
    return app
