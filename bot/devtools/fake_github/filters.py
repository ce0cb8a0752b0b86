"""The `branches`, `tags` and `paths` filters of a workflow's triggers."""

import re
from collections.abc import Iterable

from bot.devtools.fake_github.model import Json

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_PART = re.compile(r"\*\*/|\*\*|\*|(\[[A-Za-z0-9-]+\]|[^*])([?+]?)")


def lets_through(filters: Json, kind: str, names: Iterable[str]) -> bool:
    """Whether one of the names passes the filter `kind`, or its `-ignore` form."""
    if kind in filters:
        return any(_selects(filters[kind], name) for name in names)
    if ignored := filters.get(f"{kind}-ignore"):
        return not all(_selects(ignored, name) for name in names)
    return True


def lets_ref_through(filters: Json, ref: str) -> bool:
    """A push trigger that filters only branches leaves out all tags, and the other way round."""
    kind = "tags" if ref.startswith("refs/tags/") else "branches"
    filtered = {each.removesuffix("-ignore") for each in filters} & {"branches", "tags"}
    wanted = kind in filtered or not filtered
    return wanted and lets_through(filters, kind, [ref.split("/", 2)[2]])


def _selects(patterns: object, name: str) -> bool:
    """The last pattern that matches decides."""
    selected = False
    for pattern in map(str, patterns if isinstance(patterns, list) else [patterns]):
        if re.fullmatch(_PART.sub(_translate, pattern.removeprefix("!")), name):
            selected = not pattern.startswith("!")
    return selected


def _translate(part: re.Match[str]) -> str:
    atom, repetition = part.groups()
    if atom is None:
        return _WILDCARDS[part[0]]
    return f"{atom if len(atom) > 1 else re.escape(atom)}{repetition}"
