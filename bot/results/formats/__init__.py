"""Readers of benchmark formats, and recognising a file's format from its content.

A reader only finds records. Options, units and validation are applied afterwards, the same way
for all. The CSV reader comes last and guesses which columns name a case, so it refuses a table
when the guess would merge different cases.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from bot.results import units
from bot.results.formats import (
    any_csv,
    cutlass,
    flashinfer,
    flydsl_allreduce,
    go,
    google_benchmark,
    json_lists,
    liger,
    llama_bench,
    markdown,
    nccl_tests,
    nvbench,
    serving,
)
from bot.results.formats.table import Table, check_size, parse_table
from bot.results.options import ReadOptions, matches
from bot.results.records import FormatError, Record, told_apart

_STARTS_AS_JSON = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{\[\]"]|$))')
_SPACE = re.compile(r"\s*")


def read(text: str, options: ReadOptions) -> tuple[list[Record], ReadOptions]:
    """The file's records, and the options with their columns spelled as in this file."""
    if _STARTS_AS_JSON.match(text):
        records = [record for document in _documents(text) for record in _read_json(document)]
    elif nccl_tests.recognises(text):
        records = nccl_tests.read(text)
    elif text.lstrip().startswith("<"):
        raise FormatError("unknown format: it is XML or HTML, not benchmark results")
    elif go.recognises(text):
        records = go.read(text)
    else:
        check_size(text)
        tables = markdown.parse_tables(text) or [parse_table(cutlass.without_report(text))]
        options = options.spelled_like([name for table in tables for name in table.header])
        # A document may also have tables of versions or settings.
        tables = [table for table in tables if _names_a_metric(table, options)] or tables
        records = [record for table in tables for record in _read_table(table, text, options)]
    return told_apart(records), options


def _names_a_metric(table: Table, options: ReadOptions) -> bool:
    return any(
        units.direction(units.in_name(name))
        or name.lower() in ("unit", "units")
        or any(matches(name, glob) for glob in options.metrics)
        for name in table.header
    )


def _read_table(table: Table, text: str, options: ReadOptions) -> list[Record]:
    if google_benchmark.recognises_csv(table):
        return google_benchmark.read_csv(table)
    table.require_whole_rows()
    if nvbench.recognises_csv(table):
        return nvbench.read_csv(table)
    if flydsl_allreduce.recognises(table):
        return flydsl_allreduce.read(table, options)
    if llama_bench.recognises_table(table):
        return llama_bench.read_table(table, text)
    for tool in (liger, cutlass, flashinfer):
        if tool.recognises(table):
            return list(tool.read(table))
    return any_csv.read(table, options)


def _documents(text: str) -> list[Any]:
    """One JSON document, or several that were appended to one file."""
    decoder, documents, position = json.JSONDecoder(), [], 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}"
            raise FormatError(f"the JSON is truncated or malformed: {cause}") from None
        except (RecursionError, ValueError):
            raise FormatError("the JSON is nested too deeply or holds a huge number") from None
        documents.append(document)
    return documents


def _read_json(document: Any) -> list[Record]:
    tool, read_document = _json_format(document)
    try:
        return read_document(document)
    except KeyError as key:
        raise FormatError(f"it looks like {tool} JSON, but an entry lacks {key}") from None
    except (TypeError, AttributeError):
        raise FormatError(f"it looks like {tool} JSON, but an entry is malformed") from None


def _json_format(document: Any) -> tuple[str, Callable[[Any], list[Record]]]:
    """The tool that wrote it, and its reader."""
    if _has_entry(document, "benchmarks", "fullname", "stats"):
        return "pytest-benchmark", json_lists.read_pytest_benchmark
    if _has_entry(document, "benchmarks", "name", "states"):
        return "nvbench", nvbench.read_json
    if _has_entry(document, "benchmarks", "name", "real_time"):
        return "Google Benchmark", google_benchmark.read_json
    if _has_entry(document, "results", "command", "mean"):
        return "hyperfine", json_lists.read_hyperfine
    if llama_bench.recognises_json(document):
        return "llama-bench", llama_bench.read_json
    if serving.recognises_one_batch(document):
        return "sglang", serving.read_one_batch
    if serving.recognises(document):
        return "vLLM or sglang", serving.read
    if _has_entry(document, None, "name", "value"):
        return "github-action-benchmark", json_lists.read_action_benchmark
    raise FormatError("unknown format: this JSON holds no results of a known benchmark tool")


def _has_entry(document: Any, key: str | None, *fields: str) -> bool:
    """Whether the list under `key` (or the document itself) has an entry with these fields."""
    entries = document
    if key is not None:
        entries = document.get(key) if isinstance(document, dict) else None
    return isinstance(entries, list) and any(
        isinstance(entry, dict) and set(fields) <= entry.keys() for entry in entries
    )
