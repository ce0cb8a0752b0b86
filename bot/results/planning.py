"""What the rest of the suite means for one case: its share of the risk, and of the rounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from bot.results import statistics
from bot.results.limits import MIN_EFFECT, EffectLimits
from bot.results.options import DEFAULT_MAX_ROUNDS, Rules
from bot.results.series import ZERO, Pair, Series
from bot.results.statistics import Evidence, SamplingPlan, Trend

NEAR_LIMIT = 0.75
"""Noise, or a loss, of this share of the limit could carry a case over it."""
ROUND_PRICE = 0.52
"""The promise that buys another round, for each noisy case that could ask for one by chance."""
PAIR_PRICE = 0.3
"""The same when the sides take turns. A case that is let go there gets no second chance."""
LONG_SHOT = 4
"""How much more promise it takes to pursue a gain, to drop wild rounds or to overrule history."""
GAIN_ROUNDS = 2
"""How many rounds a gain gets beyond those that any verdict needs."""
WIDE_LIMIT = math.log(1.08)
"""Cases that tolerate more than this are planned apart from the others."""
STEADY_LOSS = 5
"""A loss of this many times its own noise is not excused by the noise of other cases."""
BEYOND_NOISE = math.log(2)
"""No noise in the suite excuses a loss this large when the rounds end."""


@dataclass(frozen=True)
class CasePlan:
    limits: EffectLimits
    sampling: SamplingPlan
    price: float
    peers: Sequence[Series]
    """The cases that share its part of the budget, itself included."""
    known_noise: float | None
    has_wide_limit: bool

    def pursues_loss(self, pairs: Sequence[Pair], evidence: Evidence, limit: float) -> bool:
        """Whether more rounds could well prove a loss. The pairs are in order of their losses."""
        losses, trend = evidence.paired.losses, evidence.trend
        # Wild rounds in both directions leave only the middle ones to go by.
        quarter = len(pairs) // 4
        notable = quarter and losses[quarter] > statistics.NOTABLE_LOSS
        if notable and self.pursues_rest(pairs[quarter:-quarter]):
            return True
        if trend.loss <= max(NEAR_LIMIT * limit, limit - evidence.paired.error):
            return False
        if losses[0] > max(limit, statistics.LARGE_CHANGE, min(LONG_SHOT * limit, BEYOND_NOISE)):
            return True
        # A few wild rounds on top of a steady loss make it look like noise.
        wild = statistics.low_outliers([-each for each in reversed(losses)])
        if wild and self.pursues_rest(pairs[:-wild]):
            return True
        worth = self._worth(trend, limit)
        if self.known_noise is None:
            return worth > 1
        # History may let go of a weak hint of a small loss, and of nothing else.
        needed = 1 if trend.loss > statistics.NOTABLE_LOSS else LONG_SHOT
        return worth > needed or self._worth(trend.knowing(self.known_noise), limit) > 1

    def pursues_rest(self, pairs: Sequence[Pair]) -> bool:
        """Whether the rounds that are not wild show a loss, with both sides steady."""
        limit = self.limits.loss_limit(pairs[0].base)
        if self.limits.loss(pairs[0]) <= limit:
            return False
        return self._pays_a_long_shot(self.limits.evidence(pairs).trend_with(math.inf), limit)

    def pursues_gain(self, evidence: Evidence, limit: float) -> bool:
        """A missed gain harms nobody, so it takes a stronger hint to spend rounds on one."""
        paired = evidence.paired
        if len(paired.losses) >= self.sampling.first_verdict + GAIN_ROUNDS:
            return False
        clear = -paired.loss - paired.margin > limit
        return clear and self._pays_a_long_shot(evidence.trend_with(math.inf).mirrored(), limit)

    def could_be_noise(self, pairs: Sequence[Pair]) -> bool:
        """Whether a loss is neither proved nor larger than what one commit's values swing by."""
        if len(pairs) < 2:
            return False
        # The second widest, so that a head which became erratic is no excuse for itself.
        swings = sorted(_swing(each.pairs) for each in self.peers if each.pairs)
        bases = [pair.base for pair in pairs]
        swing = max([math.log(max(bases) / min(bases)), *swings[-2:-1]])
        if median(map(self.limits.loss, pairs)) > min(swing, BEYOND_NOISE):
            return False
        evidence = self.limits.evidence(pairs)
        own = evidence.trend_with(math.inf)
        if len(pairs) >= statistics.MIN_ROUNDS and own.loss > STEADY_LOSS * own.noise:
            return False
        return not evidence.proves_change(self.sampling.risk(last=True))

    def _pays_a_long_shot(self, trend: Trend, limit: float) -> bool:
        return self._worth(trend, limit) > LONG_SHOT * max(limit / MIN_EFFECT, 1)

    def _worth(self, trend: Trend, limit: float) -> float:
        """Over 1 if it pays for another round. The wider the limit, the rarer a loss beyond it."""
        horizon = max(self.sampling.max_rounds, DEFAULT_MAX_ROUNDS)
        return trend.promise(limit, horizon) / self.price / max(limit / MIN_EFFECT, 1)


def plan_cases(
    cases: Sequence[Series], rules: Rules, judged: int, max_rounds: int
) -> list[CasePlan]:
    """A plan for each case. It rests on the first rounds, so that it never shifts afterwards.

    Cases with a wide limit are often the noisy ones. They have a budget of their own, so that they
    do not blind the judge to the others.
    """
    limits = [EffectLimits.of(each, rules) for each in cases]
    wide = [_has_wide_limit(*each) for each in zip(cases, limits, strict=True)]
    groups: dict[bool, list[Series]] = {False: [], True: []}
    noisy = {False: 0, True: 0}
    for series, own, key in zip(cases, limits, wide, strict=True):
        if series.better and (opening := _opening(series)):
            groups[key].append(series)
            noisy[key] += _is_noisy(opening, own)
    # Where most cases are noisy, streaks of luck alone could use up the whole budget.
    streaks = max(judged, 2 * sum(noisy.values()))
    sampling = {}
    for key, group in groups.items():
        shares = noisy[key] + statistics.QUIET_WEIGHT * (len(group) - noisy[key])
        parts = sum(map(bool, groups.values()))
        sampling[key] = SamplingPlan.of(streaks, max_rounds, max(shares, 1) * parts)
    price = PAIR_PRICE if rules.interleaved else ROUND_PRICE
    known = {(n.case, n.metric): n.noise for n in rules.noise if n.interleaved == rules.interleaved}
    plans = []
    for series, own, key in zip(cases, limits, wide, strict=True):
        noise = known.get((series.case, series.metric))
        rivals = max(noisy[key], 1) - 0.6  # A case that is alone may ask on a slight hint.
        plans.append(CasePlan(own, sampling[key], price * rivals, groups[key], noise, key))
    return plans


def _opening(series: Series) -> list[Pair]:
    """The pairs of the first rounds, if they have logarithms."""
    pairs = series.pairs[: series.opening]
    return pairs if all(pair.base > 0 and pair.head > 0 for pair in pairs) else []


def _has_wide_limit(series: Series, limits: EffectLimits) -> bool:
    if limits.threshold is None or not (opening := _opening(series)):
        return False
    return limits.loss_limit(opening[0].base, rounding=False) > WIDE_LIMIT


def _is_noisy(pairs: Sequence[Pair], limits: EffectLimits) -> bool:
    if len(pairs) < 2:
        return False
    limit = NEAR_LIMIT * limits.loss_limit(pairs[0].base, rounding=False)
    return limits.evidence(pairs).trend.noise > max(limit, 2 * statistics.NOISE_FLOOR)


def _swing(pairs: Sequence[Pair]) -> float:
    """The widest that the values of one side lie apart."""
    sides = [side for side in zip(*pairs, strict=True) if min(side) > ZERO]
    return max((math.log(max(side) / min(side)) for side in sides), default=0.0)
