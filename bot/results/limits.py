"""Effect sizes: how large a change of one case must be to matter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from bot.results.model import Verdict
from bot.results.options import Rules, Threshold
from bot.results.series import Pair, Series
from bot.results.statistics import Evidence

MIN_EFFECT = math.log(1.02)
"""Two builds of the same code can differ a little, and steadily."""
_EXACTLY_AT_LIMIT = 1e-9


@dataclass(frozen=True)
class EffectLimits:
    """Limits on the loss: the logarithm of head over base, positive when head is worse."""

    sign: int
    threshold: Threshold | None
    absolute: float
    resolution: float

    @classmethod
    def of(cls, series: Series, rules: Rules) -> Self:
        threshold = rules.threshold_for(series.case, series.metric, series.unit, series.names)
        absolute = threshold.absolute_in(series.unit) if threshold else None
        sign = 1 if series.better == "lower" else -1
        return cls(sign, threshold, absolute or 0.0, series.resolution)

    def loss(self, pair: Pair) -> float:
        return self.sign * math.log(pair.head / pair.base)

    def evidence(self, pairs: Sequence[Pair], trim: int = 0) -> Evidence:
        bases = [self.sign * math.log(pair.base) for pair in pairs]
        return Evidence(bases, [self.sign * math.log(pair.head) for pair in pairs], trim)

    def loss_limit(self, base: float, *, rounding: bool = True) -> float:
        return self._limit(base, self.sign, self.resolution if rounding else 0.0)

    def gain_limit(self, base: float) -> float:
        return self._limit(base, -self.sign, self.resolution)

    def verdict(self, pair: Pair) -> Verdict:
        """What the pair would mean if there were no noise."""
        loss = self.loss(pair)
        if loss > self.loss_limit(pair.base):
            return "regressed"
        return "improved" if -loss > self.gain_limit(pair.base) else "unchanged"

    def _limit(self, base: float, towards: int, step: float) -> float:
        """The limit on a rise (`towards` 1) or a fall (-1). Rounding alone can make one step."""
        percent = self.threshold and self.threshold.percent
        share = max((percent or 0.0) / 100, self.absolute / base, step / base)
        limit = abs(math.log1p(towards * share)) if towards * share > -1 else math.inf
        return max(limit, 0.0 if self.threshold else MIN_EFFECT) + _EXACTLY_AT_LIMIT
