"""Whether a unit that is due an attempt may have it now."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from bot.model import JobState, JobStatus, Phase, Standing, Start
from bot.pipeline.expressions import Scope, holds
from bot.pipeline.job import Job
from bot.pipeline.schema import Pipeline
from bot.policy.context import result_of
from bot.policy.facts import Facts
from bot.policy.progress import failed_sibling, failure, paused, queue_reason, watching
from bot.policy.tasks import task_for
from bot.policy.units import Unit
from bot.policy.workflow_jobs import closed_to_fork, dispatching
from bot.protocol import Side


def unmet_needs(unit: Unit, facts: Facts) -> Standing | None:
    """What the unit's needs and its `if` make of it; None if they let it start."""
    if held := _first(unit, JobState.HELD):
        return _behind(held, JobState.HELD)
    if pending := [need.name for need in unit.needed if need.state.pending]:
        return Standing(JobState.WAITING, f"Waiting for {', '.join(pending[:3])}.")
    if holds(unit.job.if_, Scope(unit.contexts(facts), _status(unit))):
        return None
    unmet = (JobState.FAILED, JobState.STUCK, JobState.CANCELLED, JobState.BLOCKED)
    if need := _first(unit, *unmet):
        return Standing(JobState.BLOCKED, f"Needs {need.name}, which did not pass.")
    if off := _first(unit, JobState.OFF):
        # Somebody opened this job's own gate, so passing without it would be a false green.
        asked_for = unit.job.gate is not None and facts.snapshot.subject.event.guards_merging
        return _behind(off, JobState.HELD if asked_for else JobState.OFF)
    if _status(unit) == "skipped" and (need := _first(unit, JobState.SKIPPED)):
        return Standing(JobState.SKIPPED, f"Needs {need.name}, which is skipped.")
    return Standing(JobState.SKIPPED, "Its condition is false.")


def is_moot(unit: Unit, facts: Facts) -> bool:
    """Whether the unit is there for a failure of its needs, and they have passed."""
    if _status(unit) != "success":
        return False
    return holds(unit.job.if_, Scope(unit.contexts(facts), "failure"))


def delay(unit: Unit, facts: Facts, decided: Mapping[str, JobStatus]) -> Standing | None:
    """What holds back a unit whose needs are met."""
    if not facts.history[unit.name] and (loser := failed_sibling(unit, facts, since=0)):
        return Standing(JobState.CANCELLED, loser)
    if not unit.job.wait_for and (pause := paused(facts)):
        return pause
    until = facts.snapshot.cooldown_until
    if unit.counted and is_metered(unit.job, facts.pipeline) and facts.now < until:
        time = datetime.fromtimestamp(until, UTC).strftime("%H:%M UTC")
        reason = f"Its author's cooldown ends at {time}; it then starts by itself."
        return Standing(JobState.WAITING, reason, changes_at=until)
    limit = unit.job.strategy.max_parallel
    if unit.counted and limit and sum(_busy(n, facts, decided) for n in unit.siblings) >= limit:
        return Standing(JobState.WAITING, f"Waiting for its turn (max-parallel is {limit}).")
    return None


def starting(unit: Unit, facts: Facts, baselines: list[Side]) -> Standing:
    if unit.job.wait_for:
        return replace(watching(unit, None, facts), order=Start(None))
    if unit.job.workflow and (reason := closed_to_fork(unit, facts)):
        return failure(reason, None, unit, facts)
    task = task_for(unit, facts, baselines)
    metered = unit.counted and is_metered(unit.job, facts.pipeline)
    if unit.job.workflow:
        return dispatching(unit, facts, Start(task, metered))
    return Standing(JobState.QUEUED, queue_reason(task.runs_on), order=Start(task, metered))


def is_metered(job: Job, pipeline: Pipeline) -> bool:
    """The cooldown guards the gated jobs, or every job where none is gated."""
    gated = job.gate is not None or all(other.gate is None for other in pipeline.jobs.values())
    return gated and not job.wait_for


def _busy(name: str, facts: Facts, decided: Mapping[str, JobStatus]) -> bool:
    if name in decided:
        return decided[name].state in (JobState.QUEUED, JobState.RUNNING)
    return any(attempt.phase is not Phase.DONE for attempt in facts.live_attempts(name))


def _status(unit: Unit) -> Literal["success", "failure", "cancelled", "skipped"]:
    results = {result_of(legs) for legs in unit.needs.values()}
    if "failure" in results or _first(unit, JobState.BLOCKED):
        return "failure"
    if "cancelled" in results:
        return "cancelled"
    return "skipped" if "skipped" in results else "success"


def _first(unit: Unit, *states: JobState) -> JobStatus | None:
    return next((need for need in unit.needed if need.state in states), None)


def _behind(need: JobStatus, state: JobState) -> Standing:
    reason = f"Needs {need.name}, which is behind a closed gate."
    return Standing(state, reason, missing_labels=need.standing.missing_labels)
