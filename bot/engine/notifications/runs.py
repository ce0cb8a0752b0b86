"""The notifications of runs: the default branch or a schedule broke or healed; a lasting step."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bot.engine.branch_history import Series, history_with
from bot.engine.services import ReconcileContext
from bot.model import EventKind, JobSummary, RefSubject, ServedRun
from bot.model.notifications import Message, NotificationEvent
from bot.pipeline.schema import PIPELINE_PATH, Pipeline
from bot.policy.announcements import announce
from bot.policy.change_points import ChangePoint
from bot.policy.triage import FailureTriage
from bot.store.database import Transaction


@dataclass(frozen=True)
class RunFindings:
    """What notifications need to know of a run, beyond what is stored of it."""

    pipeline: Pipeline | None = None
    failures: Mapping[str, FailureTriage] = field(default_factory=dict)
    change_points: Sequence[ChangePoint] = ()


async def notify_of_run(
    tx: Transaction,
    context: ReconcileContext,
    run_id: int,
    jobs: Sequence[JobSummary],
    findings: RunFindings,
) -> None:
    """Safe to repeat. It asks the database nothing unless such a run has ended or has a step."""
    subject = context.subject
    await _notify_of_steps(tx, context, run_id, findings.change_points)
    if not (isinstance(subject, RefSubject) and _has_ended(jobs)):
        return
    branch, place = subject.ref_event.branch, subject.ref_event.schedule
    if subject.event is EventKind.PUSH and branch == subject.repository.default_branch:
        await _notify_of_health(tx, context, run_id, Series("branch", branch), branch, findings)
    elif place is not None and findings.pipeline:
        cron = findings.pipeline.on.schedule[place].cron
        await _notify_of_health(tx, context, run_id, Series("schedule", str(place)), cron, findings)


async def notify_of_served_run(
    tx: Transaction,
    context: ReconcileContext,
    run_id: int,
    served: ServedRun,
    jobs: Sequence[JobSummary],
) -> None:
    """Only of a scheduled one, since those of a push are rows of the push's own run."""
    if served.run and served.run.event == EventKind.SCHEDULE and _has_ended(jobs):
        series = Series("workflow", served.run.workflow)
        await _notify_of_health(tx, context, run_id, series, series.name, RunFindings())


def _has_ended(jobs: Sequence[JobSummary]) -> bool:
    return not any(job.counted and job.state.pending for job in jobs)


async def _notify_of_health(
    tx: Transaction,
    context: ReconcileContext,
    run_id: int,
    series: Series,
    name: str,
    findings: RunFindings,
) -> None:
    """It keeps the status even with no destination, so that a later one gets no old news."""
    repository = context.subject.repository
    known = await tx.branch_statuses.lock(repository.id, series.kind, series.name)
    status, change = announce(known, (await history_with(tx, repository, series, run_id)).health)
    if status != known:
        await tx.branch_statuses.save(repository.id, series.kind, series.name, status)
    if change is None:
        return
    message = Message.of(
        "status_changed",
        "failure" if change.broke else "success",
        f"/runs/{change.run.id}",
        repository=repository.full_name,
        kind=series.kind,
        name=name,
        change=change,
        failures=findings.failures if change.run.id == run_id else {},
        path=PIPELINE_PATH,
    )
    is_branch = series.kind == "branch"
    event = NotificationEvent.DEFAULT_BRANCH if is_branch else NotificationEvent.SCHEDULE
    key = f"{series.kind} {series.name} {change.run.id} {status.changes}"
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
