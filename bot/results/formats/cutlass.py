"""The CSV of the CUTLASS profiler, from `--output` or at the end of what it prints."""

import re

from bot.results.formats.table import Row, Table
from bot.results.records import Reading, Record, name_from

_CSV_RESULTS = re.compile(r"^CSV Results:", re.M)
_SIZES = set("mnkdhwctrs")
_UNITS = {"Runtime": "ms", "GB/s": "GiB/s", "GFLOPs": "GFLOPS"}
_NO_ARGUMENT = re.compile(r"Problem$|Disposition|Status|Bytes|Flops|Runtime|GB/s|GFLOPs")
_NOT_RUN = ("not_run", "not_supported")


def without_report(text: str) -> str:
    """Blanks the report that precedes the table, so that lines keep their numbers."""
    found = _CSV_RESULTS.search(text)
    return "\n" * text.count("\n", 0, found.end()) + text[found.end() :] if found else text


def recognises(table: Table) -> bool:
    return {"Provider", "Operation", "Disposition", "Status", "Runtime"} <= set(table.header)


def read(table: Table) -> list[Record]:
    arguments = [name for name in table.header if not _NO_ARGUMENT.match(name)]
    return [_record(row, arguments) for row in table.rows]


def _record(row: Row, arguments: list[str]) -> Record:
    cells = row.cells
    provider = [] if cells["Provider"].upper() == "CUTLASS" else ["Provider"]
    disposition, status = cells["Disposition"].lower(), cells["Status"].lower()
    skipped = disposition in _NOT_RUN and not cells["Runtime"].strip("0.")
    error = None
    if disposition not in ("passed", "not_verified", *_NOT_RUN):
        error = f"the disposition is '{disposition}'"
    elif status != "success" and not skipped:
        error = f"the status is '{status}'"
    return Record(
        name_from(cells, [*provider, "Operation", *(n for n in arguments if n in _SIZES)]),
        [Reading(name, cells[name], unit) for name, unit in _UNITS.items() if name in cells],
        cells,
        error=error,
        skip=disposition.replace("_", " ") if skipped else None,
        line=row.line,
        settings={name: cells[name] for name in arguments},
    )
