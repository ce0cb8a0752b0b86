"""Whether a branch is green, and since when it is not.

It goes by each job's latest result, in the order of the commits. A run that passes without the
broken job heals nothing, and it does not matter in which order runs end.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.model import JobState, JobSummary, RefEvent, Value, Verdict
from bot.pipeline.shards import without_shard
from bot.policy.jobs.verdict import verdict_of

BranchState = Literal["passing", "failing", "unknown"]

STALE_SECONDS = 7 * 86_400
"""A failed job that runs leave out for so long has been switched off, and hides no later break."""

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

    @property
    def results(self) -> list[JobSummary]:
        """The counted jobs, each with its last result while it is run again."""
        return _before_reruns(self.counted_jobs)

    @property
    def failed_jobs(self) -> list[JobSummary]:
        return [job for job in self.results if job.state is JobState.FAILED]

    @property
    def has_ended(self) -> bool:
        return bool(self.superseded) or not any(job.state.pending for job in self.counted_jobs)


@dataclass(frozen=True)
class BrokenJob:
    """A job whose latest result is a failure, with the runs that began and end that series."""

    job: JobSummary
    first: BranchRun
    latest: BranchRun


@dataclass(frozen=True)
class BranchHealth:
    """A branch's state. It is `unknown` when no job is broken, until a whole run passes."""

    state: BranchState
    broken: list[BrokenJob]
    stale: list[BrokenJob]
    """Failures that are too old to count as broken. Until the next break, they allow no green."""
    failing_since: BranchRun | None
    last_green: BranchRun | None


def health_of(newest_first: Sequence[BranchRun], tip: str | None = None) -> BranchHealth:
    """`tip` is where the branch is known to be, if that may be an older commit."""
    unhealed: dict[str, BrokenJob] = {}
    stale: set[str] = set()
    since = green = None
    bypassed = _bypassed(newest_first, tip)
    for run in reversed(newest_first):
        jobs, failed = run.results, {identity_of(job): job for job in run.failed_jobs}
        stale |= {key for key, each in unhealed.items() if _switched_off(each, run)}
        stale = (stale & unhealed.keys()) - failed.keys()
        if failed and stale and stale == unhealed.keys():
            unhealed, stale, since = {}, set(), None
        for key, job in failed.items():
            first = unhealed[key].first if key in unhealed else run
            unhealed[key], since = BrokenJob(job, first, run), since or run
        if run.id in bypassed:
            continue
        unhealed = {key: each for key, each in unhealed.items() if not _heals(jobs, each.job)}
        has_passed = verdict_of(jobs) is Verdict.PASSED and any(job.state.accepted for job in jobs)
        if has_passed and not unhealed:
            since, green = None, run
    broken = [each for key, each in unhealed.items() if key not in stale]
    state: BranchState = "failing" if broken else "passing" if green and not since else "unknown"
    return BranchHealth(state, broken, [e for k, e in unhealed.items() if k in stale], since, green)


def identity_of(job: JobSummary) -> str:
    """Its name, since a key changes with a matrix value. Two workflows can share a name, though.

    Shards share theirs, since a test moves from one to another.
    """
    return job.ref.key if job.actions_url else without_shard(job.name)


def with_failures_of(identities: Collection[str], run: BranchRun) -> BranchRun:
    """An old run without its other failures, whose healing is in runs that are not at hand."""
    jobs = [
        job.model_copy(update={"state": JobState.CANCELLED})
        if job.state is JobState.FAILED and identity_of(job) not in identities
        else job
        for job in _before_reruns(run.jobs)
    ]
    return run.model_copy(update={"jobs": jobs})


def with_voided(earlier: Sequence[JobSummary], jobs: Sequence[JobSummary]) -> list[JobSummary]:
    """A run's new rows. Those with no result keep the one that they had among its earlier rows."""
    # By name too, or a shard would take another's result.
    results = {(identity_of(j), j.name): j for j in _before_reruns(earlier) if _has_result(j)}
    legs = defaultdict(list)  # Until it is worked out again, one row stands for a computed matrix.
    for job in results.values():
        if job.computed:
            legs[job.job_id].append(job)

    def voided(job: JobSummary) -> list[JobSummary]:
        if own := results.get((identity_of(job), job.name)):
            return [own]
        return [] if job.computed else legs[job.job_id]

    return [
        job if _has_result(job) else job.model_copy(update={"voided": voided(job)}) for job in jobs
    ]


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
    judged = {job.job_id for run in newest_first for job in run.results if _has_result(job)}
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


def _before_reruns(jobs: Sequence[JobSummary]) -> list[JobSummary]:
    return [each for job in jobs for each in job.voided or [job]]


def _has_result(job: JobSummary) -> bool:
    return job.state.accepted or job.state is JobState.FAILED


def _row_of(wanted: JobSummary, jobs: list[JobSummary]) -> JobSummary | None:
    """Of shards, one that has not passed if there is any."""
    identity = identity_of(wanted)
    rows = (job for job in jobs if identity_of(job) == identity)
    return min(rows, key=lambda job: job.state.accepted, default=None)


def _switched_off(broken: BrokenJob, run: BranchRun) -> bool:
    if run.created_at <= broken.latest.created_at + STALE_SECONDS:
        return False
    row = _row_of(broken.job, run.counted_jobs)
    # Until a run has ended, a served job or a computed leg may still get a row.
    return row.state.left_out if row else bool(run.jobs) and run.has_ended


def _heals(jobs: list[JobSummary], broken: JobSummary) -> bool:
    """It passed, or is gone: from the pipeline, or from a matrix whose legs all have a result."""
    if row := _row_of(broken, jobs):
        return row.state.accepted
    if broken.actions_url:  # A job that Actions leaves out has no row, just as one that is gone.
        return False
    # A row in brackets is a mistake in the pipeline, which has kept the jobs out.
    is_whole = bool(jobs) and not any(job.job_id.startswith("(") for job in jobs)
    legs = [job for job in jobs if job.job_id == broken.job_id]
    if broken.computed and any(leg.computed for leg in legs):  # Another commit may choose it again.
        return False
    return is_whole and all(map(_has_result, legs))
