"""The notifications of runs: the default branch or a schedule broke or healed; a lasting step."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bot.engine.services import ReconcileContext
from bot.model import EventKind, PlannedJob, RefSubject, ServedRun
from bot.model.notifications import BranchStatus, Message, NotificationEvent
from bot.pipeline.schema import Pipeline
from bot.policy.branch_status import (
    is_conclusive,
    position_of_push,
    status_of_invalid_file,
    status_of_run,
    updated,
)
from bot.policy.change_points import ChangePoint
from bot.policy.jobs.references import JobReferences
from bot.policy.triage import FailureTriage
from bot.store.database import Transaction


@dataclass(frozen=True)
class RunFindings:
    """What notifications need to know of a run."""

    pipeline: Pipeline | None
    """None if the file is invalid."""
    jobs: Sequence[PlannedJob] = ()
    failures: Mapping[str, FailureTriage] = field(default_factory=dict)
    change_points: Sequence[ChangePoint] = ()


@dataclass(frozen=True)
class _Series:
    """Runs that have one status between them."""

    kind: Literal["branch", "schedule", "workflow"]
    name: str
    repeats: int = 0
    """How many earlier schedules in the file have the same `cron`."""

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name} {self.repeats}"


async def notify_of_run(
    tx: Transaction, context: ReconcileContext, run_id: int, findings: RunFindings
) -> None:
    """Safe to repeat. It asks the database nothing unless such a run has ended or has a step."""
    subject, pipeline = context.subject, findings.pipeline
    await _notify_of_steps(tx, context, run_id, findings.change_points)
    if not (isinstance(subject, RefSubject) and is_conclusive(findings.jobs)):
        return
    ref_event, position = subject.ref_event, subject.created_at
    if subject.event is EventKind.PUSH and ref_event.branch == subject.repository.default_branch:
        series = _Series("branch", ref_event.branch)
        pushes = await tx.branch_statuses.recent_pushes(subject.repository.id, ref_event.branch)
        position = position_of_push(ref_event.sha, position, pushes)
    elif ref_event.schedule is not None and pipeline:
        *earlier, cron = (each.cron for each in pipeline.on.schedule[: ref_event.schedule + 1])
        series = _Series("schedule", cron, earlier.count(cron))
    else:
        return
    if pipeline:
        jobs = pipeline.jobs.items()
        dynamic = [key for key, job in jobs if JobReferences.of(job, pipeline).is_dynamic]
        status = status_of_run(findings.jobs, position, dynamic)
    else:
        status = status_of_invalid_file(position)
    await _update_status(tx, context, run_id, series, status, findings)


async def notify_of_served_run(
    tx: Transaction,
    context: ReconcileContext,
    run_id: int,
    served: ServedRun,
    rows: Sequence[PlannedJob],
) -> None:
    """Only of a scheduled one, since those of a push are rows of the push's own run."""
    if served.run and served.run.event == EventKind.SCHEDULE and is_conclusive(rows):
        series = _Series("workflow", served.run.workflow)
        status = status_of_run(rows, context.subject.created_at)
        await _update_status(tx, context, run_id, series, status, RunFindings(None, rows))


async def _update_status(
    tx: Transaction,
    context: ReconcileContext,
    run_id: int,
    series: _Series,
    of_run: BranchStatus,
    findings: RunFindings,
) -> None:
    assert isinstance(context.subject, RefSubject)
    repository = context.subject.repository
    known = await tx.branch_statuses.lock(repository.id, series.key)
    status, change = updated(known, of_run)
    if status != known:
        await tx.branch_statuses.save(repository.id, series.key, status)
    if change is None:
        return
    message = Message.of(
        "status_changed",
        "failure" if change.broke else "success",
        f"/runs/{run_id}",
        repository=repository.full_name,
        series=series,
        commit=context.subject.ref_event,
        change=change,
        reasons={job.name: job.status.reason for job in findings.jobs},
        failures=findings.failures,
    )
    is_branch = series.kind == "branch"
    event = NotificationEvent.DEFAULT_BRANCH if is_branch else NotificationEvent.SCHEDULE
    key = f"{series.key} {status.changes}"
    await tx.outbox.add(event, key, message, context.clock(), repository.id)


async def _notify_of_steps(
    tx: Transaction, context: ReconcileContext, run_id: int, found: Sequence[ChangePoint]
) -> None:
    """One message for all of a job's cases that stepped at one commit."""
    repository, steps_by_key = context.subject.repository, defaultdict(list)
    for step in found:
        steps_by_key[f"{step.since} {step.job}"].append(step)
    for key, steps in steps_by_key.items():
        level: Literal["warning", "info"] = "warning" if steps[0].is_worse else "info"
        page = f"/runs/{run_id}"
        message = Message.of("benchmark_step", level, page, repository=repository, steps=steps)
        event = NotificationEvent.BENCHMARK_STEP
        await tx.outbox.add(event, key, message, context.clock(), repository.id)
