"""Keeps the machines' records: what their probes say, and what their jobs show."""

import structlog

from bot.fleet.survey import unusable_gpus
from bot.model import Attempt
from bot.policy.gpu_records import GpuRecord, witness_of
from bot.protocol import Health, Outcome, Result
from bot.store.database import Transaction
from bot.store.runners import Machine

LONGEST_REST_SECONDS = 300
# However many jobs accuse them, most of the fleet's GPUs stay in service.
MOST_BENCHED_BY_JOBS = 0.25

log = structlog.get_logger()


async def note_probe(
    tx: Transaction, machine: Machine, health: Health, now: float, *, repeated: bool = False
) -> bool:
    """Whether it changes what can run. A repeated probe can bench a GPU, but not clear one."""
    records = dict(machine.records)
    for gpu in health.gpus:
        if gpu.state == "sick" or (gpu.id in records and not repeated):
            records[gpu.id] = machine.record(gpu.id).probed(gpu, now)
    await tx.runners.change(machine.name, health=health, seen_at=now)
    await _keep(tx, machine, records)
    probed = machine.model_copy(update={"health": health, "records": records})
    return _hindrances(probed) != _hindrances(machine)


async def note_result(tx: Transaction, attempt: Attempt, result: Result, now: float) -> None:
    """A runner that turns jobs down rests longer each time, even if its probes give no reason."""
    assert attempt.runner
    machine = await tx.runners.lock(attempt.runner)
    if result.health:
        await note_probe(tx, machine, result.health, now)
    if result.declined:
        rest = min(2**machine.declines, LONGEST_REST_SECONDS)
        await tx.runners.change(
            machine.name, declines=machine.declines + 1, resting_until=now + rest
        )
    elif machine.declines:
        await tx.runners.change(machine.name, declines=0)


async def note_pass(tx: Transaction, passed: Attempt, now: float) -> None:
    """A pass clears its own GPUs, and accuses those on which the same job had failed."""
    assert passed.runner and passed.task
    if not passed.gpus:
        return
    machine, cleared = await tx.runners.lock(passed.runner), {gpu.id for gpu in passed.gpus}
    records = {
        gpu: record.passed_a_job() if gpu in cleared else record
        for gpu, record in machine.records.items()
    }
    await _keep(tx, machine, records)

    tries = await tx.attempts.of_job(passed.run_id, passed.job)
    for earlier in filter(_may_blame_its_gpus, tries):
        assert earlier.runner
        run = await tx.runs.get(passed.run_id)
        witness = witness_of(await tx.subjects.get(run.subject_id), fork=passed.task.fork)
        for gpu in earlier.gpus:
            if witness and not (earlier.runner == passed.runner and gpu.id in cleared):
                await _accuse(tx, earlier.runner, gpu.id, witness, now)


def _may_blame_its_gpus(attempt: Attempt) -> bool:
    return attempt.outcome in (Outcome.FAILED, Outcome.TIMED_OUT) and bool(attempt.gpus)


async def _accuse(tx: Transaction, runner: str, gpu_id: str, witness: str, now: float) -> None:
    machine = await tx.runners.lock(runner)
    record = machine.record(gpu_id).accused(witness)
    if record.is_convicted and _can_spare_one(await tx.runners.all()):
        record = record.benched_by_jobs(now)
    await _keep(tx, machine, machine.records | {gpu_id: record})


def _can_spare_one(machines: list[Machine]) -> bool:
    benches = [
        machine.record(gpu.id).bench
        for machine in machines
        for gpu in (machine.offer.gpus if machine.offer else [])
    ]
    benched = sum(bench is not None and bench.by == "jobs" for bench in benches)
    return benched + 1 <= max(1, MOST_BENCHED_BY_JOBS * len(benches))


async def _keep(tx: Transaction, machine: Machine, records: dict[str, GpuRecord]) -> None:
    for gpu, record in records.items():
        if record.bench and not machine.record(gpu).bench:
            log.warning("GPU out of service", runner=machine.name, gpu=gpu, why=record.bench.reason)
        elif machine.record(gpu).bench and not record.bench:
            log.info("GPU back in service", runner=machine.name, gpu=gpu)
    if records != machine.records:
        telling = {gpu: record for gpu, record in records.items() if record != GpuRecord()}
        await tx.runners.change(machine.name, records=telling)


def _hindrances(machine: Machine) -> tuple[bool, set[str]]:
    return machine.health.problem is not None, set(unusable_gpus(machine))
