"""The provisioner's loop: lists its jobs, tells the server, and submits and removes as told."""

import hashlib
import math
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import structlog

from bot.pipeline.spec import CAPABILITIES, SERVES_ACTIONS, SPANS_NODES
from bot.protocol import (
    ClusterCapacity,
    ClusterJob,
    ClusterReport,
    Health,
    Offer,
    Outcome,
    Submission,
)
from bot.runner.agent.client import ServerClient
from bot.runner.agent.token import RunnerToken
from bot.runner.clusters.base import (
    Cluster,
    ClusterError,
    Inventory,
    JobRequest,
    OneShotSettings,
    RefusedError,
)
from bot.runner.machine.resources import MACHINE_LABELS

DEFAULT_SLOTS = 16
INVENTORY_SECONDS = 60
LEAVING_SECONDS = 30
"""What a runner gets, beyond its job's grace, to exit by itself once its attempt has ended."""

log = structlog.get_logger()


async def provision(
    cluster: Cluster, settings: OneShotSettings, token: str | Path, poll_seconds: float
) -> None:
    """Runs until it is cancelled, or raises RunnerError. Its jobs go on without it."""
    async with ServerClient.connect(settings.server) as server:
        await _Provisioner(cluster, settings, server, RunnerToken(token), poll_seconds).run()


@dataclass
class _Provisioner:
    cluster: Cluster
    settings: OneShotSettings
    server: ServerClient
    token: RunnerToken
    poll_seconds: float
    _owner: str = ""
    _inventory: Inventory = field(init=False)
    _jobs: dict[str, ClusterJob] | None = None
    _refused: list[ClusterJob] = field(default_factory=list)
    _problem: str | None = None
    _unwanted_since: dict[str, float] = field(default_factory=dict)
    _listed_at: float = -math.inf
    _inventory_at: float = -math.inf

    async def run(self) -> None:
        """A cluster that cannot be used at the start is most likely a wrong flag."""
        await self._take_inventory()
        capacity, labels = self._inventory.capacity, self._offer().labels
        log.info("Ready", cluster=capacity.name, labels=labels, gpus=capacity.gpus)
        while True:
            if self._owner and time.monotonic() >= self._listed_at + self.poll_seconds:
                await self._list()
            orders = await self.token.use(partial(self.server.poll, report=self._report()))
            self._owner = _owner(self.settings.server, orders.runner)
            if self._jobs is None:
                continue
            self._refused.clear()
            try:
                for submission in orders.submit:
                    await self._submit(self._jobs, submission)
                await self._remove(self._jobs, set(orders.wanted))
            except ClusterError as error:  # The next list shows what has got through.
                self._note_problem(error)

    async def _take_inventory(self) -> None:
        if time.monotonic() >= self._inventory_at + INVENTORY_SECONDS:
            self._inventory = await self.cluster.inventory()
            self._inventory_at = time.monotonic()

    async def _list(self) -> None:
        try:
            await self._take_inventory()
            listed = await self.cluster.list_jobs(self._owner)
        except ClusterError as error:
            self._note_problem(error)
        else:
            self._jobs, self._problem = {job.attempt_id: job for job in listed}, None
        self._listed_at = time.monotonic()

    def _note_problem(self, error: ClusterError) -> None:
        if str(error) != self._problem:
            log.warning("Taking no jobs", reason=str(error))
        self._jobs, self._problem = None, str(error)

    def _report(self) -> ClusterReport:
        jobs = None if self._jobs is None else [*self._jobs.values(), *self._refused]
        wait = max(0, self._listed_at + self.poll_seconds - time.monotonic())
        return ClusterReport(offer=self._offer(), jobs=jobs, wait_seconds=wait)

    def _offer(self) -> Offer:
        config, capacity = self.settings.config, self._inventory.capacity
        serves_actions = config.actions or config.actions_runner is not None
        own = [*MACHINE_LABELS, *self._inventory.labels]
        optional = {SERVES_ACTIONS: serves_actions, SPANS_NODES: capacity.nodes > 1}
        return Offer(
            labels=list(dict.fromkeys([*config.labels, *own])),
            gpus=[],
            slots=config.slots or DEFAULT_SLOTS,
            containers=capacity.no_containers is None,
            host_jobs=config.host_jobs,
            fork_host_jobs=config.fork_host_jobs,
            holding=[],
            health=Health(problem=self._problem),
            capabilities=[*CAPABILITIES, *(name for name, has in optional.items() if has)],
            cluster=capacity,
        )

    async def _submit(self, jobs: dict[str, ClusterJob], submission: Submission) -> None:
        attempt_id, task = submission.attempt_id, submission.task
        gpus = _gpus(submission, self._inventory.capacity)
        # The operator's probe is of GPUs, and would fail on every node for a job without any.
        config = self.settings.config if gpus else replace(self.settings.config, probe=None)
        own = {"attempt_id": attempt_id, "gpus": gpus, "config": config}
        settings = self.settings.model_copy(update=own)
        request = JobRequest(
            self._owner, settings, submission.token, task, submission.avoided_nodes
        )
        try:
            job = jobs[attempt_id] = await self.cluster.submit(request)
        except RefusedError as error:
            log.warning("Job refused", job=task.name, attempt=attempt_id, reason=str(error))
            self._refused.append(_refusal(attempt_id, error))
        else:
            log.info("Job submitted", job=task.name, attempt=attempt_id, name=job.name)

    async def _remove(self, jobs: dict[str, ClusterJob], wanted: set[str]) -> None:
        now, config = time.monotonic(), self.settings.config
        unwanted = {each: self._unwanted_since.get(each, now) for each in jobs.keys() - wanted}
        self._unwanted_since = unwanted
        overdue = now - config.longest_grace_seconds - LEAVING_SECONDS

        def is_due(job: ClusterJob) -> bool:
            """By a later list: one that was pending may have run since, and be about to exit."""
            since = unwanted[job.attempt_id]
            is_stuck = job.state == "pending" or since < overdue
            return job.state == "ended" or (is_stuck and since < self._listed_at)

        due = [jobs[each] for each in unwanted if is_due(jobs[each])]
        if due:
            await self.cluster.remove(due)
        for job in due:
            if job.state != "running":
                del jobs[job.attempt_id]


def _owner(server: str, runner: str) -> str:
    """Not by `--name`, which two provisioners may share, nor by the token, which is rotated."""
    return hashlib.sha256(f"{server.rstrip('/')} {runner}".encode()).hexdigest()[:12]


def _gpus(submission: Submission, capacity: ClusterCapacity) -> int:
    return capacity.gpus if submission.task.gpus == "all" else submission.task.gpus


def _refusal(attempt_id: str, error: RefusedError) -> ClusterJob:
    return ClusterJob(
        attempt_id=attempt_id,
        name="",
        state="ended",
        reason=str(error),
        outcome=Outcome.FAILED if error.jobs_fault else Outcome.MACHINE_FAULT,
        declined=error.for_now,
    )
