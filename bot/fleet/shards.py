"""What a shard is told of earlier runs, and what is kept of its own."""

from bot.model import Attempt, EventKind
from bot.policy.jobs.keys import is_counted, unsharded_key
from bot.protocol import Result, ShardReport, TestHistory
from bot.store.database import Transaction


async def history_for(tx: Transaction, attempt: Attempt) -> TestHistory:
    if not (attempt.task and (shard := attempt.task.shard)):
        return TestHistory()
    run, latest = await tx.runs.get(attempt.run_id), dict[str, list[str]]()
    # A test may fail only after another, so one trial must not change the next one's order.
    is_trial = (await tx.subjects.get(run.subject_id)).event is EventKind.BISECT
    # By shard, since the last commit may have been replaced before some of them had ended.
    for each in [] if is_trial else await tx.shards.on_earlier_commits(run, attempt.ref):
        if each.conclusive and each.result and each.result.shard:
            latest.setdefault(each.ref.key, each.result.shard.failed)
    return TestHistory.model_construct(
        times=await tx.shards.times(shard.times_id) if shard.times_id else {},
        failed=sorted({key for failed in latest.values() for key in failed}),
        changed=run.spec.changed or [],
    )


def without_test_times(result: Result) -> Result:
    """Every reconcile loads every result of its run, so times have a table of their own."""
    if result.shard is None:
        return result
    return result.model_copy(update={"shard": result.shard.model_copy(update={"times": {}})})


async def note_test_times(
    tx: Transaction, attempt: Attempt, report: ShardReport, now: float
) -> None:
    """Only from the default branch, so that no fork and no unmerged code steers another job."""
    task, is_timed = attempt.task, any(time is not None for time in report.times.values())
    if not (task and task.shard and is_timed and is_counted(attempt)):
        return
    if await tx.shards.is_of_default_branch(attempt.run_id):
        await tx.shards.record(
            task.repository_id, unsharded_key(attempt.ref.key), report.times, now
        )
