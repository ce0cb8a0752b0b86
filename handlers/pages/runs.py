"""The latest runs, and one run with its jobs and their attempts."""

from aiohttp import web
from pydantic import BaseModel, Field

from bot.operations.run_views import run_details, run_list
from bot.operations.runs import LAST_ID
from bot.store.queries.pages import RunFilter
from handlers.pages.request import PageRequest, not_found, page

RUNS_PER_PAGE = 30

routes = web.RouteTableDef()


class Paging(BaseModel):
    before: int = Field(LAST_ID, ge=0, le=LAST_ID)


@routes.get("/")
@page
async def latest_runs(request: PageRequest) -> web.Response:
    chosen, before = request.chosen_repositories(), request.query(Paging).before
    async with request.services.store.transaction() as tx:
        runs = await run_list(tx, chosen, request.query(RunFilter), before, RUNS_PER_PAGE)
    return request.show("runs", runs)


@routes.get("/runs/{run:[0-9]{1,9}}")
@page
async def one_run(request: PageRequest) -> web.Response:
    async with request.services.store.transaction() as tx:
        if (record := await tx.pages.run(int(request.http.match_info["run"]))) is None:
            raise not_found()
        repository = request.repository(record.repository_id)
        details = await run_details(tx, record, repository, request.services.clock())
    return request.show("run", details)
