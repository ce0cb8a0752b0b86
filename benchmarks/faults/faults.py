"""What goes wrong, and a dealer who makes it happen. A fault counts once it has struck."""

import asyncio
import resource
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from random import Random

from benchmarks.faults.cluster import SMALL_DISK_BYTES, Cluster, Program
from benchmarks.faults.oracle import Oracle
from tests.support.fake_github.gateway import Exchange
from tests.support.services import Service

LONGEST_WAIT_SECONDS = 60
REFUSALS = {
    500: "GitHub answers 5xx",
    502: "GitHub answers 5xx",
    504: "GitHub times out after a write",
    429: "GitHub rate-limits",
}
WRITES = [
    ("POST", r"/check-runs$"),
    ("PATCH", r"/check-runs/"),
    ("POST", r"/comments$"),
    ("POST", r"/labels$"),
    ("POST", r"/reactions$"),
]
OTHER_REQUESTS = [("GET", r"/pulls/"), ("GET", ""), ("POST", r"/access_tokens$")]


class Dealer:
    runs_per_round = 20
    writes: Sequence[tuple[str, str]] = WRITES

    def __init__(self, cluster: Cluster, oracle: Oracle, seed: int) -> None:
        self._cluster, self._oracle, self._random = cluster, oracle, Random(seed)
        self._lease = cluster.settings.lease_seconds
        self._deck: dict[str, Callable[[], Awaitable[object]]] = {
            "web killed": partial(self._kill_one, cluster.webs),
            "worker killed": partial(self._kill_one, cluster.workers),
            "runner killed": self._kill_runner,
            "runner cut off": self._cut_off,
            "Redis wiped": partial(self._crash, cluster.redis),
            "servers' disk full": self._limit_files,
            "webhooks dropped": self._drop_webhooks,
        }
        if cluster.postgresql:
            self._deck["PostgreSQL crashed"] = partial(self._crash, cluster.postgresql)
        if cluster.small_disk:
            self._deck["runner's disk full"] = self._fill_disk
        self.counts = Counter(dict.fromkeys([*self._deck, *REFUSALS.values()], 0))
        self.dealt_all = asyncio.Event()
        self.closing = False
        self.runs_over = asyncio.Semaphore(0)
        self.table = asyncio.Lock()
        """Whoever holds it knows that no fault is going on."""

    async def deal(self) -> None:
        """Round after round, each with every fault once, in a seeded order and overlapping."""
        while True:
            async with self.table, asyncio.TaskGroup() as faults:
                for name in self._random.sample(list(self._deck), len(self._deck)):
                    self._upset_github()
                    faults.create_task(self._strike(name))
                    await self._pause(0, 0.4)
                self.dealt_all.set()
            # Not by the clock, or on a slow machine the processes would do nothing but start.
            for _ in range(self.runs_per_round):
                await self.runs_over.acquire()

    def note(self, exchange: Exchange) -> None:
        if exchange.injected:
            self.counts[REFUSALS[exchange.status]] += 1

    async def _strike(self, name: str) -> None:
        amount = await self._deck[name]()
        self.counts[name] += amount if isinstance(amount, int) else 1

    def _upset_github(self) -> None:
        """Each of these lies in wait for the next request of its kind."""
        fail, choose = self._cluster.github.faults.fail, self._random.choice
        requests = [*self.writes, *OTHER_REQUESTS]
        fail(*choose(requests), status=choose([500, 502]))
        fail(*choose(self.writes), status=504, after_applying=True)
        if self._random.random() < 0.3 or not self.counts[REFUSALS[429]]:
            message, headers = "You have exceeded a secondary rate limit.", {"retry-after": "1"}
            fail(*choose(requests), status=429, message=message, headers=headers)

    async def _kill_one(self, programs: Sequence[Program]) -> None:
        victim = self._random.choice(programs)
        await victim.kill()
        await self._pause(0, 0.2)
        await victim.start()

    async def _kill_runner(self) -> None:
        self._oracle.last_runner = ""
        await self._lie_in_wait(lambda: self._oracle.last_runner)
        busy = [each for each in self._cluster.runners if each.name == self._oracle.last_runner]
        await self._kill_one([each.program for each in busy or self._cluster.runners])

    async def _cut_off(self) -> None:
        """Now for less than a lease, now for more."""
        line = self._random.choice(self._cluster.runners).line
        line.flowing.clear()
        try:
            await self._pause(0.5, 1.6)
        finally:
            line.flowing.set()

    async def _crash(self, service: Service) -> None:
        service.crash()
        await self._pause(0, 0.2)
        await asyncio.to_thread(service.start)

    async def _limit_files(self) -> None:
        """No server process can write a byte: not a log, an archive, or a page of SQLite."""
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)

        def limit(size: int) -> None:
            for server in self._cluster.servers:
                if server.process.returncode is None:
                    with suppress(ProcessLookupError):
                        resource.prlimit(
                            server.process.pid, resource.RLIMIT_FSIZE, (size, usual[1])
                        )

        limit(0)
        try:
            await self._pause(0.1, 0.3)
        finally:
            limit(usual[0])

    async def _fill_disk(self) -> None:
        assert self._cluster.small_disk
        ballast = self._cluster.small_disk / "ballast"
        try:
            with suppress(OSError), ballast.open("wb", buffering=0) as file:
                for _ in range(SMALL_DISK_BYTES // 2**20):
                    file.write(bytes(2**20))
            await self._pause(0.1, 0.5)
        finally:
            ballast.unlink(missing_ok=True)

    async def _drop_webhooks(self) -> int:
        with self._cluster.github.webhooks.held() as dropped:
            await self._pause(0.1, 0.4)
            await self._lie_in_wait(lambda: dropped)
        return len(dropped)

    async def _lie_in_wait(self, prey: Callable[[], object]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                while not (prey() or self.closing):
                    await asyncio.sleep(0.05)

    async def _pause(self, least: float, most: float) -> None:
        """In leases, so that a shorter lease makes a shorter run."""
        await asyncio.sleep(self._lease * self._random.uniform(least, most))
