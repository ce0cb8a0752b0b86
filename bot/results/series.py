"""Series: the values of each metric of each case over the rounds, in one unit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from bot.results import units
from bot.results.matching import Key, Run, keys_of
from bot.results.model import Direction, Measurement, Round
from bot.results.statistics import MIN_ROUNDS
from bot.results.totals import unlike_totals

ZERO = 1e-31
"""Stands for a count of zero in a pair, so that it has a logarithm. It lies below any result."""


class Pair(NamedTuple):
    base: float
    head: float


@dataclass
class _SideValues:
    values: list[float] = field(default_factory=list)
    error: str | None = None
    skip: str | None = None
    completed: int | None = None
    """The fewest requests that a round completed, where the file counts them."""

    @property
    def typical(self) -> float | None:
        return median(self.values) if self.values else None


@dataclass
class Series:
    """One metric of one case, on both sides and in all rounds."""

    case: str
    metric: str
    unit: str = ""
    better: Direction | None = None
    base: _SideValues = field(default_factory=_SideValues)
    head: _SideValues = field(default_factory=_SideValues)
    pairs: list[Pair] = field(default_factory=list)
    opening: int = 0
    """How many of the pairs are from the first rounds, which run every case."""
    resolution: float = 0.0
    other_unit: str | None = None
    """A unit that turned up and does not convert to `unit`."""
    absences: set[int] = field(default_factory=set)
    """For each round in which head did not run it, how many pairs there were by then."""
    names: set[str] = field(default_factory=set)
    """What the files call the case."""
    sums_other_cases: bool = False
    """It is a total or an average, and not of the same cases on both sides."""

    def add_round(self, base: Measurement | None, head: Measurement | None) -> None:
        if head is None or head.skipped:
            self.absences.add(len(self.pairs))
        head_value, base_value = self._add(head, self.head), self._add(base, self.base)
        if base_value is not None and head_value is not None:
            self.pairs.append(Pair(base_value or ZERO, head_value or ZERO))

    def _add(self, measurement: Measurement | None, side: _SideValues) -> float | None:
        if measurement is None:
            return None
        self.names.add(measurement.case)
        if not self.base.values and not self.head.values:
            self.unit, self.better = measurement.unit, measurement.better
        if measurement.skipped:
            side.skip = measurement.problem or "skipped"
            return None
        if measurement.value is None:
            side.error = measurement.problem or "no value"
            return None
        if measurement.completed is not None:
            side.completed = _fewest([side.completed, measurement.completed])
        factor = 1.0 if measurement.unit == self.unit else units.factor(measurement.unit, self.unit)
        if factor is None:
            self.other_unit = measurement.unit
            factor = 1.0
        side.values.append(measurement.value * factor)
        self.resolution = max(self.resolution, measurement.resolution * factor)
        return side.values[-1]


def build_series(rounds: Sequence[Round]) -> list[Series]:
    """One series for each case and metric, in order of first appearance."""
    runs = _by_key([run for each in rounds for run in (each.head, each.base)])
    everything: dict[Key, Series] = {}
    for number, (head, base) in enumerate(zip(runs[::2], runs[1::2], strict=True)):
        for key in (*head, *base):
            if key not in everything:
                everything[key] = Series(*key)
        for key, series in everything.items():
            series.add_round(base.get(key), head.get(key))
            if number < MIN_ROUNDS:
                series.opening = len(series.pairs)
        for key in unlike_totals(base, head):
            everything[key].sums_other_cases = True
    return list(everything.values())


def _by_key(runs: Sequence[Run]) -> list[dict[Key, Measurement]]:
    return [_merged(keys, run) for keys, run in zip(keys_of(runs), runs, strict=True)]


def medians(runs: Sequence[Run]) -> list[Measurement]:
    """One side's median over its rounds, for each case and metric."""
    named = [
        each.model_copy(update={"case": case, "metric": metric, "file": ""})
        for run in _by_key(runs)
        for (case, metric), each in run.items()
    ]
    return one_per_metric(named)


def one_per_metric(measurements: Iterable[Measurement]) -> list[Measurement]:
    """One process is one observation, so repetitions inside it shrink to their median."""
    run = list(measurements)
    return list(_merged([(each.case, each.metric) for each in run], run).values())


def _merged(keys: Sequence[Key], run: Run) -> dict[Key, Measurement]:
    if len(single := dict(zip(keys, run, strict=True))) == len(run):
        return single
    groups: dict[Key, list[Measurement]] = defaultdict(list)
    for key, measurement in zip(keys, run, strict=True):
        groups[key].append(measurement)
    return {key: group[0] if len(group) == 1 else _merge(group) for key, group in groups.items()}


def _merge(repetitions: list[Measurement]) -> Measurement:
    ran = [each for each in repetitions if not each.skipped]
    if not ran:
        return repetitions[0]
    first, values = ran[0], []
    for each in ran:
        if each.value is None:
            return each
        factor = units.factor(each.unit, first.unit)
        if factor is None:
            problem = f"listed twice, in '{first.unit}' and in '{each.unit}'"
            return first.model_copy(update={"value": None, "problem": problem})
        values.append(each.value * factor)
    completed = _fewest(each.completed for each in ran)
    return first.model_copy(update={"value": median(values), "completed": completed})


def _fewest(counts: Iterable[int | None]) -> int | None:
    return min((count for count in counts if count is not None), default=None)
