"""The web application: every route that the server has."""

from aiohttp import web

from bot.engine.services import Services
from handlers import metrics, webhook
from handlers.api.routes import api_routes
from handlers.common import SERVICES, unavailable
from handlers.event_batcher import EventBatcher
from handlers.pages import (
    artifacts,
    assets,
    bisect,
    fleet,
    forms,
    repository,
    runs,
    sign_in,
    trends,
)
from handlers.pages import attempts as attempt_pages
from handlers.pages.viewers import VIEWERS, ViewerResolver
from handlers.runner_api import actions, attempts, clusters, transfers


def make_app(services: Services) -> web.Application:
    app = web.Application(middlewares=[unavailable])
    app[SERVICES], app[webhook.BATCHER] = services, EventBatcher(services)
    app[VIEWERS] = ViewerResolver()
    pages = artifacts, assets, attempt_pages, fleet, forms, repository, runs, sign_in, trends
    for module in (webhook, actions, attempts, clusters, transfers, metrics, bisect, *pages):
        app.add_routes(module.routes)
    app.add_routes(api_routes())
    app.router.add_get("/healthz", health)
    return app


async def health(request: web.Request) -> web.Response:
    async with request.app[SERVICES].store.transaction() as tx:
        await tx.metrics.ping()
    return web.Response(text="ok")
