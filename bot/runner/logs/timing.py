"""Times a job's steps and its output. The times go into the result, so the log stays plain."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from bot.protocol import MAX_STEPS, MAX_TIME_STAMPS, LogTimes, Step, StepOutcome
from bot.runner.errors import JobError


class LogTimer:
    """Its times count from when it was made, since a runner's own clock may be wrong."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._origin = clock, clock()
        self.current_step = ""
        self._size = 0
        self._steps: list[Step] = []
        self._interval = 1
        self._stamps: dict[int, tuple[int, int]] = {}
        """For each interval with output, the offset and the second of its first."""

    @property
    def steps(self) -> list[Step]:
        return sorted(self._steps, key=lambda step: step.offset)

    @property
    def times(self) -> LogTimes:
        offsets, seconds = ([stamp[n] for stamp in self._stamps.values()] for n in (0, 1))
        return LogTimes(offsets=offsets, seconds=seconds, size=self._size)

    def wrote(self, size: int) -> None:
        second = int(self._elapsed())
        self._stamps.setdefault(second // self._interval, (self._size, second))
        self._size += size
        while len(self._stamps) > MAX_TIME_STAMPS:
            self._interval *= 2
            finer, self._stamps = self._stamps, {}
            for place, stamp in finer.items():
                self._stamps.setdefault(place // 2, stamp)

    @contextmanager
    def step(self, name: str, is_excused: Callable[[], bool] = bool) -> Iterator[None]:
        offset, start = self._size, self._elapsed()
        outcome: StepOutcome = "cancelled"
        outer, self.current_step = self.current_step, name
        try:
            yield
            outcome = "passed"
        except Exception:
            outcome = "failed"
            with suppress(JobError):  # Whoever handles the failure meets this mistake again.
                outcome = "excused" if is_excused() else outcome
            raise
        finally:
            self.current_step = outer
            seconds = round(self._elapsed() - start, 3)
            self._steps.append(Step(name=name, outcome=outcome, offset=offset, seconds=seconds))
            if len(self._steps) > MAX_STEPS:  # A benchmark's rounds must not push out a failure.
                passed = [n for n, step in enumerate(self._steps) if step.outcome == "passed"]
                del self._steps[passed[-1] if passed else -1]

    def _elapsed(self) -> float:
        return self._clock() - self._origin
