"""The pages that span many runs: benchmark history and flaky tests."""

from collections import defaultdict

from aiohttp import web
from pydantic import BaseModel, Field

from bot.model import Repository
from bot.policy.change_points import HISTORY_LENGTH
from bot.store.queries.attempts import PastAttempt
from bot.store.queries.flakes import FlakyTest
from bot.store.queries.pages import BRANCH_EVENTS
from handlers.pages.charts import ChartSeries, Point, plot
from handlers.pages.fleet import Period
from handlers.pages.request import PageRequest, page
from handlers.pages.runs import web_url

routes = web.RouteTableDef()


class HistoryQuery(BaseModel):
    job: str | None = None
    case: str = ""
    chart: str | None = None
    """The whole name of the one case to show, at full size."""

    def wants(self, case: str) -> bool:
        return self.case.casefold() in case.casefold() if self.chart is None else case == self.chart


class MeasuringJob(BaseModel):
    repository: str
    branch: str
    job: str


class HistoryPage(BaseModel):
    jobs: list[MeasuringJob]
    shown: MeasuringJob | None
    series: list[ChartSeries]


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
    choice, jobs, shown, series = request.query(HistoryQuery), [], None, []
    for repository in request.chosen_repositories().values():
        name, branch = repository.full_name, repository.default_branch
        async with request.services.store.transaction() as tx:
            for job in await tx.pages.measuring_jobs(repository, HISTORY_LENGTH):
                jobs.append(MeasuringJob(repository=name, branch=branch, job=job.name))
                if shown is None and choice.job in (None, job.name):
                    past = await tx.attempts.on_branch(
                        repository.id, branch, job, limit=HISTORY_LENGTH, events=BRANCH_EVENTS
                    )
                    shown, series = jobs[-1], _series(repository, past, choice)
    found = HistoryPage(jobs=jobs, shown=shown, series=series)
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


def _series(
    repository: Repository, past: list[PastAttempt], choice: HistoryQuery
) -> list[ChartSeries]:
    """Figures from different hardware never share a chart."""
    points, better = defaultdict(list), {}
    for each in past:
        attempt, url = each.attempt, f"{web_url(repository)}/commit/{each.sha}"
        for figure in attempt.result.measurements if attempt.result else []:
            if figure.value is not None and choice.wants(figure.case):
                key = tuple(attempt.gpu_models), figure.case, figure.metric, figure.unit
                at = attempt.finished_at or attempt.created_at
                points[key].append(Point(sha=each.sha, commit_url=url, at=at, value=figure.value))
                better[key] = figure.better
    return [ChartSeries(*key, better[key], points[key]) for key in sorted(points)]
