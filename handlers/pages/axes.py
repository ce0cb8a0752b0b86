"""Round numbers for the axes of charts."""

import math


def round_ticks(low: float, high: float, most_steps: int) -> list[float]:
    """Evenly spaced round numbers that reach from `low` or below to `high` or above."""
    power = 10.0 ** math.floor(math.log10((high - low) / most_steps))
    for step in (power * each for each in (1, 2, 5, 10, 20, 50)):
        # Without the rounding, 0.3 / 0.1 would fall short of 3.
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        if last - first <= most_steps:
            break
    return [place * step for place in range(first, last + 1)]


def tick_labels(ticks: list[float]) -> list[str]:
    """All with the same decimals, and short enough for a chart's margin."""
    sizes = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3}
    suffix = next((s for s, size in sizes.items() if ticks[-1] >= max(size, 1e5)), "")
    size = sizes.get(suffix, 1)
    decimals = max(0, -math.floor(round(math.log10((ticks[1] - ticks[0]) / size), 6)))
    if decimals > 5 or ticks[-1] >= 1e16:
        return [f"{tick:.3g}" for tick in ticks]
    return [f"{tick / size:,.{decimals}f}{suffix}" for tick in ticks]
