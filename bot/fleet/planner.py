"""One plan for all the runners that wait on a process, so that waiting costs no query."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from bot.fleet.bell import Bell
from bot.fleet.scheduler import Placement, plan
from bot.fleet.survey import all_hosts, front_of_queue
from bot.store.database import Store

# Another process may have changed something, and its bell is not heard here.
FRESH_SECONDS = 1


@dataclass(frozen=True)
class Plan:
    next_for: dict[str, Placement]
    """By runner."""
    registered: set[str]
    outdated: asyncio.Event
    begun_at: float

    @property
    def is_fresh(self) -> bool:
        return not self.outdated.is_set() and time.monotonic() < self.begun_at + FRESH_SECONDS


class Planner:
    def __init__(self, store: Store, clock: Callable[[], float], news: Bell) -> None:
        self._store, self._clock, self._news = store, clock, news
        self._latest: Plan | None = None
        self._planning = asyncio.Lock()

    async def current(self) -> Plan:
        """One begun after the question will do, or each in the line would make its own."""
        asked_at = time.monotonic()
        async with self._planning:
            latest = self._latest
            if latest is None or not (latest.is_fresh or latest.begun_at > asked_at):
                latest = self._latest = await self._make()
            return latest

    async def _make(self) -> Plan:
        outdated, now, begun_at = self._news.next_ring(), self._clock(), time.monotonic()
        async with self._store.transaction() as tx:
            registered, queue = await tx.runners.names(), await front_of_queue(tx)
            hosts = await all_hosts(tx, now) if queue else []
        next_for = {placement.host: placement for placement in reversed(plan(hosts, queue, now))}
        return Plan(next_for, registered, outdated, begun_at)
