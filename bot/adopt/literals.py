"""Finds the values that a job writes out for a key of its outputs, such as `"runner": "h100"`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bot.adopt.files import named_files
from bot.adopt.values import Values, distinct
from bot.importer.workflow import Keys, Workflow
from bot.pipeline.expressions.analysis import leaves

_WORD = r"\w[\w.=-]*"
_LIST = r"""\[(?:\s*"[\w.=-]+"\s*,?)+\s*\]"""
# Without quotes, only YAML and an output's `name=value` tell a value from a variable.
_VALUE = rf"""["']?\s*[:=]\s*(?:["']?({_LIST})|["']({_WORD})["'])|=({_WORD})["']?\s*>>"""
_YAML_VALUE = rf"|: +({_WORD}) *(?:$|[#,}}])"
_DEFAULT_LABELS = {"self-hosted", "linux", "x64", "arm64"}


def literals(workflow: Workflow, job: Keys, key: str, *, as_output: bool) -> Values:
    """From its steps and the files that they name. A step's output is text, even for a list."""
    steps = "\n".join(str(value) for _, value in leaves([job.get("env"), job.get("steps")]))
    texts = [("", steps), *((file.suffix, text) for file, text in named_files(workflow, steps))]
    found = []
    for suffix, text in texts:
        value = _VALUE + _YAML_VALUE * (suffix in (".yml", ".yaml"))
        pattern = re.compile(rf"(?<![\w-]){re.escape(key)}(?:{value})", re.M | re.I)
        found += ["".join(groups) for groups in pattern.findall(text.replace('\\"', '"'))]
    found = [text for text in found if text.lower() not in ("true", "false", "null")]
    return distinct(found if as_output else (each for text in found for each in _parsed(text)))


def _parsed(text: str) -> Iterator[Any]:
    """A list is one runner's labels if it has a default label, and else an axis of a matrix."""
    if not text.startswith("["):
        yield text
        return
    with suppress(ValueError):
        items = json.loads(text)
        yield from [items] if _DEFAULT_LABELS & set(map(str.lower, items)) else items
