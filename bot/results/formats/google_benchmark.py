"""Google Benchmark, as JSON or CSV."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from bot.results import units
from bot.results.formats.documents import lists_entries_with, scalars
from bot.results.formats.table import Table
from bot.results.records import Reading, Record, is_number

Row = Mapping[str, Any]

_AGGREGATES = ("mean", "median", "stddev", "cv", "BigO", "RMS")
_BOOKKEEPING = {
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
    "name",
    "run_name",
    "label",
}
_STANDARD_CSV_COLUMNS = 10
"""Rows of errors and skips stop before the counters."""


def recognises_json(document: Any) -> bool:
    return lists_entries_with(document, "benchmarks", "name", "real_time")


def read_json(document: Any) -> list[Record]:
    return _read(scalars(entry) for entry in document["benchmarks"])


def recognises_csv(table: Table) -> bool:
    return {"name", "iterations", "real_time", "cpu_time", "time_unit"} <= set(table.header)


def read_csv(table: Table) -> list[Record]:
    table.require_whole_rows(min(_STANDARD_CSV_COLUMNS, len(table.header)))
    return _read(_like_json(row.cells) for row in table.rows)


def _like_json(cells: Mapping[str, str]) -> Row:
    row: dict[str, Any] = {"name": "", **{key: cell for key, cell in cells.items() if cell}}
    flag = row.pop("error_occurred", "").lower()
    row["error_occurred"] = flag == "true"
    if flag == "false" and "real_time" not in row:
        row.update(skipped=True, skip_message=row.get("error_message", ""))
    return row


def _read(rows: Iterable[Row]) -> list[Record]:
    runs: dict[str, dict[str | None, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row, case, aggregate in _classify(list(rows)):
        runs[case][aggregate].append(row)
    return [
        _record(case, row)
        for case, kinds in runs.items()
        for row in kinds[None] or kinds["median"] or kinds["mean"]
    ]


def _classify(rows: list[Row]) -> Iterable[tuple[Row, str, str | None]]:
    """Each row with its case and, unless it is a repetition, its kind of aggregate."""
    names = {row["name"] for row in rows}
    for row in rows:
        name = str(row["name"])
        stem, _, suffix = name.rpartition("_")
        if "run_type" in row:
            is_aggregate = row["run_type"] == "aggregate"
        else:
            # Only the name tells, and `BM_reduce_mean` may be a benchmark in its own right.
            siblings = {f"{stem}_mean", f"{stem}_stddev"} <= names or f"{stem}_BigO" in names
            is_aggregate = siblings and suffix in _AGGREGATES
        if is_aggregate:
            yield row, str(row.get("run_name", stem)), row.get("aggregate_name", suffix)
        else:
            yield row, name, None


def _record(case: str, row: Row) -> Record:
    time_unit = str(row.get("time_unit", "ns"))
    readings = [
        Reading("real_time", row.get("real_time"), time_unit),
        Reading("cpu_time", row.get("cpu_time"), time_unit, main=False),
    ]
    readings += [
        Reading(key, value, units.in_name(key), main=False)
        for key, value in row.items()
        if key not in {"real_time", "cpu_time", *_BOOKKEEPING} and is_number(str(value))
    ]
    return Record(
        case,
        readings,
        {**row, "name": case},
        error=str(row.get("error_message") or "failed") if row.get("error_occurred") else None,
        skip=str(row.get("skip_message", "")) if row.get("skipped") else None,
    )
