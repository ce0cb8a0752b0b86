"""Expands a workflow's job into the jobs that are queued: one for each leg of its matrix."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bot.devtools.fake_github.expressions import EXPRESSION, as_text, substitute
from bot.devtools.fake_github.model import Json

_HOSTED_LABEL = re.compile(r"(ubuntu|windows|macos)-.*", re.IGNORECASE)


@dataclass(frozen=True)
class Leg:
    """One job of a workflow file, with one combination of its matrix."""

    job_key: str  # in the file's `jobs`
    index: int
    name: str
    matrix: Json | None
    labels: list[str]
    group: str | None

    @property
    def is_hosted(self) -> bool:
        """Whether it is for GitHub's own machines, or does not say where it runs."""
        return self.group is None and all(map(_HOSTED_LABEL.fullmatch, self.labels))


def expand(job_key: str, job: Json, contexts: Json) -> list[Leg]:
    strategy = job.get("strategy")
    matrix = substitute(strategy.get("matrix"), contexts) if isinstance(strategy, dict) else None
    combinations = _combinations(matrix) if isinstance(matrix, dict) else []
    if not combinations:
        return [unexpanded(job_key, job, contexts)]
    legs = []
    for index, (values, named) in enumerate(combinations):
        known, name = {**contexts, "matrix": values}, as_text(job.get("name") or job_key)
        if EXPRESSION.search(name):
            name = as_text(substitute(name, known))
        else:
            name += f" ({', '.join(filter(None, _scalars(named)))})"
        legs.append(Leg(job_key, index, name, values, *_runs_on(job, known)))
    return legs


def unexpanded(job_key: str, job: Json, contexts: Json) -> Leg:
    """The one leg of a job that has no matrix, or that is skipped."""
    name = as_text(job.get("name") or job_key)
    if "matrix." not in name:
        name = as_text(substitute(name, contexts))
    return Leg(job_key, 0, name, None, *_runs_on(job, contexts))


def _combinations(matrix: Json) -> list[tuple[Json, Json]]:
    """Each leg's values, and those of them that go into its name."""
    axes = {key: _listed(each) for key, each in matrix.items() if key not in ("include", "exclude")}
    product = itertools.product(*axes.values()) if axes else ()
    originals = [
        values
        for values in (dict(zip(axes, row, strict=True)) for row in product)
        if not any(_holds(values, each) for each in _mappings(matrix.get("exclude")))
    ]
    extended, added = [(dict(values), values) for values in originals], []
    for entry in _mappings(matrix.get("include")):
        on_axes = {key: value for key, value in entry.items() if key in axes}
        fitting = [values for values, original in extended if _holds(original, on_axes)]
        for values in fitting:
            values |= {key: value for key, value in entry.items() if key not in axes}
        if not fitting:
            added.append((entry, entry))
    return extended + added


def _holds(value: Any, part: Any) -> bool:
    if isinstance(value, dict) and isinstance(part, dict):
        return all(key in value and _holds(value[key], each) for key, each in part.items())
    return bool(value == part)


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _scalars(each)
    else:
        yield as_text(value)


def _runs_on(job: Json, contexts: Json) -> tuple[list[str], str | None]:
    asked = substitute(job.get("runs-on"), contexts)
    labels, group = (
        (asked.get("labels"), asked.get("group")) if isinstance(asked, dict) else (asked, None)
    )
    return list(filter(None, _scalars(labels))), as_text(group) or None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _mappings(value: Any) -> list[Json]:
    return [each for each in _listed(value) if isinstance(each, dict)]
