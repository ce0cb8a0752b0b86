"""The pages that span many runs: benchmark history and flaky tests."""

from aiohttp import web
from pydantic import BaseModel, Field

from bot.operations.history import HistoryQuery, history_of
from bot.store.queries.flakes import FlakyTest
from handlers.pages.charts import plot
from handlers.pages.fleet import Period
from handlers.pages.request import PageRequest, page

routes = web.RouteTableDef()


class LongPeriod(Period):
    days: int = Field(30, ge=1, le=366)


class FlakyRow(FlakyTest):
    repository: str


class FlakyPage(BaseModel):
    since: float
    tests: list[FlakyRow]


@routes.get("/history")
@page
async def history(request: PageRequest) -> web.Response:
    choice, repositories = request.query(HistoryQuery), request.chosen_repositories().values()
    found = await history_of(request.services.store, repositories, choice)
    return request.show("history", found, plot=plot, full_size=choice.chart is not None)


@routes.get("/flaky")
@page
async def flaky(request: PageRequest) -> web.Response:
    period = request.query(LongPeriod)
    since = period.start(request.services.clock())
    async with request.services.store.transaction() as tx:
        tests = [
            FlakyRow(**dict(test), repository=repository.full_name)
            for repository in request.chosen_repositories().values()
            for test in await tx.flakes.since(repository.id, since)
        ]
    tests.sort(key=lambda test: -test.commits)
    return request.show("flaky", FlakyPage(since=since, tests=tests), days=period.days)
