"""Following each metric of each case through the rounds, in one unit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from bot.results import units
from bot.results.model import Direction, Measurement, Round

Key = tuple[str, str]


class Pair(NamedTuple):
    base: float
    head: float


@dataclass
class Side:
    values: list[float] = field(default_factory=list)
    error: str | None = None
    skip: str | None = None

    @property
    def typical(self) -> float | None:
        return median(self.values) if self.values else None


@dataclass
class Series:
    case: str
    metric: str
    unit: str = ""
    better: Direction | None = None
    base: Side = field(default_factory=Side)
    head: Side = field(default_factory=Side)
    pairs: list[Pair] = field(default_factory=list)
    resolution: float = 0.0
    other_unit: str | None = None
    """A unit that turned up and does not convert to `unit`."""
    absences: set[int] = field(default_factory=set)
    """For each round in which head did not run it, how many pairs there were by then."""

    def add_round(self, base: Measurement | None, head: Measurement | None) -> None:
        if head is None or head.skipped:
            self.absences.add(len(self.pairs))
        head_value, base_value = self._add(head, self.head), self._add(base, self.base)
        if base_value is not None and head_value is not None:
            self.pairs.append(Pair(base_value, head_value))

    def _add(self, measurement: Measurement | None, side: Side) -> float | None:
        if measurement is None:
            return None
        if not self.base.values and not self.head.values:
            self.unit, self.better = measurement.unit, measurement.better
        if measurement.skipped:
            side.skip = measurement.problem or "skipped"
            return None
        if measurement.value is None:
            side.error = measurement.problem or "no value"
            return None
        factor = units.factor(measurement.unit, self.unit)
        if factor is None:
            self.other_unit = measurement.unit
            factor = 1.0
        side.values.append(measurement.value * factor)
        self.resolution = max(self.resolution, measurement.resolution * factor)
        return side.values[-1]


def follow(rounds: Sequence[Round]) -> list[Series]:
    """One series for each case and metric, in order of first appearance."""
    everything: dict[Key, Series] = {}
    for each in rounds:
        base, head = _by_key(each.base), _by_key(each.head)
        for key, measurement in (*head.items(), *base.items()):
            if key not in everything:
                everything[key] = Series(measurement.case, measurement.metric)
        for key, series in everything.items():
            series.add_round(base.get(key), head.get(key))
    return list(everything.values())


def _by_key(measurements: Iterable[Measurement]) -> dict[Key, Measurement]:
    return {
        (each.case, units.name_without_scale(each.metric)): each
        for each in one_per_metric(measurements)
    }


def one_per_metric(measurements: Iterable[Measurement]) -> list[Measurement]:
    """One process is one observation, so repetitions inside it shrink to their median."""
    groups: dict[Key, list[Measurement]] = defaultdict(list)
    for measurement in measurements:
        groups[measurement.case, measurement.metric].append(measurement)
    return [group[0] if len(group) == 1 else _merge(group) for group in groups.values()]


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
            problem = f"listed twice, in {first.unit!r} and in {each.unit!r}"
            return first.model_copy(update={"value": None, "problem": problem})
        values.append(each.value * factor)
    return first.model_copy(update={"value": median(values)})
