"""The real server and the fake GitHub on a virtual clock, with scripted machines.

Nothing runs in the background: each step does what the server's loops would have done meanwhile.
"""

import heapq
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from types import SimpleNamespace
from typing import Any, ClassVar
from unittest.mock import patch

from aiohttp import web

from benchmarks.project import GPUS_PER_RUNNER, RUNNERS, Site, open_site
from bot.devtools.fake_github import model
from bot.devtools.sandbox.environment import REPO
from bot.engine.background.sweep import sweep, sweep_if_due
from bot.engine.background.worker import process_due_subjects
from bot.engine.services import Services, open_services
from bot.fleet.placements import all_hosts, front_of_queue
from bot.fleet.scheduler import Placement, QueuedJob, plan
from bot.model import Attempt, Repository
from bot.protocol import Offer, Outcome, Result
from bot.settings import Settings
from bot.store.database import Transaction
from handlers.app import make_app
from tests.support.fake_github import limits
from tests.support.fake_github.gateway import Exchange
from tests.support.fleet import offer_of

PASSED = Result(outcome=Outcome.PASSED)
FAILED = Result(outcome=Outcome.FAILED, reason="Test exited with code 1.", log_tail="Error\n" * 30)
FOREVER = 1e12
_NUMBER_OR_COMMIT = re.compile(r"\d+|[0-9a-f]{40}")


@dataclass(frozen=True)
class Start:
    """A job that has begun on a machine."""

    job: str
    sha: str
    at: float


Script = Callable[[Start], tuple[float, Result]]
"""How many seconds a job takes, and how it ends."""


@dataclass
class Clock:
    now: float

    def __call__(self) -> float:
        return self.now


@contextmanager
def virtual_clock() -> Iterator[Clock]:
    """The fake goes by it too, in its time stamps and its rate limits."""
    clock = Clock(time.time() // 1)

    def now(zone: tzinfo) -> datetime:
        return datetime.fromtimestamp(clock(), zone)

    with (
        patch.object(model, "datetime", SimpleNamespace(now=now)),
        patch.object(limits, "time", SimpleNamespace(time=clock)),
    ):
        yield clock


@dataclass(frozen=True)
class Request:
    at: float
    method: str
    kind: str
    status: int

    @property
    def counted(self) -> bool:
        """Against the installation's hourly limit. The App's own requests have another."""
        return self.status != 304 and not self.kind.startswith("app")


@dataclass
class Simulation:
    offer: ClassVar[Offer] = offer_of(GPUS_PER_RUNNER)

    site: Site
    services: Services
    clock: Clock
    repository: Repository
    script: Script
    sweeps: bool = True
    requests: list[Request] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    """When each job began."""
    check_states: dict[int, tuple[str, str | None]] = field(default_factory=dict)
    """The status and conclusion of each check run."""
    _written_at: dict[int, float] = field(default_factory=dict)
    _ends: list[tuple[float, str, Attempt, Result]] = field(default_factory=list)

    async def step(self, seconds: float) -> None:
        self.clock.now += seconds
        await self.end_jobs()
        await self.start_jobs()
        if self.sweeps:
            await sweep_if_due(self.services)
        await self.services.fleet.review_queue()
        await self.settle()

    async def run_to_the_end(self, step_seconds: float) -> None:
        await self.settle()
        while await self._has_work():
            await self.step(step_seconds)

    def right_verdicts(self, sha: str) -> list[str]:
        """What the check of a pull request's last commit may say in the end."""
        return ["success", "failure"]

    async def _has_work(self) -> bool:
        return bool(self._ends or await self._queue())

    async def _queue(self) -> list[QueuedJob]:
        async with self.services.store.transaction() as tx:
            return await front_of_queue(tx)

    async def settle(self) -> None:
        webhooks, exchanges = self.site.github.webhooks, self.site.github.exchanges
        await webhooks.settled()
        await process_due_subjects(self.services)
        self.requests += [
            Request(self.clock(), each.method, self._kind_of(each), each.status)
            for each in exchanges
            if each.by_app
        ]
        for record in (exchanges, webhooks.log, webhooks.attempts):
            record.clear()

    async def end_jobs(self) -> None:
        while self._ends and self._ends[0][0] <= self.clock():
            _, _, attempt, result = heapq.heappop(self._ends)
            await self.services.fleet.finish(attempt, result)

    async def start_jobs(self) -> None:
        """A whole plan at once, where real runners would each ask for their part of it."""
        while queue := await self._queue():
            async with self.services.store.transaction() as tx:
                placements = plan(await all_hosts(tx, self.clock()), queue, self.clock())
                attempts = [await self._grant(tx, placement) for placement in placements]
            if not attempts:
                return
            for attempt in attempts:
                await self._begin(attempt)

    async def _grant(self, tx: Transaction, placement: Placement) -> Attempt:
        attempt_id, now = placement.job.id, self.clock()
        gpus = [gpu for gpu in self.offer.gpus if gpu.id in placement.gpus]
        await tx.leases.grant(attempt_id, placement.host, gpus, attempt_id, now, FOREVER)
        attempt = await tx.attempts.get(attempt_id)
        assert attempt
        await tx.subjects.wake_run(attempt.run_id, now)
        return attempt

    async def _begin(self, attempt: Attempt) -> None:
        assert attempt.task
        await self.services.github.clone_tokens.of(self.repository, attempt.id)
        self._work(attempt, Start(attempt.job, attempt.task.side.sha, self.clock()))

    def _work(self, attempt: Attempt, start: Start) -> None:
        seconds, result = self.script(start)
        heapq.heappush(self._ends, (start.at + seconds, attempt.id, attempt, result))
        self.starts.append(start.at)

    def _kind_of(self, exchange: Exchange) -> str:
        words = exchange.path.removeprefix(f"/repos/{REPO}").strip("/").split("/")
        if words[0] == "check-runs" and exchange.status < 300:
            return self._kind_of_write(exchange.response_body)
        if "actions" in words:
            named = words[words.index("actions") :]
        else:
            named = words[:1] if words[0] in ("compare", "contents") else words[:4]
        return " ".join(word for word in named if not _NUMBER_OR_COMMIT.fullmatch(word))

    def _kind_of_write(self, check: dict[str, Any]) -> str:
        """Progress leaves a check's state as it was, and has waited for its time."""
        state, before = (check["status"], check["conclusion"]), self.check_states.get(check["id"])
        waited = self.clock() - self._written_at.get(check["id"], 0)
        self.check_states[check["id"]], self._written_at[check["id"]] = state, self.clock()
        if state != before:
            return "verdict"
        return "progress" if waited >= self.services.settings.progress_seconds else "untimed edit"


@asynccontextmanager
async def simulate(
    clock: Clock,
    pipeline_file: str,
    script: Script,
    backlog: int = 0,
    *,
    kind: type[Simulation] = Simulation,
    workflow: str | None = None,
) -> AsyncIterator[Simulation]:
    """With the default settings, on SQLite, and with all of the fake's rate limits on."""
    async with (
        open_site(pipeline_file, workflow) as site,
        open_services(Settings.of(site.settings), clock) as services,
    ):
        if backlog:
            await site.open_backlog(backlog)
        await sweep(services)
        async with services.store.transaction() as tx:
            repository = await tx.repositories.named(REPO)
            for name in (f"runner-{number}" for number in range(RUNNERS)):
                await tx.runners.register(name, ["*"])
                await tx.runners.change(
                    name, offer=kind.offer, seen_at=FOREVER, listening_until=FOREVER
                )
        assert repository
        server = web.AppRunner(make_app(services), access_log=None)
        await server.setup()
        try:
            await web.TCPSite(server, "127.0.0.1", site.port).start()
            site.github.exchanges.clear()
            yield kind(site, services, clock, repository, script)
        finally:
            await server.cleanup()


def tally(requests: list[Request]) -> str:
    counts = Counter(f"{each.method} {each.kind}" for each in requests)
    return "\n".join(f"  {count:>6,}  {kind}" for kind, count in counts.most_common())
