"""Records, which every format is read into before the project's options apply, and their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from bot.results.model import Direction

_DECIMAL = re.compile(r"-?\d{1,18}\.\d{1,10}([eE][+-]?\d{1,2})?")
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]{6,16}\b|(?<![0-9a-z])0x0*[57][0-9a-f]{11}\b", re.I)
COLOUR_CODE = r"\[[0-9;:?]*[A-Za-z]"
"""What follows the escape character."""
_ANY_ADDRESS = "0x…"
_NUMBERED = re.compile(r" #\d+$")

Mask = Callable[[str], str]
"""Hides the secrets in a text."""


class FormatError(ValueError):
    """The cause alone; `read_measurements` adds the file's name.

    It quotes the file whole and unescaped, so that a secret in it can still be masked.
    """


@dataclass(frozen=True)
class Reading:
    """One metric of a record, as the file wrote it."""

    metric: str
    raw: Any
    """A number, or whatever stands in its place."""
    unit: str = ""
    main: bool = True
    """Read by default. The others are read when `metrics` names them."""
    better: Direction | None = None
    """For a metric whose direction the format knows, and its unit does not tell."""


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
    identity: Hashable = None
    """Records of one name are repetitions if this is equal, and else different cases."""
    completed: int | None = None
    layouts: Sequence[Mapping[str, str]] = ()
    """The cells that name a table's row, and those that might in another order of columns."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Parameters that `told_apart` adds to the name where it must, the most telling first."""


def as_distinct_cases(records: Iterable[Record]) -> list[Record]:
    """For a format that has no repetitions: two entries of one name are two cases."""
    seen: Counter[str] = Counter()
    distinct = []
    for record in records:
        seen[record.case] += 1
        distinct.append(replace(record, identity=(record.case, seen[record.case])))
    return distinct


def told_apart(records: Iterable[Record]) -> list[Record]:
    """Where records of one name differ in settings, adds as few of those as tell them apart.

    A name then depends on the file's other rows, so the sides are also matched by all settings.
    """
    rows = [(record, _labels(record.settings)) for record in records]
    namesakes = defaultdict(list)
    for record, settings in rows:
        namesakes[record.case].append(settings)
    telling = {case: _telling_keys(group) for case, group in namesakes.items()}
    named = []
    for record, settings in rows:
        if not record.settings:
            named.append(record)
            continue
        words = [f"{key}={settings[key]}" for key in telling[record.case] if key in settings]
        whole = {"": record.case, **settings}
        case, identity = " ".join([record.case, *words]), frozenset(whole.items())
        named.append(replace(record, case=case, identity=identity, layouts=[whole]))
    return named


def _labels(fields: Mapping[str, Any]) -> dict[str, str]:
    return {key: label(value) for key, value in fields.items() if value not in (None, "")}


def _telling_keys(rows: Sequence[Mapping[str, str]]) -> list[str]:
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for index, row in enumerate(rows):
        for key, text in row.items():
            columns[key][index] = text
    keys, kinds = [], [""] * len(rows)
    sizes = Counter(kinds)
    for key, cells in columns.items():
        finer = {index: f"{kinds[index]}\0{key}={text}" for index, text in cells.items()}
        parts = Counter(finer.values())
        if any(parts[kind] < sizes[kinds[index]] for index, kind in finer.items()):
            keys.append(key)
            for index, kind in finer.items():
                sizes[kinds[index]] -= 1
                kinds[index] = kind
            sizes.update(parts)
    return keys


def name_in(entry: Mapping[str, Any], key: str) -> str:
    """The name of an entry of a JSON file."""
    name = entry[key]
    if isinstance(name, bool) or not isinstance(name, str | int | float) or not str(name).strip():
        raise FormatError(f"an entry's {key!r} is null, empty or no text; every case needs a name")
    return str(name)


def scalars(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The plain fields. Nested ones hold samples and server settings, secrets among them."""
    return {key: value for key, value in entry.items() if isinstance(value, str | int | float)}


def shortened(text: str, length: int) -> str:
    """Its start and its end. Mask it first: a secret that is cut in two is no longer found."""
    tail = length // 3
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"


def without_addresses(name: str) -> str:
    """`<function gelu at 0x7f3a2c1d5e40>` is another text in every process."""
    return _ADDRESS.sub(_ANY_ADDRESS, name)


class UniqueNames:
    """Gives different things different names, by numbering the later ones that come to one."""

    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._counts: Counter[str] = Counter()
        self._taken: set[str] = set()

    def of(self, name: str, identity: Hashable = None) -> str:
        if (name, identity) not in self._given:
            unique = plain = without_addresses(name)
            while unique in self._taken:
                self._counts[plain] += 1
                unique = f"{plain} #{self._counts[plain] + 1}"
            self._taken.add(unique)
            self._given[name, identity] = unique
        return self._given[name, identity]


def is_renamed(case: str) -> bool:
    return _ANY_ADDRESS in case or bool(_NUMBERED.search(case))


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
