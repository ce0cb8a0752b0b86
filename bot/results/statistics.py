"""The statistics behind the judge: what the rounds so far say about one case.

Everything works on losses: the logarithm of head over base in one round, with the sign chosen
so that positive is worse. Pairing cancels drift, and logarithms treat times and rates alike.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

FALSE_ALARM_RATE = 0.01
"""For the whole comparison: all cases and all rounds together."""
MIN_ROUNDS = 3
NOISE_FLOOR = 0.005
"""Timers tick in steps, so a few rounds can agree exactly by chance."""
AGREEMENT = 0.75
"""The share of rounds that must point the same way, so that lucky runs cannot carry a verdict."""
TIE = 0.1
"""A round that shows less than this share of the change points neither way."""
NOTABLE_LOSS = 0.1
"""A loss this large in most rounds is no pass, unless the suite's noise is as large."""
LARGE_CHANGE = math.log(1.25)
"""A change this large in every round is believed even if the rounds were cut short."""
OUTLIER_GAP = 3
"""A round is an outlier if it lies this many times further from the others than they lie apart."""
PAIRED_SHARE, POOLED_SHARE, RANK_SHARE = 0.3, 0.5, 0.2
"""How a case's risk is split among three tests, any of which can prove a change."""
QUIET_WEIGHT = 0.1
"""A case whose noise lies within its limit can hardly raise an alarm, and needs little budget."""
SLOWDOWNS = ((1.5, 0.5), (2.5, 1.0), (5, 0.5), (10, 0.5), (20, 0.6), (40, 0.6))
"""The losses that are looked for, as multiples of the limit, each with its weight."""
SEEN_WEIGHT = 0.1
"""The weight of a loss of just the size that was seen."""
PROVABLE_ERRORS = 3.3
"""A loss of this many standard errors is proved about every other time."""
DRIFT_RATIO = 3
"""Where the rounds differ this much more than the sides of one round, the rest is drift."""
HISTORY_FREEDOM = 10
"""What earlier runs showed of the noise weighs as much as six rounds."""
HISTORY_RATIOS = (0.7, 2.5)
"""Earlier noise over today's. Outside of these it describes some other machine or code."""


def low_outliers(losses: Sequence[float]) -> int:
    """How many of the ascending losses, fewer than half, lie far below all the others."""
    for count in range((len(losses) - 1) // 2, 0, -1):
        gap, spread = losses[count] - losses[count - 1], losses[-1] - losses[count]
        if gap > max(OUTLIER_GAP * spread, NOTABLE_LOSS):
            return count
    return 0


@dataclass(frozen=True)
class SamplingPlan:
    """How the false-alarm rate is shared among the cases and the looks at each."""

    shares: float
    """A case gets one of this many parts of the false-alarm rate."""
    max_rounds: int
    first_verdict: int

    @classmethod
    def of(cls, cases: int, max_rounds: int, shares: float | None = None) -> Self:
        # A case that flips between two speeds can look perfectly steady: slow at head and fast
        # at base, n rounds in a row, with a chance of up to 4^-n. No t-test sees that coming.
        cases = max(cases, 1)
        first_verdict = math.ceil(math.log(cases / FALSE_ALARM_RATE, 4))
        return cls(cases if shares is None else max(shares, 1), max_rounds, first_verdict)

    def risk(self, *, last: bool) -> float:
        """Half of a case's share is kept for the last look; the earlier looks split the rest."""
        earlier_looks = max(self.max_rounds - self.first_verdict, 1)
        return FALSE_ALARM_RATE / self.shares / 2 / (1 if last else earlier_looks)

    def trim(self, rounds: int) -> int:
        """How many rounds to set aside at each extreme, out of those beyond the necessary."""
        return max(rounds - self.first_verdict, 0) // 4


@dataclass(frozen=True)
class LossEstimate:
    """A trimmed mean of losses, with the standard error of Tukey and McLaughlin."""

    losses: Sequence[float]
    loss: float
    error: float
    freedom: int

    @classmethod
    def of(cls, losses: Sequence[float], trim: int) -> Self:
        """From two or more losses in ascending order."""
        count = len(losses)
        mean, error = _trimmed(losses, trim)
        return cls(losses, mean, max(error, NOISE_FLOOR / math.sqrt(count)), count - 2 * trim - 1)

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return critical_value(0.025, self.freedom) * self.error

    @property
    def is_large(self) -> bool:
        return self.losses[0] > LARGE_CHANGE or self.losses[-1] < -LARGE_CHANGE

    @property
    def agreement(self) -> float:
        """The share of the rounds that show the change."""
        return sum(each * self.loss > TIE * self.loss**2 for each in self.losses) / len(self.losses)

    @property
    def rounds_agree(self) -> bool:
        return self.agreement >= AGREEMENT

    def proves_change(self, risk: float) -> bool:
        return self.rounds_agree and upper_tail(abs(self.loss) / self.error, self.freedom) < risk


@dataclass(frozen=True)
class Trend:
    """A loss with the best guess at its noise. It says where rounds pay, and proves nothing."""

    loss: float
    noise: float
    """The standard deviation of one round's loss."""
    rounds: int
    freedom: int

    def promise(self, limit: float, horizon: int) -> float:
        """How much likelier than no change is a loss over the limit that the rounds could prove.

        It is small both for a case that shows no loss and for one too noisy to ever tell.
        """
        if math.isinf(limit):
            return 0.0
        scatter = self.freedom * self.noise**2 / self.rounds
        last_error = self.noise / math.sqrt(horizon)
        sizes = [(times * max(limit, NOISE_FLOOR), weight) for times, weight in SLOWDOWNS]
        total = 0.0
        for size, weight in [*sizes, (max(self.loss, limit), SEEN_WEIGHT)]:
            fit = (scatter + self.loss**2) / (scatter + (self.loss - size) ** 2)
            provable = math.erfc((PROVABLE_ERRORS - size / last_error) / math.sqrt(2)) / 2
            total += weight * provable * math.exp(min(math.log(fit) * (self.freedom + 1) / 2, 99))
        return total

    def knowing(self, noise: float) -> "Trend":
        """With the noise of earlier runs, if that fits what is seen now."""
        if not HISTORY_RATIOS[0] < noise / self.noise < HISTORY_RATIOS[1]:
            return self
        freedom = self.freedom + HISTORY_FREEDOM
        squares = self.freedom * self.noise**2 + HISTORY_FREEDOM * noise**2
        return Trend(self.loss, math.sqrt(squares / freedom), self.rounds, freedom)

    def mirrored(self) -> "Trend":
        return Trend(-self.loss, self.noise, self.rounds, self.freedom)


class Evidence:
    """Two or more rounds of one case: each side's logarithms, signed so that more is worse."""

    def __init__(self, bases: Sequence[float], heads: Sequence[float], trim: int = 0) -> None:
        self._bases, self._heads, self._trim = bases, heads, trim
        losses = sorted(head - base for base, head in zip(bases, heads, strict=True))
        self.paired = LossEstimate.of(losses, trim)

    @cached_property
    def trend(self) -> Trend:
        return self.trend_with(DRIFT_RATIO)

    def trend_with(self, drift_ratio: float) -> Trend:
        """But for drift, the rounds' sums scatter like their differences: twice the sample."""
        paired, count = self.paired, len(self._bases)
        sums = sorted(map(sum, zip(self._bases, self._heads, strict=True)))
        other = min(LossEstimate.of(sums, self._trim).error, drift_ratio * paired.error)
        noise = math.hypot(paired.error, other) * math.sqrt(count / 2)
        return Trend(paired.loss, noise, count, 2 * paired.freedom)

    def proves_change(self, risk: float, *, last: bool = True) -> bool:
        """Pairing sees through drift, pooling knows the noise sooner, and ranks suit any shape."""
        # A streak of two speeds with one exception fools Welch's test, and waiting misses nothing.
        may_pool = last or self.paired.agreement == 1
        return self.paired.rounds_agree and (
            self.paired.proves_change(risk * PAIRED_SHARE)
            or (may_pool and self.pooled_chance() < risk * POOLED_SHARE)
            or self.rank_chance() < risk * RANK_SHARE
        )

    def pooled_chance(self) -> float:
        """Welch's test of the two sides' own values, in the direction of the paired loss.

        It trims nothing: without its rarer speed, a side that has two would look steady.
        """
        floor = NOISE_FLOOR / math.sqrt(2 * len(self._bases))
        base, base_error = _trimmed(self._bases, trim=0)
        head, head_error = _trimmed(self._heads, trim=0)
        first, second = max(base_error, floor) ** 2, max(head_error, floor) ** 2
        freedom = round((len(self._bases) - 1) * (first + second) ** 2 / (first**2 + second**2))
        change = head - base if self.paired.loss > 0 else base - head
        return upper_tail(change / math.sqrt(first + second), freedom)

    def rank_chance(self) -> float:
        """Mann and Whitney's exact test. A tie counts against the change."""
        lower, higher = sorted(self._bases), sorted(self._heads)
        if self.paired.loss < 0:
            lower, higher = higher, lower
        count = len(lower)
        upsets = sum(count - bisect_left(lower, each) for each in higher)
        return sum(_orders_by_upsets(count)[: upsets + 1]) / math.comb(2 * count, count)


def looks_clearly_worse(losses: Sequence[float], limit: float) -> bool:
    """Whether losses, in ascending order, are too large to pass even though they prove nothing."""
    count = len(losses)
    # From three rounds on, one outlier cannot hide a large loss.
    if losses[(count + 1) // 4] > max(limit, LARGE_CHANGE):
        return True
    return count >= MIN_ROUNDS and losses[(count - 1) // 4] > max(limit, NOTABLE_LOSS)


def _trimmed(values: Sequence[float], trim: int) -> tuple[float, float]:
    """The trimmed mean and its standard error. Values to be trimmed must be in order."""
    kept = values[trim : len(values) - trim]
    winsorized = [kept[0]] * trim + list(kept) + [kept[-1]] * trim
    centre = [math.fsum(winsorized) / len(values)] * len(values)
    error = math.dist(winsorized, centre) / math.sqrt(len(kept) * (len(kept) - 1))
    return math.fsum(kept) / len(kept), error


@lru_cache(maxsize=64)
def _orders_by_upsets(count: int) -> list[int]:
    """In how many orders of two samples each number of pairs is the wrong way round.

    Those are the coefficients of a Gaussian binomial.
    """
    orders = [1] + [0] * count**2
    for step in range(1, count + 1):
        for upsets in range(count**2, count + step - 1, -1):
            orders[upsets] -= orders[upsets - count - step]
        for upsets in range(step, count**2 + 1):
            orders[upsets] += orders[upsets - step]
    return orders


def upper_tail(t: float, freedom: int) -> float:
    """The probability that chance exceeds this t."""
    return _upper_tail(math.atan(t / math.sqrt(freedom)), freedom)


@lru_cache(maxsize=4096)
def critical_value(tail: float, freedom: int) -> float:
    """The t that chance exceeds with probability `tail`."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        if _upper_tail(angle, freedom) > tail:
            low = angle
        else:
            high = angle
    return math.sqrt(freedom) * math.tan(low)


def _upper_tail(angle: float, freedom: int) -> float:
    """P(T > t) for angle = atan(t / sqrt(freedom)), by the finite series in powers of cosine."""
    odd = freedom % 2
    cosine = math.cos(angle)
    term, series = cosine**odd, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    within = math.sin(angle) * series
    if odd:
        within = (angle + within) * 2 / math.pi
    return (1 - within) / 2
