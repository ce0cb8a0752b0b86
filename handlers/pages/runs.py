"""The latest runs, and one run with its jobs and their attempts."""

from aiohttp import web
from pydantic import BaseModel, Field

from bot.model import Attempt, EventKind, JobState, JobSummary, Repository, Verdict
from bot.policy.jobs.keys import AttemptHistory
from bot.policy.jobs.verdict import verdict_of
from bot.store.queries.pages import RunRecord
from handlers.pages.request import PageRequest, not_found, page

RUNS_PER_PAGE = 30
LAST_ID = 2**31 - 1

routes = web.RouteTableDef()


class RunView(BaseModel):
    id: int
    repository: str
    event: EventKind
    subject: str
    subject_url: str
    sha: str
    commit_url: str
    author: str
    created_at: float
    verdict: Verdict
    title: str
    retired: str | None
    """Why the run was superseded."""


class AttemptView(BaseModel):
    id: str
    job: str
    number: int
    state: str
    """Its outcome, or its phase until it has one."""
    reason: str
    runner: str | None
    gpus: list[str]
    started_at: float | None
    finished_at: float | None
    reused: bool
    actions_url: str | None
    """Its run in Actions, which has the log of a `workflow` job."""
    log: str | None
    """This and the next two are paths on the server."""
    benchmarks: str | None
    artifacts: str | None


class JobView(JobSummary):
    attempts: list[AttemptView]


class RunPage(BaseModel):
    run: RunView
    jobs: list[JobView]


class Paging(BaseModel):
    before: int = Field(LAST_ID, ge=0, le=LAST_ID)


class RunsPage(BaseModel):
    runs: list[RunView]
    next_before: int | None


@routes.get("/")
@page
async def latest_runs(request: PageRequest) -> web.Response:
    chosen, before = request.chosen_repositories(), request.query(Paging).before
    async with request.services.store.transaction() as tx:
        records = await tx.pages.latest_runs(list(chosen), before, RUNS_PER_PAGE + 1)
    runs = [run_view(each, chosen[each.repository_id]) for each in records[:RUNS_PER_PAGE]]
    next_before = runs[-1].id if len(records) > RUNS_PER_PAGE else None
    return request.show("runs", RunsPage(runs=runs, next_before=next_before))


@routes.get("/runs/{run:[0-9]{1,9}}")
@page
async def one_run(request: PageRequest) -> web.Response:
    async with request.services.store.transaction() as tx:
        if (record := await tx.pages.run(int(request.http.match_info["run"]))) is None:
            raise not_found()
        run = run_view(record, request.repository(record.repository_id))
        attempts = await tx.attempts.of_run(record.id)
        archives = [each.artifact.attempt_id for each in attempts if each.artifact]
        kept = await tx.pages.kept_artifacts(archives, request.services.clock())
    history = AttemptHistory(attempts)
    jobs = [
        JobView(
            **dict(_with_final_state(job, record)),
            attempts=[attempt_view(attempt, kept) for attempt in history.of(job.ref)],
        )
        for job in record.jobs
    ]
    return request.show("run", RunPage(run=run, jobs=jobs))


def web_url(repository: Repository) -> str:
    return repository.clone_url.removesuffix(".git")


def run_view(record: RunRecord, repository: Repository) -> RunView:
    verdict, title = Verdict.QUEUED, "Deciding what to run"
    if record.reports:
        verdict, title = record.reports[-1].verdict, record.reports[-1].title
    if record.superseded and not verdict.completed:
        verdict, title = Verdict.CANCELLED, "Cancelled"
    home, is_pull = web_url(repository), record.event is EventKind.PULL_REQUEST
    subject = f"#{record.key}" if is_pull else record.branch or record.event
    subject_url = f"{home}/pull/{record.key}" if is_pull else f"{home}/commits/{record.head_sha}"
    if record.event is EventKind.ACTIONS:
        verdict, title = verdict_of(record.jobs), "Jobs of a run in Actions"
        subject, subject_url = f"Actions run {record.key}", f"{home}/actions/runs/{record.key}"
    return RunView(
        id=record.id,
        repository=repository.full_name,
        event=record.event,
        subject=subject,
        subject_url=subject_url,
        sha=record.head_sha,
        commit_url=f"{home}/commit/{record.head_sha}",
        author=record.author,
        created_at=record.created_at,
        verdict=verdict,
        title=title,
        retired=record.superseded,
    )


def attempt_view(attempt: Attempt, kept_artifacts: set[str]) -> AttemptView:
    result, archive = attempt.result, attempt.artifact and attempt.artifact.attempt_id
    has_log = (attempt.started_at or attempt.reused_from) and not attempt.dispatch
    return AttemptView(
        id=attempt.id,
        job=attempt.job,
        number=attempt.number,
        state=attempt.outcome or attempt.phase,
        reason=result.reason if result else "",
        runner=attempt.runner,
        gpus=attempt.gpu_models,
        started_at=attempt.started_at,
        finished_at=attempt.finished_at,
        reused=attempt.reused_from is not None,
        actions_url=attempt.dispatch.url if attempt.dispatch else None,
        log=f"/attempts/{attempt.reused_from or attempt.id}/log" if has_log else None,
        benchmarks=f"/attempts/{attempt.id}/benchmarks" if result and result.baselines else None,
        artifacts=f"/attempts/{archive}/artifacts" if archive in kept_artifacts else None,
    )


def _with_final_state(job: JobSummary, record: RunRecord) -> JobSummary:
    """A superseded run is not decided again, so its last decision may still say `running`."""
    if record.superseded and job.state.pending:
        return job.model_copy(update={"state": JobState.CANCELLED, "reason": record.superseded})
    return job
