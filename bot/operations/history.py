"""The benchmark figures of the default branch, commit by commit."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from bot.model import Repository
from bot.operations.base import Operator, Server, chosen_repositories
from bot.operations.endpoints import operation
from bot.operations.run_views import web_url
from bot.policy.change_points import HISTORY_LENGTH
from bot.results import Direction
from bot.store.database import Store
from bot.store.queries.api_tokens import Role
from bot.store.queries.attempts import PastAttempt
from bot.store.queries.pages import BRANCH_EVENTS


@dataclass(frozen=True)
class Point:
    sha: str
    commit_url: str
    at: float
    value: float


@dataclass(frozen=True)
class ChartSeries:
    gpus: tuple[str, ...]
    case: str
    metric: str
    unit: str
    better: Direction | None
    points: list[Point]
    """Oldest first."""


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


class History(BaseModel):
    jobs: list[MeasuringJob]
    shown: MeasuringJob | None
    series: list[ChartSeries]


@operation("GET /history", Role.READ)
async def show_history(
    server: Server, by: Operator, repo: str, job: str | None = None, case: str = ""
) -> History:
    """The jobs that measure, and the figures of `job` or the first. `case` is part of a name."""
    async with server.store.transaction() as tx:
        chosen = await chosen_repositories(tx, by, repo)
    return await history_of(server.store, chosen.values(), HistoryQuery(job=job, case=case))


async def history_of(
    store: Store, repositories: Iterable[Repository], choice: HistoryQuery
) -> History:
    jobs, shown, series = [], None, []
    for repository in repositories:
        name, branch = repository.full_name, repository.default_branch
        async with store.transaction() as tx:
            for job in await tx.pages.measuring_jobs(repository, HISTORY_LENGTH):
                jobs.append(MeasuringJob(repository=name, branch=branch, job=job.name))
                if shown is None and choice.job in (None, job.name):
                    past = await tx.attempts.on_branch(
                        repository.id, branch, job, limit=HISTORY_LENGTH, events=BRANCH_EVENTS
                    )
                    shown, series = jobs[-1], _series(repository, past, choice)
    return History(jobs=jobs, shown=shown, series=series)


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
