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

import psutil

from bot.asyncutil import cancel, first_of, in_thread, uninterrupted
from bot.pipeline.spec import BenchmarkSpec
from bot.runner.benchmark.processes import BenchmarkProcesses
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


@dataclass(frozen=True)
class _Pair:
    processes: BenchmarkProcesses
    sides: dict[JobEnvironment, PairedProcess]
    tasks: list[asyncio.Task[None]]


class Batch:
    """Started pairs of the head and one baseline.

    It raises InterleavingError for any failure, which separate rounds then have to explain.
    """

    def __init__(self, size: int, on_meeting: Callable[[], Awaitable[None]]) -> None:
        self.pair_seconds = 0.0
        """How long the last pair took, without its start."""
        self._is_one_pair = size == 1
        self._on_meeting = on_meeting
        self._waiting: deque[_Pair] = deque()
        self._timed: list[_Pair] = []
        self._may_exit = asyncio.Event()
        self._patience = Patience()
        self._begun: dict[JobEnvironment, dict[str, bytes]] | None = None
        """The results files as they were when every process had come to its first call."""

    @classmethod
    @asynccontextmanager
    async def started(
        cls,
        rounds: Sequence[BenchmarkProcesses],
        job_envs: Sequence[JobEnvironment],
        on_meeting: Callable[[], Awaitable[None]],
    ) -> AsyncIterator["Batch"]:
        """One pair for each round. Those that still wait at the end are stopped."""
        batch, tuning = cls(len(rounds), on_meeting), asyncio.Lock()
        for each in job_envs:
            with _failure_of(each.side.name):
                await rounds[0].clear_results(each)
        try:
            for processes in rounds:
                batch._start(processes, job_envs, tuning)
            yield batch
            await batch._wait_for_exits()
        finally:
            await uninterrupted(cancel(*batch._tasks))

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
        return seen

    def _start(
        self,
        processes: BenchmarkProcesses,
        job_envs: Sequence[JobEnvironment],
        tuning: asyncio.Lock,
    ) -> None:
        async def run(job_env: JobEnvironment, side: PairedProcess) -> None:
            others = [each for each in job_envs if each is not job_env]
            label = side.label if self._is_one_pair else f"{side.label} {processes.number}"
            with _failure_of(side.label):
                await processes.run(job_env, side, tuning, beside=others, label=label)
            side.end()

        # Each side starts first by turns, and so gets the first of the GPU's memory.
        order = job_envs[:: (-1) ** (processes.number - 1)]
        sides = {
            each: PairedProcess(each.side.name, partial(self._hold_if_done, processes, each))
            for each in order
        }
        tasks = [asyncio.create_task(run(*each)) for each in sides.items()]
        self._waiting.append(_Pair(processes, sides, tasks))

    async def _hold_if_done(
        self, processes: BenchmarkProcesses, job_env: JobEnvironment, side: PairedProcess
    ) -> None:
        """An exit is slow, and would disturb the next pair. So it is put off until the batch ends.

        Only a process that has given all that the first pair gave is known to write no more.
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
        if self._begun is None:
            await self._wait_for_all(pair)
        else:
            for job_env, side in pair.sides.items():
                with _failure_of(side.label):
                    await pair.processes.clear_results(job_env, self._begun[job_env])
        started = time.monotonic()
        await PairTimer([*pair.sides.values()], self._on_meeting, self._patience).run()
        self.pair_seconds = time.monotonic() - started

    async def _wait_for_all(self, first: _Pair) -> None:
        """A process that is still starting would disturb the timing."""
        sides = [side for pair in (first, *self._waiting) for side in pair.sides.values()]
        await self._patience.for_all(sides, [side.has_started.wait() for side in sides])
        self._begun = {}
        for job_env, side in first.sides.items() if self._waiting else ():
            with _failure_of(side.label):
                written = await first.processes.results_files(job_env)
                self._begun[job_env] = await in_thread(dict, written.contents())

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
