"""Loads the runs that decide whether the default branch, or a schedule, is green."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from bot.model import EventKind, Repository
from bot.policy.branch_health import (
    STALE_SECONDS,
    BranchHealth,
    BranchRun,
    health_of,
    in_commit_order,
    with_failures_of,
    without_result,
)
from bot.store.database import Transaction

MAX_BRANCH_RUNS = 50
LOOKS_BACK = 3
LAGGING_TIP_SECONDS = 120


@dataclass(frozen=True)
class Series:
    """Runs that have one health between them."""

    kind: Literal["branch", "schedule", "workflow"]
    name: str
    """The branch, the place in `on.schedule`, or the file of a scheduled workflow."""


@dataclass(frozen=True)
class History:
    """A series' latest runs, newest first, and its health."""

    runs: list[BranchRun]
    health: BranchHealth


async def pushes_of(tx: Transaction, repository: Repository) -> History:
    runs = await tx.pages.branch_runs(repository, EventKind.PUSH, MAX_BRANCH_RUNS)
    latest, older = in_commit_order(runs), list[BranchRun]()
    # A job that path filters have kept out of all these runs may have been broken before them.
    for _ in range(LOOKS_BACK):
        if len(runs) < MAX_BRANCH_RUNS or not (job_ids := without_result(latest + older)):
            break
        runs = await tx.pages.earlier_runs_of(repository, job_ids, runs[-1], MAX_BRANCH_RUNS)
        older += in_commit_order(runs)
    # A stale failure counts only if its run is kept: a break in between may have replaced it.
    older = [run for run in older if run.created_at >= latest[0].created_at - STALE_SECONDS]
    series = Series("branch", repository.default_branch)
    if kept := await _kept_runs(tx, repository, series, latest + older):
        older = in_commit_order(_newest_first(older + kept))
    # A forced push back to a known commit starts no run, so only the sweep tells of it.
    swept, tip = await tx.repositories.marks(repository.id), None
    if all(run.created_at < swept.schedules_until - LAGGING_TIP_SECONDS for run in latest):
        tip = (swept.tips or {}).get(repository.default_branch)
    return History(latest, health_of(latest + older, tip))


async def schedules_of(tx: Transaction, repository: Repository) -> list[History]:
    """Apart, since each can run a job with other inputs."""
    latest = await tx.pages.branch_runs(repository, EventKind.SCHEDULE, MAX_BRANCH_RUNS)
    # A frequent schedule can have all of the latest runs.
    places = {*map(_place, latest), *await tx.branch_statuses.names(repository.id, "schedule")}
    found = [
        await _scheduled(tx, repository, Series("schedule", place), latest)
        for place in sorted(places, key=int)
    ]
    return [each for each in found if each.runs]


async def history_with(
    tx: Transaction, repository: Repository, series: Series, run_id: int
) -> History:
    """With that run of a schedule, however many others have begun since."""
    if series.kind == "branch":
        return await pushes_of(tx, repository)
    runs = await tx.pages.branch_runs_with([run_id])
    if series.kind == "schedule":
        runs += await tx.pages.branch_runs(repository, EventKind.SCHEDULE, MAX_BRANCH_RUNS)
    return await _scheduled(tx, repository, series, runs)


async def _scheduled(
    tx: Transaction, repository: Repository, series: Series, runs: list[BranchRun]
) -> History:
    own = [run for run in runs if series.kind == "workflow" or _place(run) == series.name]
    own = _newest_first(own + await _kept_runs(tx, repository, series, own))
    return History(own, health_of(own))


async def _kept_runs(
    tx: Transaction, repository: Repository, series: Series, loaded: list[BranchRun]
) -> list[BranchRun]:
    """The others that the health last rested on. No search finds a job that has no row since."""
    status = await tx.branch_statuses.get(repository.id, series.kind, series.name)
    missing = set(status.run_ids[:MAX_BRANCH_RUNS]) - {run.id for run in loaded}
    found = await tx.pages.branch_runs_with(missing) if missing else []
    return [with_failures_of(status.unhealed, run) for run in found]


def _newest_first(runs: Iterable[BranchRun]) -> list[BranchRun]:
    once = {run.id: run for run in runs}.values()
    return sorted(once, key=lambda run: (run.subject_id, run.id), reverse=True)


def _place(run: BranchRun) -> str:
    return str(run.ref_event.schedule or 0)
