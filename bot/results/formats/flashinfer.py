"""The CSV of `flashinfer_benchmark.py`: results first, then the parameters of every routine."""

import re

from bot.results.formats.table import Row, Table
from bot.results.records import Reading, Record, label, name_from

_RATES = {"tflops": "TFLOPS", "tb_per_sec": "TB/s"}
_MOST_TELLING = ("batch_size", "m", "n", "k", "hidden_size")
_NO_PARAMETER = re.compile(r"tflops|_time(_|$)|_sec$|repro_command|resolved_backend|^avg_actual")


def recognises(table: Table) -> bool:
    return {"routine", "median_time", "backend"} <= set(table.header)


def read(table: Table) -> list[Record]:
    parameters = [name for name in table.header if not _NO_PARAMETER.search(name)]
    return [_record(row, [*_MOST_TELLING, *parameters]) for row in table.rows]


def _record(row: Row, parameters: list[str]) -> Record:
    cells = row.cells
    # A routine that counts no operations or bytes writes a rate of 0.
    rates = [
        Reading(name, cells[name], unit)
        for name, unit in _RATES.items()
        if label(cells.get(name, "")) not in ("", "0")
    ]
    return Record(
        name_from(cells, ("routine", "backend")),
        [Reading("median_time", cells["median_time"], "ms"), *rates],
        cells,
        line=row.line,
        settings={name: cells.get(name) for name in parameters},
    )
