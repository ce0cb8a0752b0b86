"""Whether a branch is green, and since when it is not.

It goes by each job's latest result, in the order of the commits. A run that passes without the
broken job heals nothing, and it does not matter in which order runs end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bot.model import JobState, JobSummary, RefEvent, Value, Verdict

BranchState = Literal["passing", "failing", "unknown"]

_PIPELINE = JobSummary(
    name="(pipeline)", state=JobState.FAILED, reason="", counted=True, measured=False
)
"""Stands for the jobs of a run that failed before it had any."""


class BranchRun(Value):
    """A run of a push or a schedule."""

    id: int
    subject_id: int
    ref_event: RefEvent
    created_at: float
    superseded: str | None
    verdict: Verdict
    jobs: list[JobSummary]

    @property
    def counted_jobs(self) -> list[JobSummary]:
        if self.verdict in (Verdict.INVALID, Verdict.INTERNAL_ERROR) and not self.jobs:
            return [_PIPELINE]
        return [job for job in self.jobs if job.counted]


@dataclass(frozen=True)
class BrokenJob:
    """A job whose latest result is a failure, with the runs that began and end that series."""

    job: JobSummary
    first: BranchRun
    latest: BranchRun


@dataclass(frozen=True)
class BranchHealth:
    """A branch's state. It is `unknown` from the last job's healing until a whole run passes."""

    state: BranchState
    broken: list[BrokenJob]
    failing_since: BranchRun | None
    last_green: BranchRun | None


def health_of(newest_first: Sequence[BranchRun], tip: str | None = None) -> BranchHealth:
    """`tip` is where the branch is known to be, if that may be an older commit."""
    broken: dict[str, BrokenJob] = {}
    since = green = None
    bypassed = _bypassed(newest_first, tip)
    for run in reversed(newest_first):
        jobs = run.counted_jobs
        for job in filter(_has_failed, jobs):
            first = broken[job.name].first if job.name in broken else run
            broken[job.name], since = BrokenJob(job, first, run), since or run
        if run.id in bypassed:
            continue
        broken = {name: each for name, each in broken.items() if not _heals(jobs, each.job)}
        if not broken and run.verdict is Verdict.PASSED and any(job.state.accepted for job in jobs):
            since, green = None, run
    state: BranchState = "failing" if broken else "passing" if green and not since else "unknown"
    return BranchHealth(state, list(broken.values()), since, green)


def in_commit_order(newest_first: Sequence[BranchRun]) -> list[BranchRun]:
    """Events come in any order, so a push goes above the one whose commit it moved on from."""
    left, ordered = list(newest_first), []
    while left:
        parents = {run.ref_event.before for run in left}
        newest = next((n for n, run in enumerate(left) if run.ref_event.sha not in parents), 0)
        ordered.append(left.pop(newest))
    return ordered


def without_result(newest_first: Sequence[BranchRun]) -> set[str]:
    """The ids of the present jobs of which these runs do not tell whether they are broken."""
    present = next((run.counted_jobs for run in newest_first if run.jobs), [])
    judged = {job.job_id for run in newest_first for job in run.counted_jobs if _has_result(job)}
    return {job.job_id for job in present} - judged


def _bypassed(newest_first: Sequence[BranchRun], tip: str | None) -> set[int]:
    """The runs of commits that a forced push may have taken off the branch."""
    commits, bypassed, current = [run.ref_event.sha for run in newest_first], set(), None
    for place, run in enumerate(newest_first):
        if run.ref_event.sha not in (tip, current) and tip in commits[place:]:
            bypassed.add(run.id)
        else:
            current, tip = run.ref_event.sha, run.ref_event.before
    return bypassed


def _has_failed(job: JobSummary) -> bool:
    return job.state is JobState.FAILED or (job.failed_before and not job.state.accepted)


def _has_result(job: JobSummary) -> bool:
    return job.state.accepted or _has_failed(job)


def _heals(jobs: list[JobSummary], broken: JobSummary) -> bool:
    """It passed, or is gone: from the pipeline, or from a matrix whose legs all have a result."""
    if same := [job for job in jobs if job.name == broken.name]:
        return same[0].state.accepted
    if broken.actions_url:  # A job that Actions leaves out has no row, just as one that is gone.
        return False
    # A row in brackets is a mistake in the pipeline, which has kept the jobs out.
    is_whole = bool(jobs) and not any(job.job_id.startswith("(") for job in jobs)
    return is_whole and all(_has_result(job) for job in jobs if job.job_id == broken.job_id)
