"""Expands a job's matrix into named legs."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, product

from pydantic import JsonValue

from bot.pipeline.expressions import ExpressionError, Scope, as_text, references, render, resolve
from bot.pipeline.expressions.parser import OPEN
from bot.pipeline.expressions.values import members
from bot.pipeline.fields import MAX_LEGS
from bot.pipeline.job import Job
from bot.pipeline.messages import quoted, suggestion
from bot.pipeline.shards import fewest_shards

MAX_LEGS_BEFORE_EXCLUDE = 4096
MAX_NAME_CHARACTERS = 200
RULES = ("include", "exclude")

Values = dict[str, JsonValue]
Axes = dict[str, list[JsonValue]]


class MatrixError(ValueError):
    def __init__(self, message: str, *at: str | int) -> None:
        super().__init__(message)
        self.at = at
        """Where in the matrix the mistake is."""


@dataclass(frozen=True)
class Leg:
    """One combination of a job's matrix."""

    name: str
    matrix: Values
    original: Values
    """Its values without those that `include` adds. They name the leg."""


def legs(job_id: str, job: Job, scope: Scope) -> list[Leg]:
    """One for each distinct combination, or a single one if the job has no matrix."""
    matrix = job.strategy.matrix
    try:
        found = [Leg("", {}, {})] if matrix is None else unnamed_legs(resolve(matrix, scope))
        names = _names(job_id, job, scope, found)
    except ExpressionError as error:
        raise MatrixError(str(error)) from None
    size_with_shards(job, len(found))
    return [replace(leg, name=name) for name, leg in zip(names, found, strict=True)]


def size_with_shards(job: Job, leg_count: int) -> int:
    """The fewest shards that so many legs have. Raises if they are too many."""
    if (size := leg_count * fewest_shards(job)) > MAX_LEGS:
        raise MatrixError(
            f"The matrix's {leg_count} legs have {size:,} shards, and the limit is {MAX_LEGS}. "
            "Lower `shards.count`, or split the job."
        )
    return size


def strategy_context(job: Job, index: int, total: int) -> Values:
    """What `strategy` holds in the expressions of one leg."""
    return {
        "fail-fast": job.strategy.fail_fast,
        "max-parallel": job.strategy.max_parallel or total,
        "job-index": index,
        "job-total": total,
    }


def unnamed_legs(matrix: JsonValue) -> list[Leg]:
    """Of a matrix whose expressions are resolved."""
    if not isinstance(matrix, dict):
        raise MatrixError("The matrix must be a mapping, such as `{gpu: [h100, mi300]}`.")
    axes = {key: _axis(key, values) for key, values in matrix.items() if key not in RULES}
    originals = [
        Leg("", dict(values), values) for values in _product(axes, _rules(matrix, "exclude"))
    ]
    extras = []
    for entry in _rules(matrix, "include"):
        shared = {key: entry[key] for key in axes if key in entry}
        joined = [one for one in originals if _fits(one.original, shared)]
        for one in joined:
            one.matrix.update({key: value for key, value in entry.items() if key not in axes})
        if not joined:
            extras.append(Leg("", shared | entry, shared | entry))
    distinct = list({_identity(one.matrix): one for one in originals + extras}.values())
    if not distinct:
        raise MatrixError("The matrix has no legs. Add values, or skip the job with `if`.")
    if len(distinct) > MAX_LEGS:
        raise _too_many(len(distinct))
    return distinct


def _too_many(size: int) -> MatrixError:
    amount = f"{size:,}" if size < 10**12 else "over a trillion"
    return MatrixError(
        f"The matrix has {amount} combinations, and the limit is {MAX_LEGS}. "
        "Remove values, or split the job."
    )


def _identity(value: JsonValue) -> str:
    return json.dumps(value, sort_keys=True)


def _axis(key: str, values: JsonValue) -> list[JsonValue]:
    if not isinstance(values, list) or not values:
        advice = "needs a list of one value or more, such as `[a, b]`."
        raise MatrixError(f"The matrix key {quoted(key)} {advice}", key)
    return list({_identity(value): value for value in values}.values())


def _rules(matrix: Values, key: str) -> list[Values]:
    entries = matrix.get(key, [])
    if not isinstance(entries, list):
        raise MatrixError(f"`{key}` must be a list, such as `[{{gpu: h100}}]`.", key)
    if len(entries) > MAX_LEGS:
        raise MatrixError(f"`{key}` has over {MAX_LEGS} entries. Split the job.", key)
    rules = []
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict) or not entry:
            raise MatrixError(
                f"Each entry of `{key}` must be a mapping, such as `{{gpu: h100}}`.", key, index
            )
        rules.append(entry)
    return rules


def _product(axes: Axes, exclude: list[Values]) -> list[Values]:
    size = math.prod(map(len, axes.values()))
    if size > (MAX_LEGS_BEFORE_EXCLUDE if exclude else MAX_LEGS):
        raise _too_many(size)
    excluded: set[tuple[int, ...]] = set()
    for index, entry in enumerate(exclude):
        if unknown := next((key for key in entry if key not in axes), None):
            message = f"`exclude` names {quoted(unknown)}, which is no key of the matrix."
            raise MatrixError(f"{message} {suggestion(unknown, axes)}", "exclude", index, unknown)
        excluded.update(product(*_positions(axes, entry)))
    if size - len(excluded) > MAX_LEGS:
        raise _too_many(size - len(excluded))
    return [
        {key: axes[key][i] for key, i in zip(axes, positions, strict=True)}
        for positions in product(*_positions(axes, {}))
        if axes and positions not in excluded
    ]


def _positions(axes: Axes, wanted: Values) -> Iterator[list[int]]:
    """For each axis, where the values are that fit."""
    for key, values in axes.items():
        yield [
            i for i, value in enumerate(values) if key not in wanted or _fits(value, wanted[key])
        ]


def _fits(value: JsonValue, wanted: JsonValue) -> bool:
    """An object fits if the keys that are asked for do. `8` fits `"8"`, and case is ignored."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return all(key in value and _fits(value[key], wanted[key]) for key in wanted)
    if isinstance(value, list | dict) or isinstance(wanted, list | dict):
        return value == wanted
    return as_text(value).lower() == as_text(wanted).lower()


def _names(job_id: str, job: Job, scope: Scope, found: list[Leg]) -> list[str]:
    if job.strategy.matrix is None and OPEN not in (job.name or ""):
        return [_name((job.name or "").strip() or job_id, {})]
    names_itself = any(path[0] == "matrix" for path in references(job.name))
    titles = []
    for index, one in enumerate(found):
        own: Values = {"matrix": one.matrix, "strategy": strategy_context(job, index, len(found))}
        title = render(job.name or "", replace(scope, contexts={**scope.contexts, **own}))
        titles.append(title.strip() or job_id)
    uses = Counter(titles)
    return _numbered(
        [
            _name(title, {} if names_itself and uses[title] == 1 else one.original)
            for title, one in zip(titles, found, strict=True)
        ]
    )


def _name(title: str, values: Values) -> str:
    words = ", ".join(_words(values))
    name = f"{title} ({words})" if words else title
    if len(name) > MAX_NAME_CHARACTERS:
        name = name[: MAX_NAME_CHARACTERS - 3] + "..."
    if name.isprintable():
        return name
    return "".join(character if character.isprintable() else " " for character in name)


def _words(value: JsonValue) -> Iterator[str]:
    if isinstance(value, list | dict):
        yield from (word for item in members(value) for word in _words(item))
    elif word := as_text(value):
        yield word


def _numbered(names: list[str]) -> list[str]:
    """Tells apart legs whose values read the same, such as `{a: 1}` and `{b: 1}`."""
    taken, seen, distinct = set(names), set(), []
    for name in names:
        if name in seen:
            name = next(other for n in count(2) if (other := f"{name} [{n}]") not in taken)
            taken.add(name)
        seen.add(name)
        distinct.append(name)
    return distinct
