"""A repository's page and its badge: whether the default branch is green, commit by job."""

from typing import Literal

from aiohttp import web
from pydantic import BaseModel

from bot.engine.branch_history import History, pushes_of, schedules_of
from bot.model import JobState, Repository, Verdict
from bot.operations.run_views import web_url, with_final_state
from bot.policy.branch_health import BranchRun, BranchState
from bot.render import render
from handlers.pages.request import PageError, PageRequest, page

REPOSITORY = "/repos/{owner}/{name}"
SHOWN_PUSHES, SHOWN_SCHEDULED_RUNS = 30, 10

routes = web.RouteTableDef()


class CommitRow(BaseModel):
    run_id: int
    sha: str
    commit_url: str
    title: str
    author: str
    created_at: float
    verdict: Verdict
    jobs: dict[str, JobState]
    """By name."""


class BrokenJobView(BaseModel):
    name: str
    first_run_id: int
    first_sha: str
    latest_run_id: int
    is_own_job: bool
    """It is a job of the pipeline file, and not an Actions job or a mistake in that file."""


class BranchView(BaseModel):
    """The pushes to the default branch, or one of its schedules."""

    schedule: int | None
    """The place of its entry in `on.schedule`."""
    state: BranchState
    failing_since: CommitRow | None
    last_green: CommitRow | None
    broken: list[BrokenJobView]
    jobs: list[str]
    """The broken ones first."""
    commits: list[CommitRow]
    """Newest first."""


class RepositoryPage(BaseModel):
    repository: str
    url: str
    branch: str
    pushes: BranchView
    schedules: list[BranchView]


class RepositoriesPage(BaseModel):
    repositories: list[str]


class BadgeQuery(BaseModel):
    event: Literal["push", "schedule"] = "push"


@routes.get("/repos")
@page
async def repositories(request: PageRequest) -> web.Response:
    names = [each.full_name for each in request.viewer.repositories.values()]
    if len(names) == 1 and request.format != "json":
        return request.redirect(f"/repos/{names[0]}")
    return request.show("repositories", RepositoriesPage(repositories=names))


@routes.get(REPOSITORY)
@page
async def repository_page(request: PageRequest) -> web.Response:
    repository = repository_in_path(request)
    async with request.services.store.transaction() as tx:
        pushes = await pushes_of(tx, repository)
        schedules = await schedules_of(tx, repository)
    shown = RepositoryPage(
        repository=repository.full_name,
        url=web_url(repository),
        branch=repository.default_branch,
        pushes=_view(repository, pushes, SHOWN_PUSHES),
        schedules=[_view(repository, each, SHOWN_SCHEDULED_RUNS) for each in schedules],
    )
    return request.show("repository", shown, public_url=request.services.settings.public_url)


@routes.get("/badge/{owner}/{name}.svg")
@page
async def badge(request: PageRequest) -> web.Response:
    event = request.query(BadgeQuery).event
    try:
        repository = repository_in_path(request)
    except PageError:  # It is private or it does not exist, and the badge does not say which.
        return _badge("unknown")
    async with request.services.store.transaction() as tx:
        if event == "push":
            return _badge((await pushes_of(tx, repository)).health.state)
        states = {each.health.state for each in await schedules_of(tx, repository)}
    if "failing" in states:
        return _badge("failing")
    return _badge("passing" if states == {"passing"} else "unknown")


def repository_in_path(request: PageRequest) -> Repository:
    return request.repository_named("{owner}/{name}".format_map(request.http.match_info))


def _view(repository: Repository, history: History, shown: int) -> BranchView:
    runs, health = history.runs[:shown], history.health
    broken = [
        BrokenJobView(
            name=each.job.name,
            first_run_id=each.first.id,
            first_sha=each.first.ref_event.sha,
            latest_run_id=each.latest.id,
            is_own_job=not (each.job.actions_url or each.job.job_id.startswith("(")),
        )
        for each in health.broken
    ]
    jobs = {job.name for run in runs for job in run.counted_jobs if not job.state.left_out}
    failing = {each.name for each in broken}
    return BranchView(
        schedule=runs[0].ref_event.schedule if runs else None,
        state=health.state,
        failing_since=health.failing_since and _row(repository, health.failing_since),
        last_green=health.last_green and _row(repository, health.last_green),
        broken=broken,
        jobs=[*sorted(failing), *sorted(jobs - failing)],
        commits=[_row(repository, run) for run in runs],
    )


def _row(repository: Repository, run: BranchRun) -> CommitRow:
    return CommitRow(
        run_id=run.id,
        sha=run.ref_event.sha,
        commit_url=f"{web_url(repository)}/commit/{run.ref_event.sha}",
        title=run.ref_event.title,
        author=run.ref_event.actor,
        created_at=run.created_at,
        verdict=run.verdict,
        jobs={job.name: with_final_state(job, run.superseded).state for job in run.counted_jobs},
    )


def _badge(state: BranchState) -> web.Response:
    text = render("pages/badge.svg.j2", state=state)
    return web.Response(text=text, content_type="image/svg+xml")
