"""Looking into JSON of unknown shape."""

from collections.abc import Mapping
from typing import Any


def lists_entries_with(document: Any, key: str | None, *fields: str) -> bool:
    """Whether the list under `key` (or the document itself) has an entry with these fields."""
    entries = document
    if key is not None:
        entries = document.get(key) if isinstance(document, dict) else None
    return isinstance(entries, list) and any(
        isinstance(entry, dict) and set(fields) <= entry.keys() for entry in entries
    )


def scalars(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The plain fields. Nested ones hold samples and server settings, secrets among them."""
    return {key: value for key, value in entry.items() if isinstance(value, str | int | float)}
