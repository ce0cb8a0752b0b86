"""Reads a results file into measurements, and applies the project's options."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from bot.results import formats, records, units
from bot.results.model import Direction, Measurement, ResultsError
from bot.results.options import DEFAULT_OPTIONS, ReadOptions, matches
from bot.results.records import FormatError, Mask, Reading, Record
from bot.results.series import one_per_metric

MAX_RESULTS_BYTES = 16 * 1024 * 1024
_PLAUSIBLE = (1e-30, 1e30)
"""Outside it lie sentinels such as the largest float, on which ratios overflow."""
_WITH_SPREAD = re.compile(r"(\S+) ?(?:±|\+/-) ?[\d.]+%?")


def read_measurements(
    data: bytes,
    name: str,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    qualify: bool = True,
    mask: Mask = str,
) -> list[Measurement]:
    """One measurement for each case and metric of a file in any known format.

    Some formats name their benchmark only in the file's name. With `qualify`, `name` less its
    suffix starts the names of their cases, so that several files can be read side by side.
    `mask` is applied to whatever a message quotes, before that is shortened.
    """
    prefix = name.removesuffix(PurePosixPath(name).suffix) if qualify else ""
    try:
        rows, options = formats.read(_decode(data), options)
        cases, metrics, measurements = records.UniqueNames(), records.UniqueNames(), []
        for record in _select(rows, options):
            case = cases.of(_case_name(record, options, prefix), record.identity)
            row_keys = tuple(_digest(cells, prefix) for cells in record.layouts)
            origin = {"file": name if qualify else "", "row_keys": row_keys}
            for reading in record.readings:
                if _is_wanted(reading, options):
                    renamed = replace(reading, metric=metrics.of(reading.metric))
                    measured = _measure(record, renamed, case, options, mask)
                    measurements.append(measured.model_copy(update=origin))
        if not measurements:
            raise FormatError("it holds no results")
    except FormatError as cause:
        message = records.shortened(mask(str(cause)), 600)
        raise ResultsError(f"{name}: {_printable(message)}") from None
    return one_per_metric(measurements)


def _decode(data: bytes) -> str:
    if len(data) > MAX_RESULTS_BYTES:
        raise FormatError(f"it is over the limit of {MAX_RESULTS_BYTES // 2**20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"it is not UTF-8 text (byte {error.start})") from None
    if "\0" in text:
        raise FormatError("it is not UTF-8 text (it holds NUL bytes)")
    if not text.strip():
        raise FormatError("it is empty")
    return re.sub(rf"(\x1b|(?<!\\)\\u001[bB]){records.COLOUR_CODE}", "", text)


def _select(rows: Sequence[Record], options: ReadOptions) -> Sequence[Record]:
    """Apply the row filter. An option that matches nothing is a typo, and must not pass."""
    if not rows:
        raise FormatError("it holds no results")
    fields = dict.fromkeys(name for record in rows for name in record.fields)
    for name in (*options.keys, *options.where):
        if name not in fields:
            raise FormatError(f"it has no column {name!r}; there are {', '.join(fields)}")
    metrics = dict.fromkeys(each.metric for record in rows for each in record.readings)
    if options.metrics and not any(matches(m, glob) for m in metrics for glob in options.metrics):
        raise FormatError(f"no metric matches `metrics`; there are {', '.join(metrics)}")
    kept = [record for record in rows if _passes(record, options)]
    if not kept:
        raise FormatError("no row matches `where`")
    return kept


def _passes(record: Record, options: ReadOptions) -> bool:
    cells = {name: records.label(record.fields.get(name, "")) for name in options.where}
    return all(
        any(matches(cells[name], records.label(glob)) for glob in globs)
        for name, globs in options.where.items()
    )


def _is_wanted(reading: Reading, options: ReadOptions) -> bool:
    if not options.metrics:
        return reading.main
    return any(matches(reading.metric, glob) for glob in options.metrics)


def _case_name(record: Record, options: ReadOptions, prefix: str) -> str:
    name = records.name_from(record.fields, options.keys) if options.keys else record.case
    if record.needs_file_name and prefix:
        name = f"{prefix} {name}"
    return _printable(name.strip() or "all")


def _digest(cells: Mapping[str, str], prefix: str) -> str:
    plain = {units.plain_column(name): cell for name, cell in cells.items()}
    named = plain if len(plain) == len(cells) else cells  # Some tables have both `n` and `N`.
    row = sorted((name, _plain_cell(cell)) for name, cell in named.items() if cell)
    return hashlib.sha256(ascii((prefix, row)).encode()).hexdigest()[:16]


@lru_cache(maxsize=4096)
def _plain_cell(cell: str) -> str:
    """The same for `1e3` and `1000`, for `True` and `true`, and for `(2, 8)` and `(2,8)`."""
    if records.is_number(cell):
        return repr(float(cell))
    text = "".join(records.without_addresses(cell).split())
    return text.lower() if text.lower() in ("true", "false") else text


def _printable(text: str) -> str:
    """JSON can spell half a surrogate pair, which could be neither stored nor printed."""
    return text.encode(errors="replace").decode()


def _measure(
    record: Record, reading: Reading, case: str, options: ReadOptions, mask: Mask
) -> Measurement:
    unit = reading.unit or options.unit or ""
    value, problem = _number(reading, record)
    # Some formats call every metric `value`, and say what it is in the case's name.
    subject = case if reading.metric == "value" else reading.metric
    if value == 0 and not units.can_be_zero(subject, unit):
        value, problem = None, "the value is zero"
    if record.skip is not None:
        problem = f"skipped: {record.skip}" if record.skip else "skipped"
    problem = record.error or problem
    return Measurement(
        case=case,
        metric=_printable(reading.metric),
        value=None if problem else value,
        unit=_printable(unit),
        better=_direction(case, reading, unit, options),
        problem=problem and _printable(records.shortened(mask(problem), 300)),
        skipped=record.skip is not None and not record.error,
        resolution=_resolution(reading.raw),
        discarded=value if record.error else None,
        completed=record.completed,
    )


def _number(reading: Reading, record: Record) -> tuple[float | None, str | None]:
    """The value, or else the problem with it."""
    if reading.raw is None or reading.raw == "":
        return None, "no value"
    text = _without_spread(str(reading.raw))
    try:
        value = float(text)
    except ValueError:
        if not re.search(r"\d", text) or record.error:
            return None, f"the value is '{text}'"
        # `1,234` may be a thousand or about one: a guess could hide a regression.
        place = f"line {record.line}" if record.line else record.case
        raise FormatError(
            f"{place}: '{text}' in '{reading.metric}' is not a plain number; "
            "write it like 1234.5, with no unit, decimal comma or thousands separator"
        ) from None
    if math.isnan(value):
        return None, "the value is NaN"
    if value <= 0:
        return (None, "the value is negative") if value else (0.0, None)
    if not _PLAUSIBLE[0] < value < _PLAUSIBLE[1]:
        return None, f"the value is {value:g}"
    return value, None


def _without_spread(text: str) -> str:
    """`7340.2 ± 23.4` is a value and its deviation."""
    found = _WITH_SPREAD.fullmatch(text)
    return found[1] if found else text


def _resolution(raw: Any) -> float:
    """The last place of a number printed with fixed decimals."""
    fixed = isinstance(raw, str) and re.fullmatch(r"\d*\.(\d+)", _without_spread(raw))
    return 10.0 ** -len(fixed[1]) if fixed else 0.0


def _direction(case: str, reading: Reading, unit: str, options: ReadOptions) -> Direction | None:
    known = units.direction(unit) or reading.better
    if not isinstance(options.better, dict):
        return known or options.better
    for glob, direction in options.better.items():
        if matches(reading.metric, glob) or matches(case, glob):
            return direction
    return known
