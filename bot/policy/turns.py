"""A job's place in the queue is a time: its turn. The earliest turn goes first."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.policy.shapes import Shape

GUESSED_SECONDS = 1800
HOST_GPUS = 8
YIELDED_SHARE = 0.5
LONGEST_YIELD_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Turn:
    at: float
    backlog_ends: float
    """The earliest turn of its author's next job."""


def expected_of(durations: Sequence[float]) -> float | None:
    """The upper quartile: a job that fills a gap should seldom overstay."""
    return sorted(durations)[len(durations) * 3 // 4] if durations else None


def turn_for(shape: Shape, expected_seconds: float | None, backlog_ends: float, now: float) -> Turn:
    """An author's jobs follow each other as if that author had one host. That is fair sharing.

    A job that is known to be large also lets smaller ones pass, but only for a limited time.
    """
    gpus, start = HOST_GPUS if shape.gpus == "all" else max(1, shape.gpus), max(now, backlog_ends)
    yielded = min(YIELDED_SHARE * gpus * (expected_seconds or 0), LONGEST_YIELD_SECONDS)
    return Turn(start + yielded, start + gpus * (expected_seconds or GUESSED_SECONDS) / HOST_GPUS)
