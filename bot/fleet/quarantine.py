"""Quarantines GPUs that fail their probes or collect too many strikes, and restores them.

In a cluster the GPU's whole node is avoided instead.
"""

import structlog

from bot.fleet.placements import unusable_gpus
from bot.model import Attempt
from bot.model.gpu_records import AvoidedNode, GpuRecord, strike_source
from bot.model.notifications import Message, NotificationEvent
from bot.policy.jobs.status import may_blame_its_gpus
from bot.protocol import AVOID_NODE_SECONDS, Health, Outcome, Result
from bot.render import wording
from bot.store.database import Store, Transaction
from bot.store.queries.runners import RunnerRecord

LONGEST_BACKOFF_SECONDS = 300
# However many strikes there are, most of the fleet's GPUs stay in service.
MOST_QUARANTINED_BY_JOBS = 0.25
DAY_SECONDS = RERUN_WINDOW_SECONDS = 24 * 3600

log = structlog.get_logger()


async def record_probe(
    tx: Transaction, runner: RunnerRecord, health: Health, now: float
) -> RunnerRecord:
    records = {gpu.id: runner.record(gpu.id).probed(gpu, now) for gpu in health.gpus}
    await tx.runners.change(runner.name, health=health, seen_at=now)
    return await _save_records(tx, runner.model_copy(update={"health": health}), records, now)


def blockers(runner: RunnerRecord) -> tuple[bool, set[str]]:
    """While these stay the same, so does what can run there."""
    return runner.health.problem is not None, set(unusable_gpus(runner))


async def record_result(
    tx: Transaction, runner: RunnerRecord, attempt: Attempt, result: Result, now: float
) -> None:
    if attempt.node:  # The probe was of one node, and no later job can be kept off a GPU.
        if problem := _problem_of_node(result):
            await avoid_node(tx, runner, attempt.node, problem, now)
        await record_decline(tx, runner, result.declined and not problem, now)
        return
    if result.health:
        runner = await record_probe(tx, runner, result.health, now)
    await record_decline(tx, runner, result.declined, now)
    held = {gpu.id: runner.record(gpu.id) for gpu in attempt.gpus}
    if result.outcome is Outcome.PASSED:
        cleared = {gpu: record.passed_a_job(now) for gpu, record in held.items()}
        await _save_records(tx, runner, cleared, now)
    else:
        for gpu in held:
            await _rerun_failures(tx, runner, gpu, now)


async def record_decline(tx: Transaction, runner: RunnerRecord, declined: bool, now: float) -> None:
    """A runner backs off longer each time, even if its probes give no reason."""
    if declined:
        seconds = min(2**runner.declines, LONGEST_BACKOFF_SECONDS)
        await tx.runners.change(
            runner.name, declines=runner.declines + 1, backoff_until=now + seconds
        )
    elif runner.declines:
        await tx.runners.change(runner.name, declines=0)


async def avoid_node(
    tx: Transaction, runner: RunnerRecord, node: str, reason: str, now: float
) -> None:
    avoided = runner.avoided_at(now)
    if node not in avoided:
        log.warning("node avoided", runner=runner.name, node=node, why=reason)
        values = {"runner": runner.name, "node": node, "reason": reason}
        message = Message.of("node_avoided", "warning", "/fleet", **values)
        key = f"{runner.name} {node} {now // DAY_SECONDS}"
        await tx.outbox.add(NotificationEvent.GPU_QUARANTINED, key, message, now)
    avoided[node] = AvoidedNode(reason=reason, until=now + AVOID_NODE_SECONDS)
    await tx.runners.change(runner.name, avoided_nodes=avoided)


def _problem_of_node(result: Result) -> str | None:
    """Memory that a job leaves behind is the cluster's to free."""
    health = result.health or Health()
    bad = ("sick", "occupied") if result.declined else ("sick",)
    details = (gpu.detail or gpu.state for gpu in health.gpus if gpu.state in bad)
    return next(details, health.problem)


async def add_strikes(store: Store, passed: Attempt, now: float) -> None:
    """A pass gives a strike to the GPUs on which the same job had failed, for the same commit."""
    assert passed.task
    if passed.number == 1 or not passed.gpus:
        return
    async with store.transaction() as tx:
        history = await tx.attempts.of_job(passed.run_id, passed.ref)
        subject = await tx.subjects.get((await tx.runs.get(passed.run_id)).subject_id)
        pull_number = await tx.served_runs.pull_number(subject.id)
    tries = [each for each in history if each.has_values_of(passed.dependencies)]
    if source := strike_source(subject, fork=passed.task.fork, pull_number=pull_number):
        for failure in (each for each in tries if may_blame_its_gpus(each) and not each.node):
            # One machine to a transaction, so that two of these cannot deadlock.
            async with store.transaction() as tx:
                await _add_strike(tx, failure, source, now)


async def _add_strike(tx: Transaction, failure: Attempt, source: str, now: float) -> None:
    assert failure.runner and failure.finished_at
    await tx.runners.lock_quarantines()
    runner = await tx.runners.lock(failure.runner)
    for gpu in failure.gpus:
        record = runner.record(gpu.id).with_strike(source, failure.finished_at)
        if record.is_over_limit and _may_quarantine_another(await tx.runners.all()):
            record = record.quarantined_by_jobs(now)
        runner = await _save_records(tx, runner, {gpu.id: record}, now)
        await _rerun_failures(tx, runner, gpu.id, now)


def _may_quarantine_another(runners: list[RunnerRecord]) -> bool:
    quarantined = [
        runner.record(gpu.id).is_quarantined_by_jobs
        for runner in runners
        for gpu in (runner.offer.gpus if runner.offer else [])
    ]
    return sum(quarantined) + 1 <= max(1, MOST_QUARANTINED_BY_JOBS * len(quarantined))


async def _rerun_failures(tx: Transaction, runner: RunnerRecord, gpu_id: str, now: float) -> None:
    """What failed on a quarantined GPU becomes the machine's fault, and so runs again elsewhere."""
    record = runner.record(gpu_id)
    if not (record.quarantine and record.is_quarantined_by_jobs):
        return
    since = max(record.cleared_at, now - RERUN_WINDOW_SECONDS)
    for attempt in await tx.leases.started_on(runner.name, since):
        if may_blame_its_gpus(attempt) and any(gpu.id == gpu_id for gpu in attempt.gpus):
            assert attempt.result
            reason = wording("gpu_quarantined", id=gpu_id, reason=record.quarantine.reason)
            fault = {"outcome": Outcome.MACHINE_FAULT, "reason": reason}
            await tx.locks.runs([attempt.run_id])
            await tx.leases.overrule(attempt.id, attempt.result.model_copy(update=fault))
            await tx.subjects.wake_run(attempt.run_id, now)


async def _save_records(
    tx: Transaction, runner: RunnerRecord, records: dict[str, GpuRecord], now: float
) -> RunnerRecord:
    changed = {gpu: record for gpu, record in records.items() if record != runner.record(gpu)}
    reasons = {}
    for gpu, record in changed.items():
        if record.quarantine and not runner.record(gpu).quarantine:
            reasons[gpu] = record.quarantine.reason
            log.warning("GPU out of service", runner=runner.name, gpu=gpu, why=reasons[gpu])
        elif runner.record(gpu).quarantine and not record.quarantine:
            log.info("GPU back in service", runner=runner.name, gpu=gpu)
    if reasons:
        values = {"runner": runner.name, "reasons": reasons}
        message = Message.of("gpu_quarantined", "warning", "/fleet", **values)
        key = " ".join([runner.name, *reasons, str(now)])
        await tx.outbox.add(NotificationEvent.GPU_QUARANTINED, key, message, now)
    if changed:
        await tx.runners.change(runner.name, records=runner.records | changed)
    return runner.model_copy(update={"records": runner.records | changed})
