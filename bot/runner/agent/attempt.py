"""One attempt: its lease, its hold on the GPUs, the upload of its log, and its result."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import TypeVar

import structlog

from bot.asyncutil import back_off, cancel, first_of
from bot.protocol import MAX_LOG_BYTES, MAX_LOG_CHUNK_BYTES, Annotation, Assignment, Outcome, Result
from bot.runner.actions.run import ActionsRun
from bot.runner.agent.client import AttemptClient, ServerClient
from bot.runner.agent.gpu_use import GpuSampler, SampledJob
from bot.runner.agent.health import HealthMonitor
from bot.runner.agent.preparation import Preparation
from bot.runner.agent.quiet import QuietLock
from bot.runner.errors import CancelledByServerError, JobError, MachineError, RunnerError
from bot.runner.job.environment import PreparedWorkspace
from bot.runner.job.run import JobRun

T = TypeVar("T")

# A young job's log is sent often. Hundreds of long ones would flood the server at that pace.
FIRST_LOG_SECONDS, LONGEST_LOG_SECONDS, LOG_SLOWING = 0.5, 3, 1.02
SHORTEST_RENEWAL_SECONDS = 0.5
FINAL_REPORT_SECONDS = 10
"""How long a refused attempt, or a runner that is shutting down, tries to report."""
_CUT_LOG = Annotation(
    level="warning", message="The log is cut, because the Flopgate server's store is full."
)

log = structlog.get_logger()


@dataclass(frozen=True)
class AttemptServices:
    """What all of a runner's attempts share."""

    monitor: HealthMonitor
    server: ServerClient
    quiet: QuietLock
    sampler: GpuSampler
    uploads: asyncio.Semaphore
    """Jobs can end faster than they upload. Too many at once would all run out of time."""
    is_interrupted: Callable[[], Awaitable[bool]] | None = None
    """Whether a cluster is ending the job. Its signal may have made a step fail, or pass."""


class AttemptRunner:
    def __init__(
        self, assignment: Assignment, shared: AttemptServices, preparation: Preparation | None
    ) -> None:
        machine = shared.monitor.machine
        self._assignment = assignment
        self._shared = shared
        self._monitor = shared.monitor
        self._preparation = preparation
        self._client = AttemptClient(shared.server, assignment)
        with contextlib.suppress(RunnerError):  # The probe before the job says what is wrong.
            machine.work.claim()
        self._buffer = LogBuffer(machine.folder)
        self._sent = 0
        self._log_is_cut = False
        kind = ActionsRun if assignment.task.actions else JobRun
        self._job = job = kind(assignment, machine, self._client, self._buffer.write)
        self._samples = SampledJob(assignment.gpus, lambda: job.current_step)
        self._released = False
        self._ended_early = asyncio.Event()
        self._refused = False
        self._interrupted = False
        self._shutting_down = asyncio.Event()
        self._log = log.bind(job=assignment.task.name, attempt=assignment.attempt_id)

    def shut_down(self) -> None:
        self._shutting_down.set()
        self._stop(MachineError("The runner was shut down while the job ran."))

    async def run(self) -> None:
        self._log.info("Job started")
        lease = asyncio.create_task(self._keep_lease())
        streaming = asyncio.create_task(self._stream_log())
        try:
            declined = await _unless(self._ended_early, self._monitor.admit(self._assignment))
            result = declined or await self._run_job()
            clean = await self._clean_up(lease)
            if clean and not declined and not self._released:
                review = self._monitor.review(self._assignment, result)
                result = await _unless(self._shutting_down, review) or result
            await cancel(streaming)
            self._buffer.finish()
            if clean:
                await self._report(result)
            self._log.info("Job ended", outcome=result.outcome.value)
        finally:
            self._monitor.release(self._assignment)
            self._shared.quiet.release(self._assignment)
            await cancel(lease, streaming)
            self._buffer.close()
            if self._preparation:
                await self._preparation.discard()

    async def _run_job(self) -> Result:
        job, task = self._job, self._assignment.task
        with self._shared.sampler.watching(self._samples):
            prepared = await _unless(self._ended_early, self._wait_to_start())
            if isinstance(job, ActionsRun):
                return await job.run()
            await job.run_steps(prepared)
        if job.has_uploads and await self._is_interrupted():  # A half-made cache would last.
            return Result(outcome=Outcome.MACHINE_FAULT)
        # Even with nothing to save, what was restored can take long to delete.
        if job.has_uploads or task.job.cache or task.side.artifacts:
            await self._release(job)
        async with contextlib.AsyncExitStack() as turn:
            if job.has_uploads:
                await _unless(self._ended_early, self._wait_to_upload(turn))
            return await job.finish()

    async def _wait_to_start(self) -> PreparedWorkspace | None:
        prepared = await self._preparation.workspace() if self._preparation else None
        await self._shared.quiet.acquire(self._assignment)
        return prepared

    async def _release(self, job: JobRun) -> None:
        """Gives back the GPUs and the slot. Where that cannot be done, the result does it."""
        try:
            await job.make_way()
        except (JobError, OSError):  # `_clean_up` tries again, and says what is left.
            return
        if not await _unless(self._ended_early, self._monitor.probe_after(self._assignment)):
            return
        # Before the request, whose answer may be lost: the GPUs may be another job's from now on.
        self._released = True
        self._monitor.release(self._assignment)
        self._shared.quiet.release(self._assignment)
        with contextlib.suppress(JobError):  # The first release's server has no such route.
            await _unless(self._ended_early, self._client.release(self._monitor.health))

    async def _wait_to_upload(self, turn: contextlib.AsyncExitStack) -> None:
        self._shared.quiet.release(self._assignment)
        await turn.enter_async_context(self._shared.uploads)
        await turn.enter_async_context(self._shared.quiet.background())

    async def _is_interrupted(self) -> bool:
        if self._shared.is_interrupted and not self._interrupted:
            self._interrupted = await self._shared.is_interrupted()
        return self._interrupted

    def _on_refusal(self) -> None:
        self._refused = True
        self._stop(CancelledByServerError())

    def _stop(self, cause: JobError) -> None:
        self._ended_early.set()
        self._job.stop(cause)

    async def _keep_lease(self) -> None:
        while not self._refused:
            earliest = time.monotonic() + SHORTEST_RENEWAL_SECONDS
            try:
                await self._client.renew()
            except CancelledByServerError:
                self._on_refusal()
            except MachineError as error:
                self._log.warning("Cannot renew the lease", error=error.reason)
            await asyncio.sleep(earliest - time.monotonic())

    async def _stream_log(self) -> None:
        pause = FIRST_LOG_SECONDS
        while not self._refused:
            await self._send_log()
            await asyncio.sleep(pause)
            pause = min(pause * LOG_SLOWING, LONGEST_LOG_SECONDS)

    async def _send_log(self) -> None:
        try:
            while self._sent < self._buffer.size:
                chunk = self._buffer.read(self._sent, MAX_LOG_CHUNK_BYTES)
                reply = await self._client.append_log(self._sent, chunk)
                before, self._sent, self._log_is_cut = self._sent, reply.size, reply.store_is_full
                if self._sent == before:
                    return
        except CancelledByServerError:
            self._on_refusal()
        except MachineError as error:
            self._log.warning("Cannot send the log", error=error.reason)

    async def _clean_up(self, lease: asyncio.Task[None]) -> bool:
        """While something survives, the lease lapses so that the job can run elsewhere.

        The attempt stays held all the same, so that its GPUs are given to nobody.
        """
        pauses = back_off()
        while True:
            try:
                await self._job.clean_up()
                return True
            except JobError as error:
                self._log.error("Cannot clean up after the job", error=error.reason)
                await cancel(lease)
                if self._shutting_down.is_set():
                    return False  # The next runner of this name takes over.
                await asyncio.sleep(next(pauses))

    async def _report(self, result: Result) -> None:
        delivery = asyncio.create_task(self._deliver(result))
        ended = asyncio.create_task(self._ended_early.wait())
        try:
            await asyncio.wait([delivery, ended], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([delivery], timeout=FINAL_REPORT_SECONDS)
        finally:
            await cancel(delivery, ended)

    async def _deliver(self, result: Result) -> None:
        await self._send_log()
        if await self._is_interrupted():
            self._log.warning("The cluster ends the job, so no result is sent")
            return
        gpu_use = self._samples.by_step(result.steps)
        if self._refused:
            result = Result(outcome=Outcome.CANCELLED, reason=CancelledByServerError().reason)
        notes = [_CUT_LOG] * self._log_is_cut + result.annotations
        added = {"health": self._monitor.health, "annotations": notes, "gpu_use": gpu_use}
        result = result.model_copy(update=added)
        try:
            await self._client.send_result(result)
        except JobError as error:
            self._log.info("The server did not take the result", error=error.reason)


async def _unless(event: asyncio.Event, wait: Awaitable[T]) -> T | None:
    """A probe may hang for minutes, and a benchmark run for hours. Neither holds up a stop."""

    async def stopped() -> None:
        await event.wait()

    return await first_of(wait, stopped())


ENDING_BYTES = 2 * 2**20
_MARK_BYTES = 100


class LogBuffer:
    """The log to upload, on disk. Of what exceeds the limit or the disk, only the end is kept."""

    def __init__(self, folder: Path) -> None:
        self._file: FileIO | None = None
        with contextlib.suppress(OSError):
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._on_disk = 0
        self._overflow = bytearray()
        self._dropped = 0
        self._ending = b""

    @property
    def size(self) -> int:
        return self._on_disk + len(self._ending)

    def write(self, data: bytes) -> None:
        stored = 0 if self._overflow else self._store(data)
        self._overflow += data[stored:]
        excess = max(0, len(self._overflow) - ENDING_BYTES)
        del self._overflow[:excess]
        self._dropped += excess

    def finish(self) -> None:
        mark = f"\n[... {self._dropped:,} bytes of this log were cut here ...]\n".encode()
        self._ending = (mark if self._dropped else b"") + self._overflow

    def read(self, offset: int, limit: int) -> bytes:
        if self._file and offset < self._on_disk:
            return os.pread(self._file.fileno(), limit, offset)
        return self._ending[offset - self._on_disk :][:limit]

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _store(self, data: bytes) -> int:
        room = MAX_LOG_BYTES - ENDING_BYTES - _MARK_BYTES - self._on_disk
        try:
            stored = self._file.write(data[:room]) if self._file else 0
        except OSError:
            return 0
        self._on_disk += stored
        return stored
