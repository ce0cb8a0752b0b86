"""The queue, the fleet and the GPU-hours, less what belongs to other people's repositories."""

from aiohttp import web
from pydantic import BaseModel, Field

from bot.fleet.views import QueueRow, fleet_view, queue_view, usage_view
from bot.operations.fleet import DAY_SECONDS
from handlers.pages.request import PageRequest, page

routes = web.RouteTableDef()


class Period(BaseModel):
    days: int = Field(7, ge=1, le=366)

    def start(self, now: float) -> float:
        return now - self.days * DAY_SECONDS


class QueuePage(BaseModel):
    jobs: list[QueueRow]


@routes.get("/queue")
@page
async def queue(request: PageRequest) -> web.Response:
    names = {each.full_name for each in request.chosen_repositories().values()}
    rows = await queue_view(request.services.store, request.services.clock())
    return request.show("queue", QueuePage(jobs=[row for row in rows if row.repository in names]))


@routes.get("/fleet")
@page
async def fleet(request: PageRequest) -> web.Response:
    whole = await fleet_view(request.services.store, request.services.clock())
    return request.show("fleet", whole.part_of(request.viewer.repositories))


@routes.get("/usage")
@page
async def usage(request: PageRequest) -> web.Response:
    period, now = request.query(Period), request.services.clock()
    repository_ids = list(request.chosen_repositories())
    used = await usage_view(request.services.store, period.start(now), now, repository_ids)
    return request.show("usage", used, days=period.days)
