"""Lists and shows runs, and cancels or reruns one of any kind."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated
from uuid import uuid4

from pydantic import Field

from bot.model import CommandEvent, EventKind, JobSummary, Repository, Verdict
from bot.operations.base import (
    InvalidArgumentError,
    NotFoundError,
    OperationError,
    Operator,
    Server,
    audit,
    beyond_reach,
    chosen_repositories,
)
from bot.operations.endpoints import operation
from bot.operations.run_views import RunDetails, RunList, run_details, run_list
from bot.policy.jobs.needs import UNSUCCESSFUL
from bot.render import wording
from bot.store.database import Transaction
from bot.store.queries.api_tokens import Role
from bot.store.queries.pages import PullNumber, RunFilter, RunRecord, ShaPrefix

LAST_ID = 2**31 - 1
MAX_LISTED_RUNS = 200


@operation("GET /runs", Role.READ)
async def list_runs(
    server: Server,
    by: Operator,
    repo: str | None = None,
    event: EventKind | None = None,
    branch: str | None = None,
    author: str | None = None,
    verdict: Verdict | None = None,
    pull: PullNumber | None = None,
    sha: ShaPrefix | None = None,
    before: Annotated[int, Field(ge=0, le=LAST_ID)] = LAST_ID,
    limit: Annotated[int, Field(ge=1, le=MAX_LISTED_RUNS)] = 30,
) -> RunList:
    """The latest runs. For the next page, give `next_before` as `before`."""
    wanted = RunFilter(
        event=event, branch=branch, author=author, verdict=verdict, pull=pull, sha=sha
    )
    async with server.store.transaction() as tx:
        return await run_list(tx, await chosen_repositories(tx, by, repo), wanted, before, limit)


@operation("GET /runs/{run_id}", Role.READ)
async def show_run(server: Server, by: Operator, run_id: int) -> RunDetails:
    """A run, with its jobs and their attempts."""
    async with server.store.transaction() as tx:
        return await run_details(tx, *await find_run(tx, by, run_id), server.clock())


@operation("POST /runs/{run_id}/cancel", Role.OPERATE)
async def cancel_run(server: Server, by: Operator, run_id: int) -> None:
    """Cancels a run's unfinished jobs. Any run of a bisection stands for all of it."""
    async with server.store.transaction() as tx:
        run = await _current_run(tx, by, run_id)
        if run.event is EventKind.BISECT:
            reason = wording("cancelled_by", actor=by.public_name)
            if not await tx.bisections.stop(run.subject_id, reason, server.clock()):
                raise OperationError(f"The bisection of run {run_id} has ended.")
        else:
            going = any(each.is_active for each in await tx.attempts.of_run(run_id))
            going |= run.has_commands or any(job.state.pending for job in run.jobs)
            if (run.reports or run.jobs) and not going:
                raise OperationError(f"Run {run_id} has no jobs left to cancel.")
            await _give_command(tx, by, run, ["cancel-ci"], server.clock())
        await audit(tx, by, "cancel-run", f"run {run_id}", run.head_sha, run.repository_id)


@operation("POST /runs/{run_id}/rerun", Role.OPERATE)
async def rerun_run(server: Server, by: Operator, run_id: int, jobs: Sequence[str] = ()) -> None:
    """Runs the jobs of these names, ids or globs again; by default the failed ones, or else all.

    It opens no gate, and approves no commit.
    """
    async with server.store.transaction() as tx:
        run = await _current_run(tx, by, run_id)
        if run.event is EventKind.ACTIONS:
            raise OperationError(
                f"Run {run_id} belongs to Actions. Rerun its commit's run instead."
            )
        if run.event is EventKind.BISECT:
            raise OperationError(f"Run {run_id} belongs to a bisection. Start another instead.")
        names = [job.name for glob in jobs for job in _finished_jobs(run, glob)]
        if not (names or run.has_commands):
            _require_default_rerun(run)
        words = ["rerun", *names] if names else ["re-run"]
        await _give_command(tx, by, run, words, server.clock())
        what = " ".join(["rerun-run", *jobs])
        await audit(tx, by, what, f"run {run_id}", run.head_sha, run.repository_id)


async def find_run(tx: Transaction, by: Operator, run_id: int) -> tuple[RunRecord, Repository]:
    run = await tx.pages.run(run_id) if 0 < run_id < 2**63 else None
    installed = {each.id: each for each in await tx.pages.repositories()}
    if run is None or run.repository_id not in installed:
        raise NotFoundError(f"There is no run {run_id}. `flopgate runs list` names them.")
    if not by.reaches(installed[run.repository_id].full_name):
        raise beyond_reach(by)
    return run, installed[run.repository_id]


async def _current_run(tx: Transaction, by: Operator, run_id: int) -> RunRecord:
    run, _ = await find_run(tx, by, run_id)
    if run.superseded:
        raise OperationError(f"Run {run_id} has ended: it was superseded. {run.superseded}")
    return run


def _has_finished(job: JobSummary) -> bool:
    return not (job.state.pending or job.state.kept_out)


def _require_default_rerun(run: RunRecord) -> None:
    """Or the command would be accepted, and do nothing."""
    if not any(map(_has_finished, run.jobs)):
        raise OperationError(f"Run {run.id} has no finished job to run again.")
    has_failure = any(job.counted and job.state in UNSUCCESSFUL for job in run.jobs)
    if any(job.state.pending for job in run.jobs) and not has_failure:
        raise OperationError(
            f"Run {run.id} is still going, and no job has failed. Name a job, or cancel it first."
        )


def _finished_jobs(run: RunRecord, glob: str) -> list[JobSummary]:
    named = [job for job in run.jobs if job.name == glob]
    named = named or [
        job
        for job in run.jobs
        if job.counted and (fnmatchcase(job.name, glob) or fnmatchcase(job.job_id, glob))
    ]
    if finished := list(filter(_has_finished, named)):
        return finished
    names = ", ".join(job.name for job in run.jobs if _has_finished(job)) or "none"
    raise InvalidArgumentError("jobs", f"{glob} is no finished job. Those are: {names}")


async def _give_command(
    tx: Transaction, by: Operator, run: RunRecord, words: list[str], now: float
) -> None:
    """Stores it as a button's would be, for the subject's next reconcile to apply."""
    command = CommandEvent(
        key=f"operator:{uuid4().hex}",
        source="operator",
        actor=by.public_name,
        words=words,
        stamped_at=now,
        received_at=now,
        sha=run.head_sha,
        run_id=run.id,
    )
    await tx.subjects.wake(run.subject_id, now)
    await tx.command_events.record(run.subject_id, command)
