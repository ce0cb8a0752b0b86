"""Renders a decision as checks and the benchmark comment."""

from dataclasses import dataclass, field
from typing import Any

from bot.engine.notifications.runs import RunFindings
from bot.engine.publishing.benchmarks import change_points, comment_for, tables_of
from bot.engine.publishing.triage import RunTriage, triage_run
from bot.engine.services import ReconcileContext
from bot.model import (
    Button,
    CheckReport,
    Decision,
    EventKind,
    JobState,
    JobSummary,
    PlannedJob,
    Run,
    Verdict,
)
from bot.pipeline.command_names import gate_command_name
from bot.pipeline.load import PipelineError
from bot.pipeline.schema import PIPELINE_PATH, Permissions
from bot.policy.jobs.verdict import own_verdict
from bot.policy.pipeline_source import pipeline_of
from bot.policy.run_state import RunState
from bot.protocol import Annotation
from bot.render import MAX_CHECK_BYTES, fitted, macro

MAX_FAILURE_CHECKS = 20
MAX_ANNOTATIONS = 50
JOB_SEPARATOR = " / "


@dataclass(frozen=True)
class RunReport:
    """The rendered checks and comment of one run."""

    run_id: int
    checks: list[CheckReport]
    benchmark_comment: str | None = None
    changes_at: float | None = None
    jobs: list[JobSummary] = field(default_factory=list)
    findings: RunFindings | None = None

    @property
    def has_pending_jobs(self) -> bool:
        """Whether counted jobs are still going, so that the verdict cannot be a pass."""
        return any(job.counted and job.state.pending for job in self.jobs)


def check_name(event: EventKind) -> str:
    if event.guards_merging:
        return "flopgate"
    return f"flopgate ({'manual' if event is EventKind.MANUAL else event.value})"


async def build_report(
    context: ReconcileContext, state: RunState, decision: Decision, permissions: Permissions
) -> RunReport:
    error = pipeline_of(state.run.spec)
    if isinstance(error, PipelineError):
        invalid = _invalid(context, state.run, error)
        return RunReport(state.run.id, [invalid], findings=RunFindings())
    async with context.store.transaction() as tx:
        sent = await tx.github_writes.checks(context.subject.repository.id, state.run.spec.head_sha)
    order = list(JobState)
    jobs = sorted(decision.jobs, key=lambda job: order.index(job.state))
    tables = tables_of(decision.jobs)
    steps = await change_points(context, state, decision.jobs)
    triage = await triage_run(context, state, jobs)
    values = {
        "state": state,
        "forks": permissions.forks,
        "url": context.settings.public_url,
        "change_points": steps,
        "triage": triage,
        "gate_commands": _gate_commands(jobs),
    }
    name = check_name(context.subject.event)
    own = [
        _check(own_name, own_verdict(job), [job], values, alone=True)
        for own_name, job in _with_own_checks(name, jobs, set(sent)).items()
    ]
    return RunReport(
        state.run.id,
        [*own, _check(name, decision.verdict, jobs, values, alone=False)],
        comment_for(tables, state, context.settings.public_url),
        min(filter(None, (job.status.changes_at for job in jobs)), default=None),
        [JobSummary.of(job) for job in jobs],
        RunFindings(state.pipeline, triage.failures, steps),
    )


async def internal_error(context: ReconcileContext) -> RunReport:
    async with context.store.transaction() as tx:
        run = await tx.runs.latest(context.subject.id)
    assert run
    name = check_name(context.subject.event)
    return RunReport(run.id, [bare_check(name, Verdict.INTERNAL_ERROR, "internal_error")])


def bare_check(name: str, verdict: Verdict, notice: str, **values: Any) -> CheckReport:
    return CheckReport(
        name=name,
        verdict=verdict,
        title=macro("titles.txt.j2", notice),
        summary=macro("notices.md.j2", notice, **values),
    )


def _invalid(context: ReconcileContext, run: Run, error: PipelineError) -> CheckReport:
    problems = error.problems[:MAX_ANNOTATIONS]
    report = bare_check(
        check_name(context.subject.event),
        Verdict.INVALID,
        "invalid",
        path=PIPELINE_PATH,
        problems=problems,
        on_base=context.subject.event.guards_merging and run.spec.head_file is None,
    )
    annotations = [
        Annotation(level="failure", path=PIPELINE_PATH, line=problem.line, message=problem.message)
        for problem in problems
    ]
    return report.model_copy(update={"annotations": annotations})


def _with_own_checks(name: str, jobs: list[PlannedJob], sent: set[str]) -> dict[str, PlannedJob]:
    """Jobs that ask for a check, have failed, or have had one on this commit."""
    jobs = [job for job in jobs if job.counted and not job.served]  # Actions gives those one.
    named = {f"{name}{JOB_SEPARATOR}{job.name}"[:255]: job for job in jobs}
    unasked = {own: job for own, job in named.items() if not job.own_check}
    left = MAX_FAILURE_CHECKS - len(sent & unasked.keys())
    failed = [own for own, job in unasked.items() if job.state is JobState.FAILED]
    wanted = sent | set([own for own in failed if own not in sent][: max(0, left)])
    return {own: job for own, job in named.items() if job.own_check or own in wanted}


def _check(
    name: str, verdict: Verdict, jobs: list[PlannedJob], values: dict[str, Any], *, alone: bool
) -> CheckReport:
    counted = [job for job in jobs if job.counted]
    title = macro("titles.txt.j2", "run", verdict=verdict, jobs=counted, state=values["state"])
    if alone:
        title = macro("titles.txt.j2", "job", job=jobs[0])
    summary = fitted(
        "job_check.md.j2" if alone else "check.md.j2",
        MAX_CHECK_BYTES,
        title=title,
        verdict=verdict,
        jobs=jobs,
        tables=tables_of(jobs),
        **values,
    )
    finished = verdict.completed and not alone
    return CheckReport(
        name=name,
        verdict=verdict,
        title=title[:200],
        summary=summary,
        annotations=_annotations(counted, values["triage"]) if finished else [],
        buttons=_buttons(counted, values) if finished else [],
        has_pending_jobs=any(job.state.pending for job in jobs),
    )


def _annotations(jobs: list[PlannedJob], triage: RunTriage) -> list[Annotation]:
    results = [job.status.attempt.result for job in jobs if job.status.attempt]
    placed = [note for result in results if result for note in result.annotations if note.path]
    failures = [
        triage.failures[job.name]
        for job in jobs
        if job.state is JobState.FAILED and job.name in triage.failures
    ]
    tests = [note for failure in failures for note in failure.annotations]
    return list(dict.fromkeys(tests + placed))[:MAX_ANNOTATIONS]


def _buttons(jobs: list[PlannedJob], values: dict[str, Any]) -> list[Button]:
    states = {job.state for job in jobs}
    approvable = not values["state"].snapshot.trusted and values["forks"] != "never"
    wanted = {
        "run": JobState.HELD in states and (approvable or values["gate_commands"]),
        "rerun-failed-ci": states & {JobState.FAILED, JobState.STUCK, JobState.CANCELLED},
        "cancel-ci": any(state.pending for state in states),
    }
    return [
        Button(
            identifier=name,
            label=macro("titles.txt.j2", "button_label", name=name),
            description=macro("titles.txt.j2", "button_description", name=name),
        )
        for name, shown in wanted.items()
        if shown
    ]


def _gate_commands(jobs: list[PlannedJob]) -> list[str]:
    """The commands that would supply the labels that held jobs lack."""
    held = [job.status for job in jobs if job.state is JobState.HELD]
    missing = dict.fromkeys(label for status in held for label in status.missing_labels)
    return [gate_command_name(label) for label in missing]
