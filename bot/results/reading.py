"""From the bytes of a results file to measurements."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Any

from bot.results import formats, units
from bot.results.model import Direction, Measurement, ResultsError
from bot.results.options import DEFAULT_OPTIONS, ReadOptions, matches
from bot.results.records import Reading, Record, Unreadable, label, name_from
from bot.results.series import one_per_metric

MAX_RESULTS_BYTES = 16 * 1024 * 1024
_PLAUSIBLE = (1e-30, 1e30)
"""Outside it lie sentinels such as the largest float, on which ratios overflow."""


def read_measurements(
    data: bytes,
    name: str,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    qualify: bool = True,
) -> list[Measurement]:
    """One measurement for each case and metric of a file in any known format.

    Some formats name their benchmark only in the file's name. With `qualify`, `name` less its
    suffix starts the names of their cases, so that several files can be read side by side.
    """
    prefix = name.removesuffix(PurePosixPath(name).suffix) if qualify else ""
    try:
        records = _select(formats.read(_decode(data), options), options)
        measurements = [
            _measure(record, reading, _case_name(record, options, prefix), options)
            for record in records
            for reading in record.readings
            if _is_wanted(reading, options)
        ]
        if not measurements:
            raise Unreadable("it holds no results")
    except Unreadable as cause:
        raise ResultsError(f"{name}: {cause}") from None
    return one_per_metric(measurements)


def _decode(data: bytes) -> str:
    if len(data) > MAX_RESULTS_BYTES:
        raise Unreadable(f"it is over the limit of {MAX_RESULTS_BYTES // 2**20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unreadable(f"it is not UTF-8 text (byte {error.start})") from None
    if "\0" in text:
        raise Unreadable("it is not UTF-8 text (it holds NUL bytes)")
    if not text.strip():
        raise Unreadable("it is empty")
    return text


def _select(records: Sequence[Record], options: ReadOptions) -> Sequence[Record]:
    """Apply the row filter. An option that matches nothing is a typo, and must not pass."""
    if not records:
        raise Unreadable("it holds no results")
    fields = dict.fromkeys(name for record in records for name in record.fields)
    for name in (*options.keys, *options.where):
        if name not in fields:
            raise Unreadable(f"it has no column {name!r}; there are {_listing(fields)}")
    metrics = dict.fromkeys(each.metric for record in records for each in record.readings)
    if options.metrics and not any(matches(m, glob) for m in metrics for glob in options.metrics):
        raise Unreadable(f"no metric matches `metrics`; there are {_listing(metrics)}")
    kept = [record for record in records if _passes(record, options)]
    if not kept:
        raise Unreadable("no row matches `where`")
    return kept


def _listing(names: Iterable[str]) -> str:
    return ", ".join(names)[:500]


def _passes(record: Record, options: ReadOptions) -> bool:
    return all(
        any(matches(label(record.fields.get(name, "")), label(glob)) for glob in globs)
        for name, globs in options.where.items()
    )


def _is_wanted(reading: Reading, options: ReadOptions) -> bool:
    if not options.metrics:
        return reading.main
    return any(matches(reading.metric, glob) for glob in options.metrics)


def _case_name(record: Record, options: ReadOptions, prefix: str) -> str:
    name = name_from(record.fields, options.keys) if options.keys else record.case
    if record.needs_file_name and prefix:
        name = f"{prefix} {name}"
    return _printable(name.strip() or "all")


def _printable(text: str) -> str:
    """JSON can spell half a surrogate pair, which could be neither stored nor printed."""
    return text.encode(errors="replace").decode()


def _measure(record: Record, reading: Reading, case: str, options: ReadOptions) -> Measurement:
    unit = reading.unit or options.unit or ""
    value, problem = _number(reading, record)
    if record.skip is not None:
        problem = f"skipped: {record.skip}" if record.skip else "skipped"
    problem = record.error or problem
    return Measurement(
        case=case,
        metric=_printable(reading.metric),
        value=None if problem else value,
        unit=_printable(unit),
        better=_direction(case, reading.metric, unit, options),
        problem=problem and _printable(problem[:300]),
        skipped=record.skip is not None and not record.error,
        resolution=_resolution(reading.raw),
        discarded=value if record.error else None,
    )


def _number(reading: Reading, record: Record) -> tuple[float | None, str | None]:
    """The value, or else the problem with it."""
    if reading.raw is None or reading.raw == "":
        return None, "no value"
    text = str(reading.raw)
    try:
        value = float(text)
    except ValueError:
        if not re.search(r"\d", text) or record.error:
            return None, f"the value is {text!r}"
        # `1,234` may be a thousand or about one: a guess could hide a regression.
        place = f"line {record.line}" if record.line else record.case
        raise Unreadable(
            f"{place}: {text[:40]!r} in {reading.metric!r} is not a plain number; "
            "write it like 1234.5, with no unit, decimal comma or thousands separator"
        ) from None
    if math.isnan(value):
        return None, "the value is NaN"
    if value <= 0:
        return None, f"the value is {'negative' if value else 'zero'}"
    if not _PLAUSIBLE[0] < value < _PLAUSIBLE[1]:
        return None, f"the value is {value:g}"
    return value, None


def _resolution(raw: Any) -> float:
    """The last place of a number printed with fixed decimals."""
    fixed = isinstance(raw, str) and re.fullmatch(r"\d*\.(\d+)", raw)
    return 10.0 ** -len(fixed[1]) if fixed else 0.0


def _direction(case: str, metric: str, unit: str, options: ReadOptions) -> Direction | None:
    if not isinstance(options.better, dict):
        return units.direction(unit) or options.better
    for glob, direction in options.better.items():
        if matches(metric, glob) or matches(case, glob):
            return direction
    return units.direction(unit)
