"""Sums up what a job's earlier comparisons showed of each case's noise."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from statistics import median

from bot.results.model import CaseNoise, Comparison

HISTORY_RUNS = 10
MIN_RUNS = 3
"""With fewer, one odd run would decide."""
MAX_NOISE_CASES = 2000
_LONGEST_NAME = 500


def usual_noise(comparisons: Iterable[Comparison]) -> list[CaseNoise]:
    """The median for each case, with interleaved and separate rounds apart."""
    seen: dict[tuple[str, str, bool], list[float]] = defaultdict(list)
    for comparison in comparisons:
        for each in comparison.cases:
            if each.noise and each.noise > 0:
                seen[each.case, each.metric, comparison.interleaved].append(each.noise)
    usual = (
        CaseNoise(case=case, metric=metric, interleaved=interleaved, noise=median(figures))
        for (case, metric, interleaved), figures in seen.items()
        if len(figures) >= MIN_RUNS and len(case) + len(metric) <= _LONGEST_NAME
    )
    return list(islice(usual, MAX_NOISE_CASES))
