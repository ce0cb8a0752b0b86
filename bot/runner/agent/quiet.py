"""Keeps the runner's background work apart from benchmarks and exclusive jobs."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from bot.asyncutil import Signal
from bot.protocol import Assignment


def needs_quiet(assignment: Assignment) -> bool:
    return bool(assignment.task.job.benchmark or assignment.task.job.exclusive)


class QuietLock:
    """Held by any number of jobs that need quiet, or by any amount of background work."""

    def __init__(self) -> None:
        self._jobs: set[str] = set()
        self._background = 0
        self._changed = Signal()

    async def acquire(self, assignment: Assignment) -> None:
        """For a job that needs quiet, waits for the background work. `release` always follows."""
        if needs_quiet(assignment):
            self._jobs.add(assignment.attempt_id)
            self._changed.notify()
            await self._until(lambda: not self._background)

    def release(self, assignment: Assignment) -> None:
        self._jobs.discard(assignment.attempt_id)
        self._changed.notify()

    @asynccontextmanager
    async def background(self) -> AsyncIterator[None]:
        """Waits until no job needs quiet. Work that can be broken off should watch `wanted`."""
        await self._until(lambda: not self._jobs)
        self._background += 1
        try:
            yield
        finally:
            self._background -= 1
            self._changed.notify()

    async def wanted(self) -> None:
        """Returns once a job needs quiet."""
        await self._until(lambda: bool(self._jobs))

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.next_event().wait()
