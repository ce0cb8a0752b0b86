"""Workflows that stay on `pull_request`, and that a `wait-for` job runs again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from bot.model import ActionsJob, Attempt, Rerun, Snapshot, WorkflowRun
from bot.pipeline.job import Job
from bot.pipeline.schema import Gate
from bot.policy.actions.served_jobs import views_of
from bot.policy.actions.wait_for import START_GRACE_SECONDS, AwaitedCheck, in_run, may_have_needed
from bot.policy.actions.workflow_jobs import UNSUCCESSFUL


def reruns_for(
    runs: Iterable[WorkflowRun], attempt: Attempt, gate_opened_at: float, not_before: float
) -> list[Rerun]:
    """What a new attempt of the job asks of the head's runs."""
    return [
        Rerun(run=run, missed_gate=missed_gate, not_before=not_before if missed_gate else 0)
        for run in runs
        if (missed_gate := run.started_at <= gate_opened_at) or attempt.number > 1
    ]


def was_gated_by_flopgate(
    run: WorkflowRun, job: Job, gate: Gate | None, snapshot: Snapshot
) -> bool:
    """Its jobs reached Flopgate's machines, so the workflow did not wait for the label itself."""
    return any(
        (gate and view.label_set.gate == gate) or _is_awaited(view.job.name, job)
        for served in snapshot.served_runs
        if served.id == run.id
        for view in views_of(served, snapshot.actions)
    )


def skipped_itself(rerun: Rerun, job: Job, snapshot: Snapshot) -> bool:
    """Whether an awaited job was skipped before the gate opened, and not for a need that failed."""
    own = in_run(snapshot.commit_checks.checks if snapshot.commit_checks else [], rerun.run)
    failed = [check for check in own if check.state == "failed"]
    return any(
        check.ended_at <= rerun.not_before + START_GRACE_SECONDS and _is_awaited(check.name, job)
        for check in own
        if check.state == "skipped" and not any(may_have_needed(check, each) for each in failed)
    )


def _is_awaited(name: str, job: Job) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in job.wait_for)


def needs_whole_rerun(rerun: Rerun, jobs: list[ActionsJob]) -> bool:
    """A job that skipped itself for want of a label is not among the failed ones."""
    return rerun.missed_gate and any(job.state == "skipped" for job in jobs)


def has_failed_jobs(run: WorkflowRun) -> bool:
    return run.conclusion in UNSUCCESSFUL


def is_overtaken(rerun: Rerun, latest: WorkflowRun) -> bool:
    """Whether a newer attempt or run has begun, whoever asked for it."""
    return (latest.id, latest.attempt) > (rerun.run.id, rerun.run.attempt)


def listed_runs(job: Job, runs: Mapping[str, WorkflowRun]) -> list[WorkflowRun]:
    return [run for workflow, run in runs.items() if workflow in job.rerun_workflows]


def unfinished(job: Job, runs: Mapping[str, WorkflowRun]) -> list[WorkflowRun]:
    """Their later jobs have no check yet, so the checks that are there prove no pass."""
    return [run for run in listed_runs(job, runs) if not run.conclusion]


def outdated(job: Job, attempt: Attempt | None, runs: Mapping[str, WorkflowRun]) -> list[str]:
    """The workflows whose checks may still be those of an earlier attempt."""
    if attempt is None or attempt.reruns is None:
        return job.rerun_workflows
    due = [rerun.run.workflow for rerun in attempt.reruns]
    return due or [run.workflow for run in unfinished(job, runs) if run.attempt > 1]


@dataclass(frozen=True)
class Watched:
    """What other checks say of a `wait-for` job. It passes with no failure and nothing awaited."""

    failure: str | None = None
    code: str = ""
    """The reason for waiting, in templates/reasons.txt.j2."""
    awaited: list[str] = field(default_factory=list)


def read_checks(
    job: Job, patterns: list[str], attempt: Attempt | None, snapshot: Snapshot
) -> Watched:
    runs = snapshot.workflow_runs
    if stale := outdated(job, attempt, runs):
        return Watched(code="awaiting_reruns", awaited=stale)
    since = attempt.created_at if attempt else float("inf")
    awaited = [AwaitedCheck(pattern, snapshot, job.rerun_workflows, since) for pattern in patterns]
    if failure := next(filter(None, (each.failure() for each in awaited)), None):
        return Watched(failure=failure)
    if pending := [each.pattern for each in awaited if each.is_pending]:
        return Watched(code="awaiting_checks", awaited=pending)
    going = unfinished(job, runs) + [run for each in awaited for run in each.unfinished_runs()]
    return Watched(code="awaiting_workflows", awaited=sorted({run.workflow for run in going}))
