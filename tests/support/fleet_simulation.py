"""Plays jobs through the real scheduler on a virtual clock."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from bot.fleet.fair_share import VirtualTime, expected_of, virtual_time_for
from bot.fleet.hosts import Allocation, Host
from bot.fleet.scheduler import FRONT, QueuedJob, plan, plan_preparations
from bot.model.resources import ResourceRequest
from bot.store.queries.queue import KEPT_DURATIONS


@dataclass(frozen=True)
class Job:
    name: str
    gpus: int
    author: str
    arrives_at: float
    seconds: float
    """Of its steps."""
    setup_seconds: float = 0


@dataclass(frozen=True)
class JobRun:
    """When and where a job ran."""

    job: Job
    started_at: float
    host: str = ""
    gpus: tuple[str, ...] = ()
    before_steps: float = 0
    after_steps: float = 0
    """For how long it held its GPUs besides."""

    @property
    def ends_at(self) -> float:
        return self.started_at + self.before_steps + self.job.seconds + self.after_steps

    @property
    def wait(self) -> float:
        return self.started_at - self.job.arrives_at


@dataclass
class SharedHosts:
    """Simulates the store and the runners. It learns how long jobs take as they end."""

    hosts: Sequence[Host]
    _prepared_since: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    _durations: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    _virtual_times: dict[str, VirtualTime] = field(default_factory=dict)
    _queued: dict[QueuedJob, Job] = field(default_factory=dict)
    _running: dict[QueuedJob, JobRun] = field(default_factory=dict)

    def play(self, jobs: Sequence[Job]) -> Iterator[JobRun]:
        coming = deque(enumerate(jobs))
        while coming or self._running:
            ends = (run.ends_at for run in self._running.values())
            now = min([coming[0][1].arrives_at if coming else math.inf, *ends])
            for queued, run in list(self._running.items()):
                if run.ends_at <= now:
                    self._durations[run.job.name].append(run.ends_at - run.started_at)
                    del self._running[queued]
            while coming and coming[0][1].arrives_at <= now:
                self._admit(*coming.popleft())
            # As on the server, a runner takes one job, and then the plan is made again.
            while placements := plan(self._occupied_hosts(), self._front(), now):
                first = placements[0]
                job = self._queued.pop(first.job)
                ahead = now - self._prepared_since[first.host].get(first.job.id, now)
                setup = max(0, job.setup_seconds - ahead)
                run = self._running[first.job] = JobRun(job, now, first.host, first.gpus, setup)
                yield run
            if any(host.offer.prepares for host in self.hosts):
                self._prepare(now)

    def _prepare(self, now: float) -> None:
        for host, jobs in plan_preparations(self._occupied_hosts(), self._front(), [], now).items():
            earlier = self._prepared_since[host]
            self._prepared_since[host] = {job: earlier.get(job, now) for job in jobs}

    def _admit(self, number: int, job: Job) -> None:
        unfinished = self._queued | {queued: run.job for queued, run in self._running.items()}
        backlog = [
            self._virtual_times[t.id].backlog_ends
            for t, other in unfinished.items()
            if other.author == job.author
        ]
        resources, name = ResourceRequest("acme/kernels", gpus=job.gpus), str(number)
        expected = expected_of(self._durations[job.name][-KEPT_DURATIONS:])
        self._virtual_times[name] = virtual_time_for(
            resources, expected, max(backlog, default=0), job.arrives_at
        )
        self._queued[
            QueuedJob(name, resources, self._virtual_times[name].at, expected_seconds=expected)
        ] = job

    def _front(self) -> list[QueuedJob]:
        by_request = defaultdict(list)
        for queued in sorted(self._queued, key=lambda queued: queued.virtual_time):
            by_request[queued.resources].append(queued)
        front = [queued for queueds in by_request.values() for queued in queueds[:FRONT]]
        return sorted(front, key=lambda queued: int(queued.id))

    def _occupied_hosts(self) -> list[Host]:
        allocations = defaultdict(list)
        for queued, run in self._running.items():
            allocations[run.host].append(
                Allocation(run.gpus, run.started_at, queued.expected_seconds)
            )
        return [
            replace(
                host,
                allocations=allocations[host.name],
                preparing=list(self._prepared_since[host.name]),
            )
            for host in self.hosts
        ]
