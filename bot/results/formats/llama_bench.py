"""llama.cpp's llama-bench, as Markdown, CSV, JSON or JSON lines."""

import re
from collections.abc import Mapping
from typing import Any

from bot.results.formats.table import Table
from bot.results.records import FormatError, Reading, Record, label, name_from, scalars

_MARKS = {"model_type", "n_prompt", "n_gen", "avg_ts"}
_MARKDOWN_MARKS = {"model", "test", "t/s"}
_NO_SETTING = re.compile(r"(build|avg|stddev|samples)_\w+|test_time|t/s|model_size|size")
_LEAST_TELLING = ("model_filename", "cpu_info", "gpu_info")
_FAILURE = re.compile(r"^(main|llama_bench): error: .*", re.M)


def recognises_json(document: Any) -> bool:
    return any(isinstance(test, dict) and test.keys() >= _MARKS for test in _tests(document))


def read_json(document: Any) -> list[Record]:
    return [_record(scalars(test) | {"avg_ts": test["avg_ts"]}) for test in _tests(document)]


def _tests(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]


def recognises_table(table: Table) -> bool:
    return set(table.header) >= _MARKS or set(table.header) >= _MARKDOWN_MARKS


def read_table(table: Table, text: str) -> list[Record]:
    # It stops at the first test that fails, and writes no row for that.
    if failure := _FAILURE.search(text):
        raise FormatError(f"llama-bench failed: {failure[0].strip()}")
    if set(table.header) >= _MARKS:
        return [_record(row.cells, row.line) for row in table.rows]
    return [
        Record(
            name_from(row.cells, ("model", "test")),
            [Reading("t/s", row.cells["t/s"], "tok/s")],
            row.cells,
            line=row.line,
            settings=_settings(row.cells),
        )
        for row in table.rows
    ]


def _record(test: Mapping[str, Any], line: int | None = None) -> Record:
    depth = ["n_depth"] if label(test.get("n_depth", 0)) != "0" else []
    return Record(
        name_from(test, ["model_type", "n_prompt", "n_gen", *depth]),
        [
            Reading("avg_ts", test["avg_ts"], "tok/s"),
            Reading("avg_ns", test.get("avg_ns"), "ns", main=False),
        ],
        test,
        line=line,
        settings=_settings(test),
    )


def _settings(test: Mapping[str, Any]) -> dict[str, Any]:
    names = [name for name in test if name and not _NO_SETTING.fullmatch(name)]
    return {name: test[name] for name in sorted(names, key=_LEAST_TELLING.__contains__)}
