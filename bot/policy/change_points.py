"""Finds change points: lasting steps in a branch's benchmark history."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from bot.results import Measurement, units
from bot.results.matching import Key, keys_of

HISTORY_LENGTH = 60
LASTING_FOR = 3
MIN_BEFORE = 5
MAX_BEFORE = 12
MIN_GAP = 0.03


@dataclass(frozen=True)
class CommitMeasurements:
    sha: str
    measurements: list[Measurement]


@dataclass(frozen=True)
class ChangePoint:
    """A lasting step in one case's figures, from the commit `since` on."""

    job: str
    latest: Measurement
    since: str
    before: float
    after: float

    @property
    def change(self) -> float | None:
        return self.after / self.before - 1 if self.before else None

    @property
    def is_worse(self) -> bool:
        return (self.after > self.before) == (self.latest.better == "lower")


def find_change_points(job: str, points: list[CommitMeasurements]) -> list[ChangePoint]:
    """Steps that the newest point confirms: the last few all lie well clear of those before."""
    if not points:
        return []
    keys = keys_of([point.measurements for point in points])
    series: defaultdict[Key, list[tuple[str, float, str]]] = defaultdict(list)
    for point, its_keys in zip(points, keys, strict=True):
        for key, each in zip(its_keys, point.measurements, strict=True):
            if each.value is not None:
                series[key].append((point.sha, each.value, each.unit))
    found = []
    for key, latest in zip(keys[-1], points[-1].measurements, strict=True):
        if not latest.better or latest.value is None:
            continue
        values = [
            (sha, value * factor)
            for sha, value, unit in series[key]
            if (factor := units.factor(unit, latest.unit))
        ]
        before = [value for _, value in values[:-LASTING_FOR][-MAX_BEFORE:]]
        after = [value for _, value in values[-LASTING_FOR:]]
        if len(before) >= MIN_BEFORE and _apart(before, after):
            since = values[-LASTING_FOR][0]
            found.append(ChangePoint(job, latest, since, median(before), median(after)))
    return sorted(found, key=lambda each: not each.is_worse)


def steps_in(values: list[float]) -> list[tuple[int, float, float]]:
    """Every lasting step of one case: the place of its first value, and the levels around it."""
    steps: list[tuple[int, float, float]] = []
    for place in range(MIN_BEFORE, len(values) - LASTING_FOR + 1):
        # An earlier step is no noise, and must not hide this one.
        start = steps[-1][0] if steps and place - steps[-1][0] >= MIN_BEFORE else 0
        before, after = values[start:place][-MAX_BEFORE:], values[place : place + LASTING_FOR]
        if _apart(before, after):
            steps.append((place, median(before), median(after)))
    return steps


def _apart(before: list[float], after: list[float]) -> bool:
    gap = max(min(after) - max(before), min(before) - max(after))
    return gap > max(max(before) - min(before), MIN_GAP * median(before))
