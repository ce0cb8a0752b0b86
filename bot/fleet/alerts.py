"""Notices the lasting problems that no transaction causes, and puts them in the outbox."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from bot.fleet.hosts import suits, why_none_suits
from bot.fleet.placements import all_hosts, is_online
from bot.model.notifications import Message, NotificationEvent
from bot.store.database import Store, Transaction
from bot.store.queries.metrics import STORE_FULL_TIMER

K = TypeVar("K")

LASTING_SECONDS = 300
"""A restart of a runner, or of the server, is no news."""
OVER_SECONDS = 900
"""A problem that has not been seen for so long is over, so the next sighting is news again."""
NEWS_SECONDS = 86_400
"""A runner that has been silent for longer is no news. Retention keeps messages for longer."""


@dataclass
class FleetAlerts:
    """Runners that are gone, and jobs that none can take.

    Each process times them from when it first saw them, so its own outage blames nobody.
    """

    store: Store
    clock: Callable[[], float]
    _offline_since: dict[tuple[str, float], float] = field(default_factory=dict)
    _unmatched_since: dict[int, float] = field(default_factory=dict)

    async def review(self) -> None:
        async with self.store.transaction() as tx:
            wanted, now = await tx.destinations.subscribed_events(), self.clock()
            if NotificationEvent.RUNNER_GONE in wanted:
                await self._review_runners(tx, now)
            if NotificationEvent.NO_RUNNER in wanted:
                await self._review_queue(tx, now)

    async def _review_runners(self, tx: Transaction, now: float) -> None:
        offline = {
            (runner.name, runner.seen_at): runner
            for runner in await tx.runners.all()
            if runner.seen_at and runner.seen_at > now - NEWS_SECONDS
            if runner.drained is None and not is_online(runner, now)
        }
        for name, seen_at in _lasting(self._offline_since, offline, now):
            message = Message.of("runner_gone", "failure", "/fleet", runner=offline[name, seen_at])
            await tx.outbox.add(NotificationEvent.RUNNER_GONE, f"{name} {seen_at}", message, now)

    async def _review_queue(self, tx: Transaction, now: float) -> None:
        """One message for all of a repository's jobs that ask for the same."""
        requests = await tx.queue.resource_requests()
        hosts, paused = await all_hosts(tx, now), await tx.pauses.reasons()
        unmatched = {
            key: resources
            for key, resources in sorted(requests.items())
            if resources.repository not in paused
            if not any(suits(host, resources) for host in hosts)
        }
        for key in _lasting(self._unmatched_since, unmatched, now):
            if not await tx.metrics.note_problem(f"no runner for {key}", now, OVER_SECONDS):
                continue
            resources = unmatched[key]
            waiting = [each for each in await tx.queue.entries() if each.resources_id == key]
            if waiting and (repository := await tx.repositories.named(resources.repository)):
                jobs, obstacle = [each.job for each in waiting], why_none_suits(hosts, resources)
                values = {"resources": resources, "jobs": jobs, "obstacle": obstacle}
                message = Message.of("no_runner", "warning", f"/runs/{waiting[0].run_id}", **values)
                event = NotificationEvent.NO_RUNNER
                await tx.outbox.add(event, waiting[0].id, message, now, repository.id)


def _lasting(since: dict[K, float], present: Iterable[K], now: float) -> list[K]:
    """Brings `since` up to date, and returns the problems that have been there for long enough."""
    first_seen = {key: since.get(key, now) for key in present}
    since.clear()
    since.update(first_seen)
    return [key for key, at in since.items() if now - at >= LASTING_SECONDS]


async def record_full_store(store: Store, clock: Callable[[], float]) -> None:
    """If this process has found it full. That waits in memory while the database is full too."""
    if not store.found_full.is_set():
        return
    async with store.transaction() as tx:
        if await tx.metrics.note_problem(STORE_FULL_TIMER, now := clock(), OVER_SECONDS):
            message = Message.of("store_full", "failure", None)
            await tx.outbox.add(NotificationEvent.STORE_FULL, str(now), message, now)
    store.found_full.clear()
