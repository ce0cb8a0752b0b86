"""Student's t distribution, for whole degrees of freedom."""

import math
from functools import lru_cache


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
