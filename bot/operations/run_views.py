"""Runs, jobs and attempts as data, for the API, the commands and the pages alike."""

from pydantic import BaseModel

from bot.model import Attempt, EventKind, JobState, JobSummary, Repository, Verdict
from bot.model.bisections import pull_of_ref
from bot.policy.bisection.view import BisectionView, view_of
from bot.policy.jobs.keys import AttemptHistory
from bot.protocol import Annotation, Step
from bot.results.junit import CaseOutcome, JunitCase, TestReport
from bot.store.database import Transaction
from bot.store.queries.pages import RunFilter, RunRecord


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
    queued_at: float | None
    """None if it never waited for a machine."""
    started_at: float | None
    finished_at: float | None
    steps: list[Step]
    """They come with its result."""
    tests: dict[CaseOutcome, int]
    failed_tests: list[JunitCase]
    log_tail: str
    """The end of the failed step's output."""
    reused: bool
    actions_url: str | None
    """Its run in Actions, which has the log of a `workflow` job."""
    log: str | None
    """This and the next three are paths on the server."""
    benchmarks: str | None
    artifacts: str | None
    files: str | None
    """The list of the artifacts' files."""

    def queued_seconds(self, now: float) -> float:
        until = self.started_at or self.finished_at or now
        return max(0, until - (self.queued_at or until))

    def run_seconds(self, now: float) -> float:
        until = self.finished_at or now
        return max(0, until - (self.started_at or until))


class JobView(JobSummary):
    attempts: list[AttemptView]


class RunDetails(BaseModel):
    run: RunView
    jobs: list[JobView]
    finished: bool
    """The verdict stands, until somebody reruns a job or opens a gate."""
    queued_seconds: float
    """This and the next are sums over all attempts."""
    run_seconds: float
    problems: list[Annotation]
    """The mistakes in an invalid pipeline file."""
    bisection: BisectionView | None = None
    """The one that this run is a trial of."""


class RunList(BaseModel):
    runs: list[RunView]
    """Newest first."""
    next_before: int | None


async def run_list(
    tx: Transaction, chosen: dict[int, Repository], wanted: RunFilter, before: int, limit: int
) -> RunList:
    records = await tx.pages.latest_runs(list(chosen), wanted, before, limit + 1)
    runs = [run_view(each, chosen[each.repository_id]) for each in records[:limit]]
    return RunList(runs=runs, next_before=runs[-1].id if len(records) > limit else None)


async def run_details(
    tx: Transaction, record: RunRecord, repository: Repository, now: float
) -> RunDetails:
    attempts = await tx.attempts.of_run(record.id)
    archives = [each.artifact.attempt_id for each in attempts if each.artifact]
    kept, history = await tx.pages.kept_artifacts(archives, now), AttemptHistory(attempts)
    jobs = [
        JobView(
            **dict(with_final_state(job, record.superseded)),
            attempts=[attempt_view(attempt, kept) for attempt in history.of(job.ref)],
        )
        for job in record.jobs
    ]
    going = record.is_outdated(now) or any(
        job.state in (JobState.QUEUED, JobState.RUNNING) for job in jobs
    )
    # The server goes on trying after an internal error, perhaps for ever.
    has_stopped = bool(record.superseded) or record.verdict is Verdict.INTERNAL_ERROR
    finished = has_stopped or (record.verdict.completed and not going)
    shown = [attempt for job in jobs for attempt in job.attempts]
    is_invalid = record.verdict is Verdict.INVALID and record.reports
    is_trial = record.event is EventKind.BISECT
    return RunDetails(
        run=run_view(record, repository),
        jobs=jobs,
        finished=finished,
        queued_seconds=sum(attempt.queued_seconds(now) for attempt in shown),
        run_seconds=sum(attempt.run_seconds(now) for attempt in shown),
        problems=record.reports[-1].annotations if is_invalid else [],
        bisection=view_of(await tx.bisections.get(record.subject_id)) if is_trial else None,
    )


def web_url(repository: Repository) -> str:
    return repository.clone_url.removesuffix(".git")


def run_view(record: RunRecord, repository: Repository) -> RunView:
    last = record.reports[-1] if record.reports else None
    title = last.title if last else "Deciding what to run"
    if record.superseded and not (last and last.verdict.completed):
        title = "Cancelled"
    home, is_pull = web_url(repository), record.event is EventKind.PULL_REQUEST
    subject = f"#{record.key}" if is_pull else record.branch or record.event
    subject_url = f"{home}/pull/{record.key}" if is_pull else f"{home}/commits/{record.head_sha}"
    if record.event is EventKind.ACTIONS:
        title = "Jobs of a run in Actions"
        subject, subject_url = f"Actions run {record.key}", f"{home}/actions/runs/{record.key}"
    if record.event is EventKind.BISECT:
        title = f"Trial of {record.head_sha[:7]}"
        if number := pull_of_ref(subject):
            subject, subject_url = f"#{number}", f"{home}/pull/{number}"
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
        verdict=record.verdict,
        title=title,
        retired=record.superseded,
    )


def attempt_view(attempt: Attempt, kept_artifacts: set[str]) -> AttemptView:
    result, archive = attempt.result, attempt.artifact and attempt.artifact.attempt_id
    has_log = (attempt.started_at or attempt.reused_from) and not attempt.dispatch
    tests = (result and result.tests) or TestReport()
    return AttemptView(
        id=attempt.id,
        job=attempt.job,
        number=attempt.number,
        state=attempt.outcome or attempt.phase,
        reason=result.reason if result else "",
        runner=f"{attempt.runner}/{attempt.node}" if attempt.node else attempt.runner,
        gpus=attempt.gpu_models,
        queued_at=attempt.created_at if attempt.task and not attempt.reused_from else None,
        started_at=attempt.started_at,
        finished_at=attempt.finished_at,
        steps=result.steps if result else [],
        tests=tests.counts,
        failed_tests=tests.failed,
        log_tail=result.log_tail if result else "",
        reused=attempt.reused_from is not None,
        actions_url=attempt.dispatch.url if attempt.dispatch else None,
        log=f"/attempts/{attempt.reused_from or attempt.id}/log" if has_log else None,
        benchmarks=f"/attempts/{attempt.id}/benchmarks" if result and result.baselines else None,
        artifacts=f"/attempts/{archive}/artifacts" if archive in kept_artifacts else None,
        files=f"/attempts/{archive}/files" if archive in kept_artifacts else None,
    )


def with_final_state(job: JobSummary, superseded: str | None) -> JobSummary:
    """A superseded run is not decided again, so its last decision may still say `running`."""
    if superseded and job.state.pending:
        return job.model_copy(update={"state": JobState.CANCELLED, "reason": superseded})
    return job
