"""FlyDSL's allreduce CSV: a row for each rank, and an aggregate row for each case."""

from bot.results import units
from bot.results.formats.table import Row, Table
from bot.results.options import ReadOptions
from bot.results.records import Reading, Record, name_from

_KEYS = ("shape", "dtype", "world_size", "mode")


def recognises(table: Table) -> bool:
    return {"rank", "shape", "dtype", "avg_time_us", "acc_res"} <= set(table.header)


def read(table: Table, options: ReadOptions) -> list[Record]:
    # A rank that fails adds 0.0 to the aggregate's mean, which then looks like a gain.
    errors = {
        name_from(row.cells, _KEYS): row.cells["error"]
        for row in table.rows
        if row.cells.get("error")
    }
    by_rank = "rank" in options.keys or "rank" in options.where
    return [
        _record(row, errors.get(name_from(row.cells, _KEYS)))
        for row in table.rows
        if by_rank or row.cells["rank"] == "aggregate"
    ]


def _record(row: Row, error: str | None) -> Record:
    cells = row.cells
    readings = [
        Reading(column, cell, unit, main=column == "avg_time_us")
        for column, cell in cells.items()
        if (unit := units.in_name(column))
    ]
    if cells["acc_res"].lower().startswith("fail"):
        error = error or "the accuracy check failed"
    case = name_from(cells, _KEYS)
    return Record(case, readings, cells, error=error, needs_file_name=True, line=row.line)
