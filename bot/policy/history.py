"""Finds a lasting step in a branch's benchmark history."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from bot.results import Measurement

HISTORY_LENGTH = 60
LASTING_FOR = 3
MIN_BEFORE = 5
MAX_BEFORE = 12
MIN_GAP = 0.03


@dataclass(frozen=True)
class Point:
    sha: str
    measurements: list[Measurement]


@dataclass(frozen=True)
class LastingStep:
    job: str
    latest: Measurement
    since: str
    before: float
    after: float

    @property
    def is_worse(self) -> bool:
        return (self.after > self.before) == (self.latest.better == "lower")


def find_steps(job: str, points: list[Point]) -> list[LastingStep]:
    """Steps that the newest point confirms: the last few all lie well clear of those before."""
    series: defaultdict[tuple[str, str, str], list[tuple[str, float]]] = defaultdict(list)
    for point in points:
        for each in point.measurements:
            if each.value and each.value > 0:
                series[each.case, each.metric, each.unit].append((point.sha, each.value))
    steps = []
    for latest in points[-1].measurements if points else []:
        values = series[latest.case, latest.metric, latest.unit]
        before = [value for _, value in values[:-LASTING_FOR][-MAX_BEFORE:]]
        after = [value for _, value in values[-LASTING_FOR:]]
        if latest.better and latest.value and len(before) >= MIN_BEFORE and _apart(before, after):
            since = values[-LASTING_FOR][0]
            steps.append(LastingStep(job, latest, since, median(before), median(after)))
    return sorted(steps, key=lambda step: not step.is_worse)


def _apart(before: list[float], after: list[float]) -> bool:
    gap = max(min(after) - max(before), min(before) - max(after))
    return gap > max(max(before) - min(before), MIN_GAP * median(before))
