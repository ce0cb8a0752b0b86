"""The decision: from a run's state to each job's status, and the verdict."""

from dataclasses import replace

from bot.model import Decision, EventKind, JobState, JobStatus, Phase, PlannedJob
from bot.pipeline.job import JobKind
from bot.policy.actions.served_checks import served_rows
from bot.policy.jobs.instances import JobInstance
from bot.policy.jobs.keys import job_id_of
from bot.policy.jobs.planner import Assumption, JobPlanner
from bot.policy.jobs.status import unless_overridden
from bot.policy.jobs.verdict import verdict_of
from bot.policy.run_state import RunState


def decide(state: RunState, assume: Assumption | None = None) -> Decision:
    """Pure: the same state gives the same decision. `assume` is for dry runs."""
    jobs = _jobs(state, assume)
    if state.attempts and any(job.kind is JobKind.WAIT_FOR and _is_open(job.state) for job in jobs):
        jobs = _with_work_begun(jobs, _jobs(state, _checks_pass))
    jobs += [
        replace(row, status=unless_overridden(row.status, row.ref, state))
        for row in served_rows(state.snapshot, [job.name for job in jobs])
    ]
    wanted = {job.status.attempt.id for job in jobs if job.status.attempt}
    to_cancel = [
        attempt
        for attempt in state.attempts
        if attempt.phase is not Phase.DONE and attempt.id not in wanted
    ]
    return Decision(verdict_of(jobs), jobs, to_cancel)


def _jobs(state: RunState, assume: Assumption | None) -> list[PlannedJob]:
    # No label opens an optional gate in a merge group, so a required job opens it for its needs.
    in_merge_group = state.snapshot.subject.event is EventKind.MERGE_GROUP
    opened = {job_id_of(attempt) for attempt in state.attempts if in_merge_group}
    jobs = JobPlanner(state, opened, assume).jobs()
    while in_merge_group and (closed := _closed_needs(jobs) - opened):
        opened |= closed
        jobs = JobPlanner(state, opened, assume).jobs()
    return jobs


def _closed_needs(jobs: list[PlannedJob]) -> set[str]:
    """The jobs behind optional gates that hold back a required one."""
    needed: set[str] = set()
    closed = set()
    for job in reversed(jobs):
        if job.state is JobState.GATED_OFF and job.key in needed:
            closed.add(job.job_id)
        if job.state is JobState.HELD or job.job_id in closed:
            needed.update(job.needs)
    return closed


def _is_open(state: JobState) -> bool:
    return state.pending or state is JobState.FAILED


def _checks_pass(instance: JobInstance, status: JobStatus) -> JobStatus:
    may_pass = instance.job.kind is JobKind.WAIT_FOR and not instance.blocker
    return JobStatus(JobState.PASSED, "") if may_pass and _is_open(status.state) else status


def _with_work_begun(
    jobs: list[PlannedJob], once_checks_pass: list[PlannedJob]
) -> list[PlannedJob]:
    """A watched check that runs again costs no job behind it the attempt that it has."""
    now = {job.key: job for job in jobs}
    merged = {}
    for job in once_checks_pass:
        present = now.get(job.key)
        is_held_up = not present or present.state in (JobState.WAITING, JobState.BLOCKED)
        if kept := job if is_held_up and job.status.attempt else present:
            merged[job.key] = kept
    return [*merged.values(), *(job for job in jobs if job.key not in merged)]
