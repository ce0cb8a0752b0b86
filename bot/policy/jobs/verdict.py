"""The verdict table. The first row that applies wins."""

from collections.abc import Iterable

from bot.model import JobState, JobSummary, PlannedJob, Verdict

_ROWS = {
    JobState.FAILED: Verdict.FAILED,
    JobState.HELD: Verdict.HELD,
    JobState.RUNNING: Verdict.RUNNING,
    JobState.QUEUED: Verdict.QUEUED,
    JobState.WAITING: Verdict.QUEUED,
    JobState.STUCK: Verdict.STUCK,
    JobState.CANCELLED: Verdict.CANCELLED,
}


def verdict_of(jobs: Iterable[PlannedJob | JobSummary]) -> Verdict:
    states = {job.state for job in jobs if job.counted}
    for state, verdict in _ROWS.items():
        if state in states:
            return verdict
    if all(state.accepted or state.left_out for state in states):
        return Verdict.PASSED
    return Verdict.INTERNAL_ERROR


def own_verdict(job: PlannedJob) -> Verdict:
    """A job's own check passes when the job is skipped, but never when it is held back."""
    if job.state.accepted or job.state is JobState.SKIPPED:
        return Verdict.PASSED
    held_back = {JobState.GATED_OFF: Verdict.HELD, JobState.BLOCKED: Verdict.FAILED}
    return (_ROWS | held_back)[job.state]


def severity(verdict: Verdict) -> int:
    return -list(Verdict).index(verdict)
