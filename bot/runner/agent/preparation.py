"""Prepares the workspaces of queued jobs, so that a job's GPUs need not wait for its set-up.

It only saves time: whatever goes wrong here, the job does again itself, and reports.
"""

import asyncio
import math
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from pydantic import ValidationError

from bot.asyncutil import cancel, first_of, uninterrupted
from bot.protocol import Assignment, Task
from bot.runner.agent.client import AttemptClient, ServerClient
from bot.runner.agent.quiet import QuietLock
from bot.runner.agent.token import RunnerToken
from bot.runner.errors import JobError, RunnerError, as_job_error
from bot.runner.job.context import JobContext
from bot.runner.job.environment import JobEnvironment, PreparedWorkspace
from bot.runner.logs.job_log import JobLog
from bot.runner.logs.masking import Masker
from bot.runner.machine.disk import DiskMonitor

USUAL_JOBS = 4
SPARE_DISK_BYTES = 2 * 2**30
"""Kept free above the floor. It is more than gets written between two looks at the disk."""
DISK_SECONDS = 0.5
SHORTEST_POLL_SECONDS = 0.1
"""A server that is stopping answers at once."""
REFUSED_SECONDS = 60
"""The pause after a refusal. The server may be upgraded meanwhile, or the token replaced."""

log = structlog.get_logger()


class Preparation:
    """One job's workspace, from when it is begun. `discard` always follows."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._folder: Path | None = None
        self._is_discarded = False
        self._log = log.bind(job=context.task.name, attempt=context.assignment.attempt_id)
        self._work = asyncio.create_task(self._prepare())

    @property
    def is_over(self) -> bool:
        return self._work.done()

    async def workspace(self) -> PreparedWorkspace | None:
        """Waits for it. None if it failed, or something of it has been deleted since."""
        await asyncio.wait([self._work])
        if not self._is_discarded and (prepared := self._work.result()) and prepared.path.is_dir():
            with suppress(JobError, OSError):
                return prepared if await self._context.mirror.has(prepared.commit) else None
        return None

    async def discard(self) -> None:
        self._is_discarded = True
        await uninterrupted(self._discard())

    async def _discard(self) -> None:
        await cancel(self._work)
        await self._remove()

    async def _prepare(self) -> PreparedWorkspace | None:
        try:
            async with asyncio.timeout(self._context.task.timeout_seconds):
                prepared = await self._make()
        except Exception as error:
            self._log.info("Job not prepared", reason=as_job_error(error).reason)
            await uninterrupted(self._remove())
            return None
        self._log.info("Job prepared")
        return prepared

    async def _make(self) -> PreparedWorkspace:
        context, written = self._context, bytearray()
        self._folder = context.machine.work.take_job_folder(context.assignment.attempt_id)
        job_log = JobLog(written.extend, Masker())
        head = JobEnvironment(context, context.task.side, job_log, self._folder)
        await head.prepare()
        baselines = [side.sha for side in context.task.baselines if not side.unavailable]
        await context.mirror.fetch(baselines, context.services, all_refs=False)
        lines = written.decode().splitlines()
        return PreparedWorkspace(head.workspace, head.commit, head.transfers, lines)

    async def _remove(self) -> None:
        if folder := self._folder:
            self._folder = None
            await self._context.machine.remove_job_folder(folder)


@dataclass
class Preparer:
    """Prepares the jobs that the server names, and drops those that it no longer names."""

    disk: DiskMonitor
    server: ServerClient
    token: RunnerToken
    quiet: QuietLock
    running: Container[str]
    """A live view of the attempts that have started here."""
    _jobs: dict[str, Preparation] = field(default_factory=dict)
    _taken: asyncio.Event = field(default_factory=asyncio.Event)

    def capacity(self, slots: int) -> int:
        chosen = self.disk.machine.config.prepare_jobs
        return min(slots, USUAL_JOBS) if chosen is None else chosen

    def take(self, attempt_id: str) -> Preparation | None:
        """From now on it is the job's own."""
        if preparation := self._jobs.pop(attempt_id, None):
            self._taken.set()
        return preparation

    async def run(self) -> None:
        try:
            await first_of(self._follow_server_unless_quiet(), self._watch_disk())
        finally:
            await uninterrupted(self._drop(list(self._jobs)))

    async def _follow_server_unless_quiet(self) -> None:
        while True:
            async with self.quiet.background():
                await first_of(self._follow_server(), self.quiet.wanted())
                await self._drop([id_ for id_, each in self._jobs.items() if not each.is_over])

    async def _follow_server(self) -> None:
        while True:
            self._taken.clear()
            has = list(self._jobs)
            try:
                answer = await first_of(
                    self.server.preparations(self.token.value, has), self._until_taken()
                )
            except (RunnerError, ValidationError) as error:
                log.debug("The server names no jobs to prepare", error=type(error).__name__)
                await asyncio.sleep(REFUSED_SECONDS)
                continue
            if answer:
                await self._drop([each for each in has if each not in answer.keep])
                await self._begin(answer.new)
            await asyncio.sleep(SHORTEST_POLL_SECONDS)

    async def _until_taken(self) -> None:
        await self._taken.wait()

    async def _begin(self, tasks: dict[str, Task]) -> None:
        has_room = await self._has_room()
        for attempt_id, task in tasks.items():
            if attempt_id in self.running or attempt_id in self._jobs:
                continue
            queued = Assignment(
                attempt_id=attempt_id,
                token=self.token.value,
                task=task,
                gpus=[],
                secrets={},
                withheld_secrets=task.secret_names,
            )
            client = AttemptClient(self.server, queued, queued=True)
            context = JobContext(queued, self.disk.machine, client, deadline=math.inf)
            preparation = self._jobs[attempt_id] = Preparation(context)
            if not has_room:
                await preparation.discard()

    async def _watch_disk(self) -> None:
        """What it discards stays listed, or the server would name it again at once."""
        while True:
            for attempt_id in reversed(list(self._jobs)):
                if await self._has_room():
                    break
                if preparation := self._jobs.get(attempt_id):
                    await preparation.discard()
            await asyncio.sleep(DISK_SECONDS)

    async def _has_room(self) -> bool:
        needed = self.disk.machine.config.min_free_disk + SPARE_DISK_BYTES
        with suppress(OSError):
            return min((await self.disk.free()).values()) >= needed
        return False

    async def _drop(self, attempt_ids: list[str]) -> None:
        dropped = [self._jobs.pop(each) for each in attempt_ids if each in self._jobs]
        await uninterrupted(asyncio.gather(*(each.discard() for each in dropped)))
