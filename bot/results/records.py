"""What every format is read into, before the project's options apply."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

_DECIMAL = re.compile(r"-?\d{1,18}\.\d{1,10}([eE][+-]?\d{1,2})?")


class Unreadable(ValueError):
    """The cause alone; `read_measurements` adds the file's name."""


@dataclass(frozen=True)
class Reading:
    metric: str
    raw: Any
    """A number, or whatever stands in its place."""
    unit: str = ""
    main: bool = True
    """Read by default. The others are read when `metrics` names them."""


@dataclass(frozen=True)
class Record:
    """One row or entry of a file."""

    case: str
    readings: Sequence[Reading]
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What `keys` and `where` can refer to."""
    error: str | None = None
    skip: str | None = None
    """The reason, possibly empty, if the case was skipped."""
    needs_file_name: bool = False
    """The case's name alone does not say which benchmark it belongs to."""
    line: int | None = None


def label(value: Any) -> str:
    """A parameter as part of a name: `256.000000`, `2.56e2` and `256` are one size."""
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if _DECIMAL.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    return text


def name_from(fields: Mapping[str, Any], keys: Sequence[str]) -> str:
    """Words speak for themselves, and numbers need their column: `softmax bf16 N=1024`."""
    labels = {key: label(fields[key]) for key in keys if fields.get(key) not in (None, "")}
    return " ".join(f"{key}={text}" if _is_bare(text) else text for key, text in labels.items())


def _is_bare(text: str) -> bool:
    return is_number(text) or text.lower() in ("true", "false")


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
