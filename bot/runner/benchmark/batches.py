"""Batches: pairs that start together, since most of a pair's time goes into Python's start.

Each process waits at its first timed call. The pairs are then timed one after the other, each to
the end of its script, so no two of them compute or write their results at once.
"""

import asyncio
import os
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

import psutil

from bot.asyncutil import cancel, first_of, in_thread, uninterrupted
from bot.pipeline.spec import BenchmarkSpec
from bot.runner import files
from bot.runner.benchmark.processes import BenchmarkProcesses
from bot.runner.benchmark.results_files import ResultsFiles
from bot.runner.benchmark.timed_calls import Observation
from bot.runner.benchmark.timing import (
    CallPlan,
    PairedProcess,
    PairTimer,
    Patience,
    ProcessFailedError,
)
from bot.runner.errors import CancelledByServerError, JobError, MachineError
from bot.runner.job.environment import JobEnvironment

USUAL_PAIRS = 4
CORES_PER_PAIR = 2
MEMORY_PER_PAIR = 16 * 2**30
_ONE_PYTHON_COMMAND = re.compile(
    r"(env +)?(\w+=[^\s;&|]* +)*[\w./-]*python[\d.]* (\\\n|>&\d|[^;&|\n])+(\| *tee [^;&|\n]+)?"
)
_CLUSTER_VARIABLES = {"SLURM_JOB_ID", "KUBERNETES_SERVICE_HOST"}


def batch_size(benchmark: BenchmarkSpec, head: JobEnvironment) -> int:
    """How many pairs start together."""
    if head.shared_container:  # It runs one step of a side at a time.
        return 1
    if benchmark.pairs_at_once:
        return benchmark.pairs_at_once
    # Past a memory limit the whole job is killed, and so could not try again with fewer.
    is_limited = head.has_memory_limit or _CLUSTER_VARIABLES & os.environ.keys()
    # Anything else may build in the checkout, which two commands must not do at once.
    if is_limited or not _ONE_PYTHON_COMMAND.fullmatch(benchmark.run.strip()):
        return 1
    cores, memory = _usable_cores(), psutil.virtual_memory().available
    return max(1, min(USUAL_PAIRS, cores // CORES_PER_PAIR, memory // MEMORY_PER_PAIR))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class DamagedFilesError(ProcessFailedError):
    """A batch failed while it started, and its processes may have spoiled these sides' files."""

    def __init__(self, cause: str, job_envs: set[JobEnvironment]) -> None:
        super().__init__(cause)
        self.job_envs = job_envs


@dataclass(frozen=True)
class _Pair:
    processes: BenchmarkProcesses
    sides: dict[JobEnvironment, PairedProcess]
    tasks: list[asyncio.Task[None]]


class Batch:
    """Started pairs of the head and one baseline.

    It raises InterleavingError for any failure, which separate rounds then have to explain.
    """

    def __init__(
        self,
        rounds: Sequence[BenchmarkProcesses],
        job_envs: Sequence[JobEnvironment],
        on_meeting: Callable[[], Awaitable[None]],
    ) -> None:
        """One pair for each round. The head comes first."""
        self.pair_seconds = 0.0
        """How long the last pair took, without its start."""
        self._rounds, self._job_envs, self._on_meeting = rounds, job_envs, on_meeting
        self._is_one_pair = len(rounds) == 1
        self._waiting: deque[_Pair] = deque()
        self._timed: list[_Pair] = []
        self._tuning, self._may_exit = asyncio.Lock(), asyncio.Event()
        self._patience = Patience()
        self._started_ns = 0
        self._begun: dict[JobEnvironment, dict[str, bytes]] = {}
        """The results files as they were when every process had come to its first call."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """The pairs that still wait at the end are stopped."""
        for each in self._job_envs:
            with _failure_of(each.side.name):
                await self._rounds[0].clear_results(each)
        self._started_ns = files.now_ns(self._job_envs[0].scratch)
        try:
            self._waiting.extend(map(self._start, self._rounds))
            yield self
            await self._wait_for_exits()
        except ProcessFailedError as error:
            if self._begun or self._is_one_pair:
                raise
            await cancel(*self._tasks)
            raise DamagedFilesError(str(error), await self._damaged()) from error
        finally:
            await uninterrupted(cancel(*self._tasks))

    @property
    def pairs_left(self) -> int:
        return len(self._waiting)

    @property
    def _tasks(self) -> list[asyncio.Task[None]]:
        return [task for pair in (*self._timed, *self._waiting) for task in pair.tasks]

    async def run_next(
        self, plans: Mapping[JobEnvironment, CallPlan]
    ) -> dict[JobEnvironment, Observation]:
        self._timed.append(pair := self._waiting.popleft())
        for job_env, side in pair.sides.items():
            side.plan = plans[job_env]
        await first_of(self._first_failure(), self._time(pair))
        seen = {}
        for job_env, side in pair.sides.items():
            with _failure_of(side.label):
                seen[job_env] = await pair.processes.with_results(job_env, side, complete=True)
                begun = self._begun.get(job_env, {})
                if name := await in_thread(self._results(job_env).overlapped, begun):
                    raise ProcessFailedError(f"their lines overlap in {name}")
        return seen

    def _start(self, processes: BenchmarkProcesses) -> _Pair:
        async def run(job_env: JobEnvironment, side: PairedProcess) -> None:
            others = [each for each in self._job_envs if each is not job_env]
            label = side.label if self._is_one_pair else f"{side.label} {processes.number}"
            with _failure_of(side.label):
                await processes.run(job_env, side, self._tuning, beside=others, label=label)
            side.end()

        # Each side starts first by turns, and so gets the first of the GPU's memory.
        order = self._job_envs[:: (-1) ** (processes.number - 1)]
        sides = {
            each: PairedProcess(each.side.name, partial(self._hold_if_done, processes, each))
            for each in order
        }
        tasks = [asyncio.create_task(run(*each)) for each in sides.items()]
        return _Pair(processes, sides, tasks)

    async def _hold_if_done(
        self, processes: BenchmarkProcesses, job_env: JobEnvironment, side: PairedProcess
    ) -> None:
        """An exit is slow, and would disturb the next pair. So it is put off until the batch ends.

        Only a process that has given all that the first pair gave is known to write no more. So
        the first pair itself, which has no earlier calls, always exits at once.
        """
        first = side.plan.earlier
        if self._is_one_pair or side.call_count != len(first.calls):
            return
        try:
            seen = await processes.with_results(job_env, side, complete=True)
        except JobError:
            return
        if seen.keys_in_files == first.keys_in_files:
            side.end()
            await self._may_exit.wait()

    async def _wait_for_exits(self) -> None:
        """A timed process that exits with an error has failed, whatever it wrote."""
        self._may_exit.set()
        await cancel(*(task for pair in self._waiting for task in pair.tasks))
        for pair in self._timed:
            for side, task in zip(pair.sides.values(), pair.tasks, strict=True):
                await self._patience.for_one(side, task)

    async def _time(self, pair: _Pair) -> None:
        timer = PairTimer([*pair.sides.values()], self._on_meeting, self._patience)
        if is_first := len(self._timed) == 1:
            await self._wait_for_all()
        for job_env in () if is_first else self._job_envs:
            with _failure_of(job_env.side.name):
                await pair.processes.clear_results(job_env, self._begun[job_env])
        started, head = time.monotonic(), pair.sides[self._job_envs[0]]
        # Both sides of a later pair may wait for something that an earlier one still holds.
        await (timer.run() if is_first else self._patience.for_one(head, timer.run()))
        self.pair_seconds = time.monotonic() - started

    async def _wait_for_all(self) -> None:
        """A process that is still starting would disturb the timing."""
        if self._is_one_pair:
            return
        sides = [side for pair in (*self._timed, *self._waiting) for side in pair.sides.values()]
        await self._patience.for_all(sides, [side.has_started.wait() for side in sides])
        for job_env in self._job_envs:
            if name := await self._written_at_start(job_env):
                raise ProcessFailedError(f"the script writes {name} before its first timed call")
        for job_env in self._job_envs:
            with _failure_of(job_env.side.name):
                written = await self._rounds[0].results_files(job_env)
                self._begun[job_env] = await in_thread(dict, written.contents())

    async def _written_at_start(self, job_env: JobEnvironment) -> str | None:
        """A file in the checkout, which another process may have read when half of it was there."""

        def find() -> str | None:
            own = self._results(job_env).names()
            names = files.changed_since(job_env.workspace, self._started_ns)
            return next((e for e in names if e not in own and "__pycache__/" not in e), None)

        try:
            return await in_thread(find)
        except JobError:
            return "files that cannot be read"

    async def _damaged(self) -> set[JobEnvironment]:
        """A baseline that failed counts too, or a file outside its checkout could lose it."""
        failed = {
            job_env
            for pair in (*self._timed, *self._waiting)
            for job_env, task in zip(pair.sides, pair.tasks, strict=True)
            if not task.cancelled() and task.exception()
        }
        wrote = {each for each in self._job_envs if await self._written_at_start(each)}
        return wrote | (failed - {self._job_envs[0]})

    def _results(self, job_env: JobEnvironment) -> ResultsFiles:
        return ResultsFiles(self._rounds[0].benchmark, job_env)

    async def _first_failure(self) -> None:
        """Raises it, and never returns."""
        done, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            task.result()
        await asyncio.Event().wait()


@contextmanager
def _failure_of(label: str) -> Iterator[None]:
    try:
        yield
    except (MachineError, CancelledByServerError):
        raise
    except JobError as error:
        raise ProcessFailedError(f"{label} failed beside the other. {error.reason}") from error
