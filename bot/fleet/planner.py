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
    running: set[str]
    """The ids of attempts."""
    outdated: asyncio.Event
    made_at: float

    @property
    def is_fresh(self) -> bool:
        return not self.outdated.is_set() and time.monotonic() < self.made_at + FRESH_SECONDS


class Planner:
    def __init__(self, store: Store, clock: Callable[[], float], news: Bell) -> None:
        self._store, self._clock, self._news = store, clock, news
        self._latest: Plan | None = None
        self._planning = asyncio.Lock()

    async def current(self) -> Plan:
        async with self._planning:
            if self._latest is None or not self._latest.is_fresh:
                self._latest = await self._make()
            return self._latest

    async def _make(self) -> Plan:
        outdated, now = self._news.next_ring(), self._clock()
        async with self._store.transaction() as tx:
            registered, queue = await tx.runners.names(), await front_of_queue(tx)
            hosts = await all_hosts(tx, now) if queue else []
            running = await tx.leases.running()
        next_for = {placement.host: placement for placement in reversed(plan(hosts, queue, now))}
        return Plan(next_for, registered, running, outdated, time.monotonic())
