"""What the legs and shards of one job do to each other: `fail-fast` and `max-parallel`."""

from collections.abc import Sequence

from bot.model import Attempt, JobState, JobStatus, PlannedJob
from bot.policy.jobs.instances import JobInstance
from bot.policy.jobs.shards import ShardAgreement
from bot.policy.jobs.status import is_allowed_failure, is_due_a_retry, stopping
from bot.protocol import Outcome
from bot.render import wording


class MatrixStrategy:
    """The legs of one job, seen together."""

    def __init__(self, instances: Sequence[JobInstance]) -> None:
        tried = [instance for instance in instances if instance.history and instance.attempts]
        self.shards = ShardAgreement(tried)
        self._busy = {instance.key for instance in tried if instance.attempts[-1].is_active}
        failed = [
            instance
            for instance in tried
            if instance.job.strategy.fail_fast and _has_failed(instance)
        ]
        self._last_failed = max(
            failed, key=lambda instance: _end(instance.attempts[-1]), default=None
        )

    def note(self, job: PlannedJob) -> None:
        busy = job.state in (JobState.QUEUED, JobState.RUNNING)
        (self._busy.add if busy else self._busy.discard)(job.key)

    def fail_fast(self, instance: JobInstance) -> JobStatus | None:
        """Holds only while the failure does. A failure from before a leg's rerun does not."""
        if self._last_failed is None:
            return None
        reason = wording("fail_fast", leg=self._last_failed.name)
        if not instance.attempts:
            rerun = any(
                each.dependencies in (None, instance.dependencies) for each in instance.history
            )
            return None if rerun else JobStatus(JobState.CANCELLED, reason)
        first, last = instance.attempts[0], instance.attempts[-1]
        if last.fail_fast:
            return JobStatus(JobState.CANCELLED, reason, last)
        if last.is_active and _end(self._last_failed.attempts[-1]) >= first.created_at:
            return stopping(JobState.CANCELLED, Outcome.CANCELLED, reason, last, fail_fast=True)
        return None

    def max_parallel(self, instance: JobInstance) -> JobStatus | None:
        limit = instance.job.strategy.max_parallel
        if limit and len(self._busy) >= limit:
            return JobStatus(JobState.WAITING, wording("max_parallel", limit=limit))
        return None


def _has_failed(instance: JobInstance) -> bool:
    last = instance.attempts[-1]
    return last.failed and not is_due_a_retry(instance) and not is_allowed_failure(last, instance)


def _end(attempt: Attempt) -> float:
    return attempt.finished_at or 0
