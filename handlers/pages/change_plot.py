"""Lays out each case's change and interval around a zero line. Places are percent of the width."""

from dataclasses import dataclass

from bot.results import CaseResult, Direction
from handlers.pages.axes import round_ticks

ROWS = 40
# Half the axis. The least keeps noise from looking large, and the most keeps small changes visible.
LEAST_REACH, USUAL_REACH, MOST_REACH = 0.02, 0.3, 1.0


@dataclass(frozen=True)
class Row:
    case: CaseResult
    x: float
    low: float
    high: float
    is_clipped: bool
    """The change itself lies beyond the axis."""
    arrows: list[int]
    """The ends of the axis, 0 or 100, that the change or its interval goes beyond."""


@dataclass(frozen=True)
class ChangePlot:
    panels: dict[Direction | None, list[Row]]
    """Apart, since the worse side of a time is the better side of a rate."""
    ticks: list[tuple[float, str]]
    left_out: list[float]
    """The changes of the cases for which there was no room."""


def change_plot(ranked: list[CaseResult]) -> ChangePlot | None:
    compared = [case for case in ranked if case.change is not None]
    if not compared:
        return None
    # Hundreds of regressions must not hide that something improved.
    improved = [case for case in compared if case.verdict == "improved"][: ROWS // 4]
    compared = improved + [case for case in compared if case not in improved]
    shown = compared[:ROWS]
    half = round_ticks(0, _reach(shown), 3)
    panels: dict[Direction | None, list[Row]] = {"lower": [], "higher": [], None: []}
    for case in sorted(shown, key=_worsening, reverse=True):
        panels[case.better].append(_row(case, half[-1]))
    ticks = [*(-tick for tick in half[:0:-1]), *half]
    return ChangePlot(
        {better: rows for better, rows in panels.items() if rows},
        [(_x(tick, half[-1]), f"{tick:+.0%}" if tick else "0") for tick in ticks],
        [case.change or 0 for case in compared[ROWS:]],
    )


def _worsening(case: CaseResult) -> float:
    return (case.change or 0) * (-1 if case.better == "higher" else 1)


def _reach(cases: list[CaseResult]) -> float:
    """Far enough for all but the outliers, and for intervals that are not far wider than that."""
    sizes = sorted(abs(case.change or 0) for case in cases)
    limit = min(max(USUAL_REACH, 2 * sizes[len(sizes) * 3 // 4]), MOST_REACH)
    largest = max((size for size in sizes if size <= limit), default=limit)
    limit = min(max(2 * largest, 0.1), limit)
    ends = [abs(end or 0) for case in cases for end in (case.low, case.high)]
    return max(LEAST_REACH, largest, *(end for end in ends if end <= limit))


def _row(case: CaseResult, reach: float) -> Row:
    change = case.change or 0
    low, high = (change if end is None else end for end in (case.low, case.high))
    arrows = [end for end, beyond in ((0, low < -reach), (100, high > reach)) if beyond]
    places = _x(change, reach), _x(low, reach), _x(high, reach)
    return Row(case, *places, is_clipped=abs(change) > reach, arrows=arrows)


def _x(change: float, reach: float) -> float:
    return round(50 + 50 * max(-1, min(change / reach, 1)), 2)
