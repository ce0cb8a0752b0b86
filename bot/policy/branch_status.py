"""Whether a run breaks or heals the default branch, or a schedule.

It goes job by job, since runs end in any order, and path filters leave jobs out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.model import JobState, PlannedJob, RefEvent, Verdict
from bot.model.notifications import BranchStatus, JobResult
from bot.pipeline.schema import PIPELINE_PATH
from bot.policy.jobs.verdict import verdict_of

STALE_DAYS = 7
"""A failed job that runs leave out for so long has been switched off, and hides no other news."""


@dataclass(frozen=True)
class StatusChange:
    """A break with the jobs that fail, or a healing with those that had failed."""

    broke: bool
    jobs: list[str]


def is_conclusive(jobs: Sequence[PlannedJob]) -> bool:
    """Not so while a job is still going, even after a failure, nor if the run was cut short."""
    is_going = any(job.counted and job.state.pending for job in jobs)
    return not is_going and verdict_of(jobs) in (Verdict.PASSED, Verdict.FAILED)


def status_of_run(
    jobs: Sequence[PlannedJob], position: float, dynamic: Iterable[str] = ()
) -> BranchStatus:
    """`dynamic` are the ids of the jobs whose legs other jobs choose."""
    results, left_out = {}, set(dynamic)
    for job in (job for job in jobs if job.counted):
        if job.state.accepted or job.state is JobState.FAILED:
            # By name, since a key changes with a matrix value such as an image's tag.
            results[job.key if job.served else job.name] = JobResult(
                name=job.name,
                job_id=None if job.served else job.job_id,
                failed=job.state is JobState.FAILED,
                position=position,
            )
        else:
            left_out.add(job.job_id)
    return BranchStatus(position=position, results=results, left_out=frozenset(left_out))


def status_of_invalid_file(position: float) -> BranchStatus:
    """The file counts as a failed job, which the next valid run no longer has."""
    failure = JobResult(name=PIPELINE_PATH, job_id=PIPELINE_PATH, failed=True, position=position)
    return BranchStatus(position=position, results={PIPELINE_PATH: failure})


def updated(known: BranchStatus, run: BranchStatus) -> tuple[BranchStatus, StatusChange | None]:
    """Takes in a run's results. Taking in the same again changes nothing."""
    newest = run if run.position >= known.position else known
    latest = known.results | {
        key: result
        for key, result in run.results.items()
        if result.position >= known.results.get(key, result).position
    }
    existing = {key: result for key, result in latest.items() if _exists(result, newest)}
    since = newest.position - STALE_DAYS * 86_400
    results = {key: result for key, result in existing.items() if result.position >= since}
    failed = {key: result for key, result in known.results.items() if result.failed}
    stale = {key: failed[key] for key in failed if key in existing and key not in results}
    before = [result.name for key, result in failed.items() if key not in stale]
    after = [result.name for result in results.values() if result.failed]
    if bool(before) == bool(after):
        return newest.model_copy(
            update={"results": results | stale, "changes": known.changes}
        ), None
    status = newest.model_copy(update={"results": results, "changes": known.changes + 1})
    return status, StatusChange(bool(after), after or before)


def _exists(result: JobResult, newest: BranchStatus) -> bool:
    """False for a job that has since been taken out of the pipeline."""
    if result.position == newest.position or result.job_id is None or newest.left_out is None:
        return True
    return result.job_id in newest.left_out


def position_of_push(sha: str, at: float, pushes: Sequence[tuple[RefEvent, float]]) -> float:
    """When the push was heard of, or just before any push on top of it that was heard of first.

    `pushes` are the branch's latest, each with when it was heard of, the newest first.
    """
    on_top = {push.before: (push.sha, heard_at) for push, heard_at in pushes}
    steps = 0
    while sha in on_top:
        (sha, heard_at), steps = on_top.pop(sha), steps + 1
        at = min(at, heard_at - steps / 1000)
    return at
