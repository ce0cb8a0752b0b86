"""Lays out a benchmark's history for an SVG chart. Places are percent of its width and height."""

from dataclasses import dataclass

from bot.operations.history import ChartSeries, Point
from bot.policy.change_points import steps_in
from bot.results import Direction, units
from handlers.pages.axes import round_ticks, tick_labels

# The axis spans at least this much of the values, so that noise does not look like a cliff.
LEAST_SPAN = 0.1


@dataclass(frozen=True)
class Step:
    x: float
    since: Point
    previous: Point
    before: float
    after: float
    verdict: str

    @property
    def change(self) -> float | None:
        return self.after / self.before - 1 if self.before else None


@dataclass(frozen=True)
class Plot:
    marks: list[tuple[float, float, Point]]
    """x, y and what stands there."""
    ticks: list[tuple[float, str]]
    """y and the value there, in `unit`."""
    unit: str
    commits: list[tuple[float, Point]]
    """The points that the x axis names."""
    steps: list[Step]


def plot(series: ChartSeries, full_size: bool) -> Plot:
    points, values = series.points, [point.value for point in series.points]
    largest, unit = units.readable(max(values), series.unit)
    scale = largest / max(values) if largest else 1
    middle = (min(values) + max(values)) / 2 * scale
    # A little more than the values need, so that none sits on the frame.
    reach = max((largest - middle) * 1.02, middle * LEAST_SPAN / 2) or 1
    ticks = round_ticks(max(0, middle - reach), middle + reach, 7 if full_size else 4)
    last = len(points) - 1

    def x(place: float) -> float:
        return round(100 * place / last, 2) if last else 50

    def y(value: float) -> float:
        return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

    gaps = min(last, 6 if full_size else 1) or 1
    named = sorted({round(last * each / gaps) for each in range(gaps + 1)})
    return Plot(
        [(x(place), y(point.value * scale), point) for place, point in enumerate(points)],
        list(zip(map(y, ticks), tick_labels(ticks), strict=True)),
        unit,
        [(x(place), points[place]) for place in named],
        [
            Step(
                x(place - 0.5),
                points[place],
                points[place - 1],
                old,
                new,
                _verdict(new > old, series.better),
            )
            for place, old, new in steps_in(values)
        ],
    )


def _verdict(rose: bool, better: Direction | None) -> str:
    if better is None:
        return "changed"
    return "improved" if rose == (better == "higher") else "regressed"
