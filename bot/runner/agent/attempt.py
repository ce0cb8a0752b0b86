"""One attempt: its lease, the upload of its log, and the report of its result."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Awaitable
from io import FileIO
from pathlib import Path

import structlog

from bot.asyncutil import back_off, cancel, first_of
from bot.protocol import MAX_LOG_BYTES, MAX_LOG_CHUNK_BYTES, Annotation, Assignment, Outcome, Result
from bot.runner.actions.run import ActionsRun
from bot.runner.agent.client import AttemptClient, ServerClient
from bot.runner.agent.health import HealthMonitor
from bot.runner.errors import CancelledByServerError, JobError, MachineError, RunnerError
from bot.runner.job.run import JobRun

# A young job's log is sent often. Hundreds of long ones would flood the server at that pace.
FIRST_LOG_SECONDS, LONGEST_LOG_SECONDS, LOG_SLOWING = 0.5, 3, 1.02
SHORTEST_RENEWAL_SECONDS = 0.5
FINAL_REPORT_SECONDS = 10
"""How long a refused attempt, or a runner that is shutting down, tries to report."""
_CUT_LOG = Annotation(
    level="warning", message="The log is cut, because the Flopgate server's store is full."
)

log = structlog.get_logger()


class AttemptRunner:
    def __init__(
        self, assignment: Assignment, monitor: HealthMonitor, server: ServerClient
    ) -> None:
        machine = monitor.machine
        self._assignment = assignment
        self._monitor = monitor
        self._client = AttemptClient(server, assignment)
        with contextlib.suppress(RunnerError):  # The probe before the job says what is wrong.
            machine.work.claim()
        self._buffer = LogBuffer(machine.folder)
        self._sent = 0
        self._log_is_cut = False
        kind = ActionsRun if assignment.task.actions else JobRun
        self._job = kind(assignment, machine, self._client, self._buffer.write)
        self._ended_early = asyncio.Event()
        self._refused = False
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
            result = declined or await self._job.run()
            clean = await self._clean_up(lease)
            if clean and not declined:
                review = self._monitor.review(self._assignment, result)
                result = await _unless(self._shutting_down, review) or result
            await cancel(streaming)
            self._buffer.finish()
            if clean:
                await self._report(result)
            self._log.info("Job ended", outcome=result.outcome.value)
        finally:
            self._monitor.release(self._assignment)
            await cancel(lease, streaming)
            self._buffer.close()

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
        if self._refused:
            result = Result(outcome=Outcome.CANCELLED, reason=CancelledByServerError().reason)
        notes = [_CUT_LOG] * self._log_is_cut + result.annotations
        result = result.model_copy(update={"health": self._monitor.health, "annotations": notes})
        try:
            await self._client.send_result(result)
        except JobError as error:
            self._log.info("The server did not take the result", error=error.reason)


async def _unless(event: asyncio.Event, probe: Awaitable[Result | None]) -> Result | None:
    """A probe may hang for minutes, which must not hold up a stop."""
    outcome: object = await first_of(probe, event.wait())
    return outcome if isinstance(outcome, Result) else None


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
