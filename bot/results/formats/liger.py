"""Liger-Kernel's long CSV: a row for each kernel, provider, mode, metric and size."""

import json
from typing import Any

from bot.results.formats.table import Row, Table
from bot.results.records import Reading, Record, name_from

_KEYS = ("kernel_name", "kernel_provider", "kernel_operation_mode")


def recognises(table: Table) -> bool:
    return {"kernel_name", "metric_name", "metric_unit", "y_value_50"} <= set(table.header)


def read(table: Table) -> list[Record]:
    return [_record(row) for row in table.rows]


def _record(row: Row) -> Record:
    metric, unit = row.cell("metric_name"), row.cell("metric_unit")
    size = name_from({(x := row.cell("x_name") or "x"): row.cell("x_value")}, [x])
    config = _config(row.cell("extra_benchmark_config_str"))
    reading = Reading(
        metric, row.cell("y_value_50"), unit, better="lower" if "memory" in metric else None
    )
    return Record(
        f"{name_from(row.cells, _KEYS)} {size}",
        [reading],
        config | row.cells,
        line=row.line,
        settings={"gpu": row.cell("gpu_name"), **config},
    )


def _config(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError, RecursionError):
        return {"config": text}
