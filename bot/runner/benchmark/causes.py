"""The cause of a regression: what differs between the two sides' profiles of one case."""

import re
from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

MOST_KERNELS = 4
NOTABLE_SHARE = 0.02
"""Of the case's time. A smaller change in one kernel's time may be the profiler's noise."""
_LONGEST_NAME = 70
_SHAPES = {
    "registers": "{} registers",
    "local_bytes": "{} bytes spilled",
    "shared_bytes": "{} bytes of shared memory",
    "grid": "grid {}",
    "block": "block {}",
}


class Kernel(BaseModel):
    """One kernel's part in one call. None is for what the profiler did not report."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    launches: float
    microseconds: float
    registers: int | None = None
    local_bytes: int | None = None
    shared_bytes: int | None = None
    grid: list[int] | None = None
    block: list[int] | None = None


def differences(base: list[Kernel], head: list[Kernel]) -> list[str]:
    """Sentences, the greatest change of time first. None at all if a profile is empty."""
    if not (base and head):
        return []
    old, new = ({kernel.name: kernel for kernel in side} for side in (base, head))
    notable = NOTABLE_SHARE * sum(kernel.microseconds for kernel in base)

    def change(name: str) -> float:
        before, after = (side[name].microseconds if name in side else 0 for side in (old, new))
        return abs(after - before)

    names = sorted({**old, **new}, key=change, reverse=True)
    found = [text for name in names if (text := _sentence(old.get(name), new.get(name), notable))]
    if more := found[MOST_KERNELS:]:
        return [*found[:MOST_KERNELS], f"{len(more)} more of the kernels differ."]
    return found or ["The profiles show the same kernels, with the same shapes and times."]


def _sentence(old: Kernel | None, new: Kernel | None, notable: float) -> str | None:
    if old and new:
        changes = ", ".join(_changes(old, new, notable))
        return f"{_short(new.name)}: {changes}." if changes else None
    kernel = old or new
    assert kernel
    launches = f"{kernel.launches:g} launch{'' if kernel.launches == 1 else 'es'}"
    state = "gone" if old else "new"
    return f"{_short(kernel.name)} is {state}: {launches}, {_time(kernel)} µs."


def _changes(old: Kernel, new: Kernel, notable: float) -> Iterator[str]:
    if old.launches != new.launches:
        yield f"{old.launches:g} → {new.launches:g} launches"
    for field, form in _SHAPES.items():
        before, after = getattr(old, field), getattr(new, field)
        if None not in (before, after) and before != after:
            yield form.format(f"{_shown(before)} → {_shown(after)}")
    if abs(new.microseconds - old.microseconds) > notable:
        yield f"{_time(old)} → {_time(new)} µs"


def _time(kernel: Kernel) -> str:
    return f"{kernel.microseconds:,.1f}"


def _shown(value: int | list[int]) -> str:
    return f"{value:,}" if isinstance(value, int) else "x".join(map(str, value))


def _short(name: str) -> str:
    """A C++ kernel's name runs to hundreds of characters."""
    name = re.sub(r"^void |at::native::|\(anonymous namespace\)::", "", name)
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
