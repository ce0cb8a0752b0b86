"""The latest runs, and one run with its jobs and their attempts."""

from aiohttp import web
from pydantic import BaseModel, Field

from bot.model import EventKind, Repository, Verdict
from bot.operations.bisections import BISECTED_EVENTS
from bot.operations.run_views import run_details, run_list
from bot.operations.runs import LAST_ID
from bot.store.database import Transaction
from bot.store.queries.pages import RunFilter, RunRecord
from handlers.pages.job_graph import job_graph
from handlers.pages.request import PageRequest, not_found, page

RUN = "/runs/{run:[0-9]{1,9}}"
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
    return request.show("runs", runs, events=list(EventKind), verdicts=list(Verdict))


@routes.get(RUN)
@page
async def one_run(request: PageRequest) -> web.Response:
    async with request.services.store.transaction() as tx:
        record, repository = await run_in_path(request, tx)
        details = await run_details(tx, record, repository, now := request.services.clock())
    attempts = [attempt for job in details.jobs for attempt in job.attempts]
    longest = max([1, *(each.queued_seconds(now) + each.run_seconds(now) for each in attempts)])
    extras = {"graph": job_graph(details.jobs), "has_commands": record.has_commands}
    on_default = record.event in BISECTED_EVENTS and record.branch == repository.default_branch
    return request.show(
        "run", details, on_default_branch=on_default, longest_seconds=longest, **extras
    )


async def run_in_path(request: PageRequest, tx: Transaction) -> tuple[RunRecord, Repository]:
    if (record := await tx.pages.run(int(request.http.match_info["run"]))) is None:
        raise not_found()
    return record, request.repository(record.repository_id)
