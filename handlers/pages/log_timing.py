"""Places the steps and the times that a runner reported in the stored log."""

from bisect import bisect_right

from bot.model import Attempt
from bot.protocol import LOG_ENDING_BYTES, MAX_LOG_BYTES, LogTimes

_ENDINGS = ("failed", "cancelled")


class LogTiming:
    """Empty until the attempt has a result, and for the first release's runners."""

    def __init__(self, attempt: Attempt, size: int) -> None:
        result, self._size, self._started_at = attempt.result, size, attempt.started_at
        self._times = (result and result.log_times) or LogTimes(offsets=[], seconds=[], size=size)
        self._steps = result.steps if result else []
        self._offsets = [self._stored(offset) for offset in self._times.offsets]
        self.step_offsets = [self._stored(step.offset) for step in self._steps]

    def time_at(self, offset: int) -> float | None:
        earlier = bisect_right(self._offsets, offset)
        if self._started_at is None or not 0 < earlier <= len(self._times.seconds):
            return None
        return self._started_at + self._times.seconds[earlier - 1]

    def failed_step(self) -> tuple[int, int]:
        """Where the first step that failed the job begins and ends; or else the whole log."""
        bounds = [*self.step_offsets, self._size]
        failed = (n for n, step in enumerate(self._steps) if step.outcome in _ENDINGS)
        return next(((bounds[n], max(bounds[n : n + 2])) for n in failed), (0, self._size))

    def _stored(self, offset: int) -> int:
        """Allows for the middle that a log over the limit has lost."""
        lost, ending = self._times.size - self._size, self._size - LOG_ENDING_BYTES
        if lost > 0 and self._size > MAX_LOG_BYTES - LOG_ENDING_BYTES and offset > ending:
            return min(max(ending, offset - lost), self._size)
        return min(offset, self._size)
