"""Readers of benchmark formats, and recognising a file's format from its content.

A reader only finds records. Options, units and validation are applied afterwards, the same way
for all. The CSV reader comes last and guesses which columns name a case, so it refuses a table
when the guess would merge different cases.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from bot.results.formats import (
    any_csv,
    flydsl_allreduce,
    google_benchmark,
    json_lists,
    liger,
    nccl_tests,
    nvbench,
    serving,
)
from bot.results.formats.table import Table, parse_table
from bot.results.options import ReadOptions
from bot.results.records import FormatError, Record

_STARTS_AS_JSON = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{\[\]"]|$))')
_GO_BENCHMARK = re.compile(r"^Benchmark\S*[ \t]+\d+[ \t]+[\d.]+ ns/op\b", re.M)
_SPACE = re.compile(r"\s*")


def read(text: str, options: ReadOptions) -> tuple[list[Record], ReadOptions]:
    """The file's records, and the options with their columns spelled as in this file."""
    if _STARTS_AS_JSON.match(text):
        return [record for document in _documents(text) for record in _read_json(document)], options
    if nccl_tests.recognises(text):
        return nccl_tests.read(text), options
    if text.lstrip().startswith("<"):
        raise FormatError("unknown format: it is XML or HTML, not benchmark results")
    if _GO_BENCHMARK.search(text):
        raise FormatError("unknown format: it is Go's benchmark text; convert it to CSV or JSON")
    table = parse_table(text)
    options = options.spelled_like(table.header)
    return _read_table(table, options), options


def _read_table(table: Table, options: ReadOptions) -> list[Record]:
    if google_benchmark.recognises_csv(table):
        return google_benchmark.read_csv(table)
    table.require_whole_rows()
    if nvbench.recognises_csv(table):
        return nvbench.read_csv(table)
    if flydsl_allreduce.recognises(table):
        return flydsl_allreduce.read(table, options)
    if liger.recognises(table):
        return liger.read(table)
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
