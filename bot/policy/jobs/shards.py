"""A leg's shards. The server only counts them: each lists the tests, and takes its own part.

So that they take parts of one split, all get the same pinned times, and each reports a digest of
the whole split. A shard's pass counts only while those digests agree.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bot.model import JobState, JobStatus, PinnedTimes
from bot.pipeline.fields import MAX_LEGS
from bot.pipeline.shards import SHARDS_WITHOUT_TIMES, auto_count
from bot.policy.jobs.instances import JobInstance
from bot.policy.jobs.keys import shard_key, unsharded_key
from bot.policy.jobs.status import failure, is_due_a_retry
from bot.protocol import Shard, ShardReport
from bot.render import wording


def shards_of(leg: JobInstance) -> list[JobInstance]:
    """They still have the leg's name. A leg without `shards` stands for itself."""
    declared = leg.job.shards
    if declared is None:
        return [leg]
    times, count = _times_of(leg), declared.count
    if count == "auto":
        wanted = times and auto_count(declared.minutes, times.seconds, times.longest)
        count = min(wanted or SHARDS_WITHOUT_TIMES, MAX_LEGS // leg.total)
    shards = (Shard(number=n + 1, count=count, times_id=times and times.id) for n in range(count))
    return [replace(leg, key=shard_key(leg.key, shard), shard=shard) for shard in shards]


def _times_of(leg: JobInstance) -> PinnedTimes | None:
    """Its own, or else those of the job's leg that the default branch ran last."""
    pinned = [times for times in leg.state.test_times if times.job_id == leg.job_id]
    return max(pinned, key=lambda times: (times.leg_key == leg.key, times.id), default=None)


class ShardAgreement:
    """Whether the finished shards of each leg have split the same list in the same way."""

    def __init__(self, instances: Sequence[JobInstance]) -> None:
        self._splits: dict[str, dict[str, tuple[str, ShardReport]]] = defaultdict(dict)
        for instance in instances:
            if report := _final_report(instance):
                splits = self._splits[unsharded_key(instance.key)]
                splits.setdefault(report.split, (instance.name, report))

    def checked(self, instance: JobInstance, status: JobStatus) -> JobStatus:
        """All of them fail, since nobody knows which is right. So one rerun reaches them all."""
        if not (instance.shard and instance.counted and status.state is JobState.PASSED):
            return status
        own = _final_report(instance)
        if own is None:
            return failure(wording("shard_unreported"), status.attempt, instance)
        for name, other in self._splits[unsharded_key(instance.key)].values():
            if other.split != own.split:
                reason = wording("shards_disagree", own=own, name=name, other=other)
                return failure(reason, status.attempt, instance)
        return status


def _final_report(instance: JobInstance) -> ShardReport | None:
    last = instance.attempts[-1] if instance.shard and instance.attempts else None
    if last and last.result and last.conclusive and not is_due_a_retry(instance):
        return last.result.shard
    return None
