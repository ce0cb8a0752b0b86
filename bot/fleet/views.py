"""The fleet, the queue and the GPU-hours as data, for the commands and the pages alike."""

from collections import defaultdict
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import Literal, Self

from pydantic import Field

from bot.fleet.estimates import estimated_queue
from bot.fleet.placements import is_online
from bot.model import EventKind, Phase, Repository, Value
from bot.protocol import Gpu
from bot.render import wording
from bot.store.database import Store
from bot.store.queries.leases import ActiveAttempt
from bot.store.queries.metrics import SampledStep, UsageShare
from bot.store.queries.queue import QueueEntryDetails
from bot.store.queries.runners import RunnerRecord


class GpuView(Value):
    id: str
    name: str
    state: Literal["idle", "busy", "occupied", "sick", "quarantined"]
    reason: str = ""


class RunningJobView(Value):
    attempt_id: str
    repository_id: int
    repository: str
    job: str
    gpus: list[str]
    started_at: float
    uploading: bool = False
    """Its steps are over, and it holds no GPUs any more."""
    node: str | None = None
    pending: str | None = None
    """Why it waits in a cluster's queue. Then `started_at` is when it was queued."""


class RunnerView(Value):
    name: str
    state: Literal["online", "offline", "drained", "unhealthy"]
    reason: str
    labels: list[str]
    repositories: list[str]
    seen_at: float | None
    gpus: list[GpuView]
    jobs: list[RunningJobView]
    cluster: str | None = None
    """`Slurm` or `Kubernetes`. Its GPUs are not listed."""
    busy_in_cluster: int = 0
    """How many GPUs its jobs hold there, on all their nodes."""

    def part_of(self, readable: dict[int, Repository]) -> Self:
        """Its globs could name a private repository, so they give way to what they match."""
        served = [
            name
            for name in sorted(each.full_name for each in readable.values())
            if any(fnmatchcase(name.lower(), glob.lower()) for glob in self.repositories)
        ]
        jobs = [job for job in self.jobs if job.repository_id in readable]
        return self.model_copy(update={"repositories": served, "jobs": jobs})


class FleetView(Value):
    runners: list[RunnerView]
    paused: dict[str, str]
    """The reason, by repository."""

    def part_of(self, readable: dict[int, Repository]) -> "FleetView":
        """Less what belongs to other repositories than these, by id."""
        names = {each.full_name for each in readable.values()}
        runners = [runner.part_of(readable) for runner in self.runners]
        return FleetView(
            runners=[runner for runner in runners if runner.repositories],
            paused={name: reason for name, reason in self.paused.items() if name in names},
        )


class QueueRow(Value):
    repository: str
    run_id: int
    subject: str
    job: str
    author: str
    labels: list[str]
    gpus: int | Literal["all"]
    priority: str
    queued_at: float
    place: int | None
    """None if no runner matches, or the repository is paused."""
    wait_seconds: float | None
    outlook: str


class UsageRow(Value):
    repository: str
    name: str
    gpu_hours: float
    attempts: int


class IdleStep(Value):
    name: str
    """Empty for the time outside any step, and for an Actions job."""
    gpu_hours: float
    idle_hours: float


class IdleJob(Value):
    """A job's sampled GPU time, and how much of that its GPUs did nothing."""

    repository: str
    name: str
    gpu_hours: float
    idle_hours: float
    steps: list[IdleStep]


class UsageView(Value):
    """Each list has the largest first."""

    since: float
    gpu_hours: float
    by_pull_request: list[UsageRow]
    by_author: list[UsageRow]
    by_job: list[UsageRow]
    idle: list[IdleJob] = Field(default_factory=list)


async def fleet_view(store: Store, now: float) -> FleetView:
    async with store.transaction() as tx:
        records, active_attempts = await tx.runners.all(), await tx.leases.active_attempts()
        paused = await tx.pauses.reasons()
    runners = [
        _runner_view(runner, [each for each in active_attempts if each.runner == runner.name], now)
        for runner in records
    ]
    return FleetView(runners=runners, paused=paused)


async def queue_view(store: Store, now: float) -> list[QueueRow]:
    return [
        QueueRow(
            repository=each.resources.repository,
            run_id=each.entry.run_id,
            subject=_subject_name(each.entry),
            job=each.entry.job,
            author=each.entry.author,
            labels=list(each.resources.labels),
            gpus=each.resources.gpus,
            priority=each.entry.priority.name.lower(),
            queued_at=each.entry.created_at,
            place=each.estimate.place,
            wait_seconds=each.estimate.wait_seconds,
            outlook=each.estimate.text,
        )
        for each in await estimated_queue(store, now)
    ]


async def usage_view(
    store: Store, since: float, now: float, repository_ids: Collection[int] | None = None
) -> UsageView:
    """Of the attempts that started since then, whatever became of them."""
    async with store.usage() as usage:
        by_subject = await usage.shares("subject", since, now, repository_ids)
        by_job = await usage.shares("job", since, now, repository_ids)
        sampled = await usage.sampled_steps(since, repository_ids)
    return UsageView(
        since=since,
        gpu_hours=sum(share.gpu_hours for share in by_job),
        by_pull_request=_totals(by_subject, _subject_name),
        by_author=_totals(by_subject, lambda share: share.author or "(nobody)"),
        by_job=_totals(by_job, lambda share: share.job),
        idle=_idle_jobs(sampled),
    )


def _idle_jobs(sampled: list[SampledStep]) -> list[IdleJob]:
    by_job = defaultdict(list)
    for each in sorted(sampled, key=lambda each: -each.idle_hours):
        step = IdleStep(name=each.step, gpu_hours=each.gpu_hours, idle_hours=each.idle_hours)
        by_job[each.repository, each.job].append(step)
    jobs = [
        IdleJob(
            repository=repository,
            name=name,
            gpu_hours=sum(step.gpu_hours for step in steps),
            idle_hours=sum(step.idle_hours for step in steps),
            steps=[step for step in steps if step.idle_hours],
        )
        for (repository, name), steps in by_job.items()
    ]
    return sorted((job for job in jobs if job.steps), key=lambda job: -job.idle_hours)


def _totals(shares: list[UsageShare], name_of: Callable[[UsageShare], str]) -> list[UsageRow]:
    groups = defaultdict(list)
    for share in shares:
        groups[share.repository, name_of(share)].append(share)
    rows = [
        UsageRow(
            repository=repository,
            name=name,
            gpu_hours=sum(share.gpu_hours for share in group),
            attempts=sum(share.attempts for share in group),
        )
        for (repository, name), group in groups.items()
    ]
    return sorted(rows, key=lambda row: -row.gpu_hours)


def _subject_name(row: UsageShare | QueueEntryDetails) -> str:
    number = row.key if row.event == EventKind.PULL_REQUEST else row.pull_number
    return f"#{number}" if number else f"({row.event})"


def _runner_view(
    runner: RunnerRecord, active_attempts: list[ActiveAttempt], now: float
) -> RunnerView:
    held = {each.id: each.gpus if each.released_at is None else [] for each in active_attempts}
    offer, busy = runner.offer, {gpu.id for gpus in held.values() for gpu in gpus}
    state: Literal["online", "offline", "drained", "unhealthy"] = "online"
    if runner.drained is not None:
        state = "drained"
    elif not is_online(runner, now):
        state = "offline"
    elif runner.health.problem:
        state = "unhealthy"
    problem = runner.drained or runner.health.problem or (offer and offer.actions_problem)
    avoided = runner.avoided_at(now).items()
    nodes = " ".join(wording("avoided_node", name=name, node=node) for name, node in avoided)
    cluster = offer.cluster.name if offer and offer.cluster else None
    held_count = sum(each.gpu_count for each in active_attempts if held[each.id])
    return RunnerView(
        cluster=cluster,
        busy_in_cluster=held_count if cluster else 0,
        name=runner.name,
        state=state,
        reason=problem or nodes,
        labels=offer.labels if offer else [],
        repositories=runner.repositories,
        seen_at=runner.seen_at,
        gpus=[_gpu_view(gpu, runner, busy) for gpu in offer.gpus] if offer else [],
        jobs=[
            RunningJobView(
                attempt_id=each.id,
                repository_id=each.repository_id,
                repository=each.resources.repository,
                job=each.job,
                gpus=[gpu.id for gpu in held[each.id]],
                started_at=each.started_at,
                uploading=each.released_at is not None,
                node=each.node,
                pending=wording("pending", attempt=each, fault=None)
                if each.phase is Phase.PENDING
                else None,
            )
            for each in active_attempts
        ],
    )


def _gpu_view(gpu: Gpu, runner: RunnerRecord, busy: set[str]) -> GpuView:
    if quarantine := runner.record(gpu.id).quarantine:
        if quarantine.by == "operator":
            return GpuView(id=gpu.id, name=gpu.name, state="quarantined", reason=quarantine.reason)
        return GpuView(id=gpu.id, name=gpu.name, state="sick", reason=quarantine.reason)
    for probe in runner.health.gpus:
        if probe.id == gpu.id and probe.state == "occupied":
            return GpuView(id=gpu.id, name=gpu.name, state="occupied", reason=probe.detail)
    return GpuView(id=gpu.id, name=gpu.name, state="busy" if gpu.id in busy else "idle")
