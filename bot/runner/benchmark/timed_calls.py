"""Turns a process's timed calls into measurements, beside those of its own results files.

A script that calls `do_bench` names its cases only in the file that it writes. That file is what is
judged, so cases are never paired by their order. A call is tied to a case by the values that it
returned, which the file holds as they are or in proportion, such as in GB/s.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from bot.results import Measurement, Round, Threshold, units
from bot.runner.benchmark.causes import Kernel

LAUNCH_TIME = "launch time"
LAUNCH_THRESHOLD = Threshold(metric=f"*{LAUNCH_TIME}", percent=10)
"""The host's speed differs between processes far more than the GPU's."""
_DUST = 2e-6

_Key = tuple[str, str]
"""A case and a metric."""


@dataclass(frozen=True)
class TimedCall:
    """One call of `measure` or `do_bench` in one process. Times are in seconds."""

    is_named: bool
    returned: list[float]
    seconds: float | None = None
    """None where Triton's own function timed it."""
    launch: float | None = None

    @property
    def may_use_a_gpu(self) -> bool:
        return self.launch is not None or not self.is_named


@dataclass
class Observation:
    """What one process of one side gave."""

    from_files: list[Measurement] = field(default_factory=list)
    calls: dict[str, TimedCall] = field(default_factory=dict)
    profiles: dict[str, list[Kernel]] = field(default_factory=dict)

    @property
    def keys_in_files(self) -> list[_Key]:
        return [(each.case, each.metric) for each in self.from_files]


class CallSources:
    """Which calls each measurement in the files may come from, going by one round."""

    def __init__(self, base: Observation, head: Observation, has_files: bool) -> None:
        self._has_files = has_files
        self._calls = {**base.calls, **head.calls}
        self._sources: dict[_Key, set[str]] = {}
        self.timed_otherwise: list[str] = []
        """The cases whose time or rate no call accounts for."""
        index = _CallIndex(base, head)
        at_base = {(each.case, each.metric): each for each in base.from_files}
        for each in head.from_files if self._calls else []:
            other = at_base.get(key := (each.case, each.metric))
            if (
                other
                and other.value
                and each.value
                and not units.can_be_zero(each.metric, each.unit)
            ):
                self._sources[key] = index.sources_of(other, each)
                self.timed_otherwise += [] if self._sources[key] else [each.case]
        self._cases = self._cases_by_call()

    def round_of(self, base: Observation, head: Observation, only: Collection[str] | None) -> Round:
        return Round(base=self.measurements(base, only), head=self.measurements(head, only))

    def measurements(
        self, seen: Observation, only: Collection[str] | None = None
    ) -> list[Measurement]:
        """With `only`, other cases were not timed, and the files repeat their earlier values."""
        own = [each for name, call in seen.calls.items() for each in self._of_call(name, call)]
        return [each for each in seen.from_files + own if only is None or each.case in only]

    def calls_behind(self, cases: Collection[str]) -> set[str]:
        """Those that have to be timed for these cases to be measured."""
        wanted = {*cases}
        found = {name for key, names in self._sources.items() if key[0] in wanted for name in names}
        explained = {key[0] for key, names in self._sources.items() if names} | self._calls.keys()
        return found | (wanted & self._calls.keys()) if wanted <= explained else {*self._calls}

    def call_of(self, case: str, metric: str) -> str | None:
        """The one call that a measurement is known to come from."""
        if case in self._calls:
            return case
        found = self._sources.get((case, metric)) or {
            name for name, key in self._cases.items() if key == (case, metric)
        }
        return next(iter(found)) if len(found) == 1 else None

    def _cases_by_call(self) -> dict[str, _Key]:
        """What each call's launch time goes by. A call that the files leave out has none."""
        keys: dict[str, list[_Key]] = defaultdict(list)
        for key, names in self._sources.items():
            for name in names:
                keys[name] += [key] if len(names) == 1 else []
        calls_of_case = Counter(found[0][0] for found in keys.values() if found)
        cases = dict.fromkeys(keys, ("", LAUNCH_TIME))
        for name, found in keys.items():
            case, metric = found[0] if found else (name, "")
            cases[name] = (
                case,
                f"{metric} {LAUNCH_TIME}" if calls_of_case[case] > 1 else LAUNCH_TIME,
            )
        return cases

    def _of_call(self, name: str, call: TimedCall) -> Iterator[Measurement]:
        key = self._cases.get(name)
        if call.seconds is not None and (call.is_named or not self._has_files):
            yield _time(name, "time" if call.launch is None else "gpu time", call.seconds)
            key = name, LAUNCH_TIME
        if key and call.launch is not None:
            yield _time(*key, call.launch)


def unpairable_call(base: Observation, head: Observation, has_files: bool) -> str | None:
    """A name that several cases share, more often on one side. Their order then means nothing."""
    old, new = (
        Counter(
            re.sub(r" #\d+$", "", name)
            for name, call in seen.calls.items()
            if call.is_named or not has_files
        )
        for seen in (base, head)
    )
    return next((name for name in old if name in new and old[name] != new[name]), None)


class _CallIndex:
    """The values that calls returned on both sides, sorted for lookups."""

    def __init__(self, base: Observation, head: Observation) -> None:
        pairs = [
            (old, new, name)
            for name, call in head.calls.items()
            if name in base.calls
            for old, new in zip(base.calls[name].returned, call.returned, strict=False)
            if old and new
        ]
        self._by_value = sorted((math.log(new), math.log(old), name) for old, new, name in pairs)
        self._by_ratio = sorted((math.log(new / old), 0.0, name) for old, new, name in pairs)

    def sources_of(self, base: Measurement, head: Measurement) -> set[str]:
        assert base.value and head.value
        if min(base.value, head.value) < 0:
            return set()
        old, new, slack = math.log(base.value), math.log(head.value), _slack(base) + _slack(head)
        to_seconds = [units.factor(each.unit, "s") for each in (base, head)]
        if to_seconds[0] and to_seconds[1]:
            old, new = old + math.log(to_seconds[0]), new + math.log(to_seconds[1])
            near = _near(self._by_value, new, slack)
            if same := {name for _, at_base, name in near if abs(at_base - old) <= slack}:
                return same
        ratio = old - new if units.direction(head.unit) == "higher" else new - old
        either = _near(self._by_ratio, ratio, slack)
        if not units.direction(head.unit):
            either = [*either, *_near(self._by_ratio, -ratio, slack)]
        return {name for _, _, name in either}


def _near(
    rows: Sequence[tuple[float, float, str]], value: float, slack: float
) -> Sequence[tuple[float, float, str]]:
    first = bisect_left(rows, value - slack, key=lambda row: row[0])
    return rows[first : bisect_right(rows, value + slack, key=lambda row: row[0])]


def _slack(measurement: Measurement) -> float:
    """How far rounding may have moved its logarithm."""
    assert measurement.value
    last_digit = 10.0 ** int(Decimal(repr(measurement.value)).as_tuple().exponent)
    step = max(measurement.resolution, 1 if measurement.value.is_integer() else last_digit)
    return _DUST + 0.6 * step / measurement.value


def _time(case: str, metric: str, seconds: float) -> Measurement:
    return Measurement(case=case, metric=metric, value=seconds * 1e6, unit="us", better="lower")
