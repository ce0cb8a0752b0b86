"""Scores a rule for benchmark regressions by its false alarms and the slowdowns that it catches.

A trial is one simulated pull request, cut from recorded runs of code that never changed.
"""

import csv
import math
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from statistics import fmean, median

from bot.results import DEFAULT_MAX_ROUNDS, Comparison, Measurement, Round, Rules, compare
from bot.results.model import CaseNoise
from bot.results.noise import HISTORY_RUNS, usual_noise
from bot.results.options import DEFAULT_RULES
from bot.results.statistics import MIN_ROUNDS

RECORDINGS = Path(__file__).parents[2] / "benchmarks"
H100 = RECORDINGS / "h100.csv"

Run = dict[str, float]
"""The time of each case in one process, in microseconds."""
Rounds = Iterator[tuple[Run, Run]]
"""Base and head, for as many rounds as a rule cares to take."""


@dataclass(frozen=True)
class Outcome:
    regressed: set[str]
    rounds: int


Rule = Callable[[Rounds], Outcome]


@dataclass(frozen=True)
class Score:
    rounds: float
    false_alarms: float
    caught: dict[float, float]


class Lockstep(list[Run]):
    """The processes of pairs that took turns: the two of the first pair, then of the second..."""


def load_recording(path: Path) -> list[Run]:
    """Processes in a row (`run`, `case`, `median_us`), or pairs that took turns (`turns_us`)."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    if rows and "turns_us" in rows[0]:
        return _lockstep(rows)
    runs: dict[str, Run] = defaultdict(dict)
    for row in rows:
        runs[row["run"]][row["case"]] = float(row["median_us"])
    return _complete(list(runs.values()), 1)


def _lockstep(rows: list[dict[str, str]]) -> Lockstep:
    """A process's time is the mean over its passes of the median turn."""
    queued = {row["case"] for row in rows if row.get("timer") == "queued"}
    passes: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row["case"] not in queued or row["timer"] == "queued":
            turns = map(float, row["turns_us"].split())
            passes[row["pair"], row["side"]][row["case"]].append(median(turns))
    sides = sorted({side for _, side in passes})
    if len(sides) != 2:
        raise ValueError("a pair must have two sides")
    runs = [
        {case: fmean(times) for case, times in passes[pair, side].items()}
        for pair in dict.fromkeys(row["pair"] for row in rows)
        for side in sides
    ]
    return Lockstep(_complete(runs, 2))


def _complete(runs: list[Run], group: int) -> list[Run]:
    """Without the process, or the pair, during which the recording was stopped."""
    if not all(0 < time < math.inf for run in runs for time in run.values()):
        raise ValueError("a time is not positive")
    groups = [runs[start : start + group] for start in range(0, len(runs), group)]
    whole = [each for each in groups if all(run.keys() >= runs[0].keys() for run in each)]
    if len(whole) < MIN_ROUNDS:
        raise ValueError(f"it needs {MIN_ROUNDS} complete observations")
    return [run for each in whole for run in each]


def trial(runs: Sequence[Run], seed: str, slowed: str | None = None, by: float = 0.0) -> Rounds:
    """Pairs of processes, each split at random into base and head."""
    chance = random.Random(seed)
    for pair in _pairs(runs, chance):
        base, head = chance.sample(pair, 2)
        yield base, head if slowed is None else head | {slowed: head[slowed] * (1 + by)}


def _pairs(runs: Sequence[Run], chance: random.Random) -> Iterator[list[Run]]:
    """Live pairs without replacement; or else neighbours from a random start, wrapping around."""
    if isinstance(runs, Lockstep):
        for first in chance.sample(range(0, len(runs), 2), len(runs) // 2):
            yield runs[first : first + 2]
    else:
        for first in count(chance.randrange(len(runs)), 2):
            yield [runs[(first + step) % len(runs)] for step in (0, 1)]


def score(
    rule: Rule,
    runs: Sequence[Run],
    trials: int,
    slowdowns: Sequence[float],
    seed: int = 0,
    slowed_trials: int | None = None,
) -> Score:
    """With one seed, every rule meets the same trials. The slowed case is each one in turn."""
    cases = list(runs[0])
    unchanged = [rule(trial(runs, f"{seed}/{number}")) for number in range(trials)]
    victims = {f"{seed}/{n}": cases[n % len(cases)] for n in range(slowed_trials or trials)}
    caught = {
        by: fmean(
            case in rule(trial(runs, name, case, by)).regressed for name, case in victims.items()
        )
        for by in slowdowns
    }
    return Score(
        rounds=fmean(outcome.rounds for outcome in unchanged),
        false_alarms=fmean(bool(outcome.regressed) for outcome in unchanged),
        caught=caught,
    )


def flopgate(
    rounds: Rounds, time_for: int = DEFAULT_MAX_ROUNDS, rules: Rules = DEFAULT_RULES
) -> Outcome:
    """A case that looks clearly worse fails a job, and so counts like a regression."""
    comparison = settle(rounds, time_for, rules)
    failing = (case for case in comparison.cases if case.verdict == "regressed" or case.looks_worse)
    return Outcome({case.case for case in failing}, comparison.rounds)


def flopgate_for(
    runs: Sequence[Run],
    time_for: int = DEFAULT_MAX_ROUNDS,
    noise: Sequence[CaseNoise] = (),
    pairs_at_once: int = 1,
) -> Rule:
    """The judge as a job that measures like this recording would use it."""
    interleaved = isinstance(runs, Lockstep)
    if interleaved:
        time_for = min(time_for, len(runs) // 2)
    rules = Rules(interleaved=interleaved, noise=noise, pairs_at_once=pairs_at_once)
    return partial(flopgate, time_for=time_for, rules=rules)


def settle(rounds: Rounds, time_for: int, rules: Rules) -> Comparison:
    """Feeds the product's judge until it asks for no more.

    Separate rounds run the whole suite. Live pairs time only the cases in doubt.
    """
    so_far: list[Round] = []
    wanted: Collection[str] = ()
    while True:
        base, head = (_measurements(run, wanted) for run in next(rounds))
        so_far.append(Round(base=base, head=head))
        if len(so_far) < min(MIN_ROUNDS, time_for):
            continue  # It would only ask for everything again.
        comparison = compare(so_far, rules, final=len(so_far) >= time_for)
        if not comparison.another_round:
            return comparison
        if rules.interleaved:
            wanted = comparison.in_doubt


def split_history(runs: Sequence[Run], seed: int = 0) -> tuple[list[CaseNoise], list[Run]]:
    """What jobs on the first half of a recording would have stored, and the second half."""
    interleaved, half = isinstance(runs, Lockstep), len(runs) // 4 * 2
    kind = Lockstep if interleaved else list
    earlier, rules = kind(runs[:half]), Rules(interleaved=interleaved)
    time_for = half // 2 if interleaved else DEFAULT_MAX_ROUNDS
    jobs = [
        settle(trial(earlier, f"{seed}/past/{n}"), time_for, rules) for n in range(HISTORY_RUNS)
    ]
    return usual_noise(jobs), kind(runs[half:])


def _measurements(run: Run, wanted: Collection[str]) -> list[Measurement]:
    return [_measurement(case, run[case]) for case in wanted or run]


@lru_cache(maxsize=2**16)
def _measurement(case: str, time: float) -> Measurement:
    return Measurement(case=case, metric="time", value=time, unit="us", better="lower")
