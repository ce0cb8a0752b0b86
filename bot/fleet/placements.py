"""Loads the scheduler's input from the store, and caches its plan."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.asyncutil import Signal
from bot.fleet.hosts import Allocation, Host
from bot.fleet.scheduler import FRONT, Placement, QueuedJob, plan, plan_preparations
from bot.model.resources import ResourceRequest
from bot.render import wording
from bot.store.database import Store, Transaction
from bot.store.queries.leases import ActiveAttempt
from bot.store.queries.queue import QueueEntry
from bot.store.queries.runners import RunnerRecord

ONLINE_SECONDS = 60
# Another process may have changed something, and its signal does not reach this one.
FRESH_SECONDS = 1


async def all_hosts(tx: Transaction, now: float) -> list[Host]:
    active_attempts = defaultdict(list)
    for active in await tx.leases.active_attempts():
        active_attempts[active.runner].append(active)
    runners = [runner for runner in await tx.runners.all() if runner.offer]
    return [host_of(runner, active_attempts[runner.name], now) for runner in runners]


async def front_of_queue(tx: Transaction) -> list[QueuedJob]:
    requests = await tx.queue.resource_requests()
    paused = await tx.pauses.reasons() if requests else {}
    entries = [
        entry
        for resources_id, resources in requests.items()
        if resources.repository not in paused
        for entry in await tx.queue.front(resources_id, FRONT)
    ]
    entries.sort(key=lambda entry: entry.place)
    return [queued_job_of(entry, requests[entry.resources_id]) for entry in entries]


def host_of(runner: RunnerRecord, active_attempts: Sequence[ActiveAttempt], now: float) -> Host:
    assert runner.offer
    holding = [active for active in active_attempts if active.released_at is None]
    return Host(
        runner.name,
        runner.offer,
        runner.repositories,
        allocations=[_allocation_of(active) for active in holding],
        unusable=unusable_gpus(runner),
        unavailable=_why_unavailable(runner, now),
        listening=runner.backoff_until <= now < runner.listening_until,
        uploading=len(holding) < len(active_attempts),
        preparing=runner.preparing,
    )


def queued_job_of(entry: QueueEntry, resources: ResourceRequest) -> QueuedJob:
    return QueuedJob(
        entry.id,
        resources,
        entry.virtual_time,
        entry.priority,
        entry.expected_seconds,
        entry.anti_affinity,
    )


def is_online(runner: RunnerRecord, now: float) -> bool:
    return runner.seen_at is not None and runner.seen_at > now - ONLINE_SECONDS


def unusable_gpus(runner: RunnerRecord) -> dict[str, str]:
    why = {
        gpu.id: wording("gpu_not_ready", health=gpu)
        for gpu in runner.health.gpus
        if gpu.state != "ready"
    }
    for gpu_id, record in runner.records.items():
        if record.quarantine:
            why[gpu_id] = wording("gpu_out_of_service", reason=record.quarantine.reason)
    offered = runner.offer.gpus if runner.offer else []
    return {gpu.id: why[gpu.id] for gpu in offered if gpu.id in why}


def _why_unavailable(runner: RunnerRecord, now: float) -> str | None:
    if not is_online(runner, now):
        return wording("runner_offline")
    if runner.drained is not None:
        return wording("runner_drained", reason=runner.drained)
    if problem := runner.health.problem:
        return wording("runner_unhealthy", problem=problem)
    return None


def _allocation_of(active: ActiveAttempt) -> Allocation:
    gpus, asked = tuple(gpu.id for gpu in active.gpus), active.resources
    return Allocation(
        gpus, active.started_at, active.expected_seconds, asked.exclusive, asked.quiet
    )


@dataclass(frozen=True)
class Placements:
    """One plan of the scheduler, and how long it may be used."""

    next_for: dict[str, Placement]
    """By runner."""
    to_prepare: dict[str, list[str]]
    """By runner."""
    registered: set[str]
    outdated: asyncio.Event
    begun_at: float

    @property
    def is_fresh(self) -> bool:
        return not self.outdated.is_set() and time.monotonic() < self.begun_at + FRESH_SECONDS


class PlacementCache:
    """The latest plan, shared by all the claims that wait in a process."""

    def __init__(self, store: Store, clock: Callable[[], float], changed: Signal) -> None:
        self._store, self._clock, self._changed = store, clock, changed
        self._latest: Placements | None = None
        self._planning = asyncio.Lock()

    async def current(self) -> Placements:
        """A plan begun after the call will do, or each waiting caller would make its own."""
        asked_at = time.monotonic()
        async with self._planning:
            latest = self._latest
            if latest is None or not (latest.is_fresh or latest.begun_at > asked_at):
                latest = self._latest = await self._make()
            return latest

    async def _make(self) -> Placements:
        outdated, now, begun_at = self._changed.next_event(), self._clock(), time.monotonic()
        async with self._store.transaction() as tx:
            registered, queue = await tx.runners.names(), await front_of_queue(tx)
            hosts = await all_hosts(tx, now) if queue else []
        placed = plan(hosts, queue, now)
        next_for = {placement.host: placement for placement in reversed(placed)}
        to_prepare = plan_preparations(hosts, queue, placed, now)
        return Placements(next_for, to_prepare, registered, outdated, begun_at)
