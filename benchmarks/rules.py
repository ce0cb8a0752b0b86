"""Other tools' regression rules, rewritten from their source or docs."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from statistics import median

from tests.support.judge_trials import Outcome, Rounds, Rule


def one_run(ratio: float, microseconds: float = 0.0) -> Rule:
    def rule(rounds: Rounds) -> Outcome:
        base, head = next(rounds)
        return Outcome(
            {
                case
                for case, time in base.items()
                if head[case] > max(time * ratio, time + microseconds)
            },
            rounds=1,
        )

    return rule


def mann_whitney(significance: float, ratio: float = 1.0, count: int = 10) -> Rule:
    def is_slower(base: list[float], head: list[float]) -> bool:
        return median(head) > median(base) * ratio and two_sided_p(base, head) < significance

    def rule(rounds: Rounds) -> Outcome:
        bases, heads = zip(*islice(rounds, count), strict=True)
        return Outcome(
            {
                case
                for case in bases[0]
                if is_slower([run[case] for run in bases], [run[case] for run in heads])
            },
            rounds=count,
        )

    return rule


def two_sided_p(base: Sequence[float], head: Sequence[float]) -> float:
    """Mann-Whitney's exact p. A tie counts as half a win."""
    wins = sum((new > old) + (new == old) / 2 for old in base for new in head)
    fewer = min(wins, len(base) * len(head) - wins)
    return min(2 * _chance_of_at_most(int(fewer), len(base), len(head)), 1.0)


@cache
def _chance_of_at_most(wins: int, ours: int, theirs: int) -> float:
    """The largest value is ours, and beats all of theirs, or else it is theirs."""
    if wins < 0:
        return 0.0
    if not ours or not theirs:
        return 1.0
    largest_is_ours = ours * _chance_of_at_most(wins - theirs, ours - 1, theirs)
    largest_is_theirs = theirs * _chance_of_at_most(wins, ours, theirs - 1)
    return (largest_is_ours + largest_is_theirs) / (ours + theirs)


RULES: dict[str, Rule] = {
    "one run, 3% (FlyDSL's dashboard)": one_run(1.03),
    "one run, 10% (CodSpeed's default)": one_run(1.10),
    "one run, 15% and 10 µs (FlyDSL's allreduce)": one_run(1.15, microseconds=10),
    "Mann-Whitney at 0.05 (benchstat)": mann_whitney(0.05),
    "1.1x and p < 0.002 (asv)": mann_whitney(0.002, ratio=1.1),
}
