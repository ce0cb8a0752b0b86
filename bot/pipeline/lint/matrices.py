"""Checks of matrices and of the names of legs, as far as they are known before a run."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import JsonValue

from bot.pipeline.expressions import ExpressionError, Scope, references, resolve
from bot.pipeline.expressions.parser import OPEN
from bot.pipeline.inputs import InputError, input_values
from bot.pipeline.job import Job
from bot.pipeline.matrix import Leg, MatrixError, legs, size_with_shards, unnamed_legs
from bot.pipeline.messages import quoted
from bot.pipeline.problems import Mistake
from bot.pipeline.schema import Pipeline

MAX_LEGS_IN_ALL = 10_000

_KNOWN_AT_LOAD = {"inputs", "matrix", "strategy"}


def matrix_mistakes(pipeline: Pipeline) -> Iterator[Mistake]:
    scope = Scope({})
    with suppress(InputError):
        scope = Scope({"inputs": dict(input_values(pipeline.inputs, {}))})
    owners: dict[str, str] = {}
    total = 0
    for job_id, job in pipeline.jobs.items():
        at = ("jobs", job_id, "strategy", "matrix")
        try:
            total += size_with_shards(job, _size(job.strategy.matrix))
        except MatrixError as error:
            yield Mistake((*at, *error.at), str(error))
            continue
        if total > MAX_LEGS_IN_ALL:
            yield Mistake(at, f"The file has over {MAX_LEGS_IN_ALL:,} legs in all. Remove some.")
            return
        names = [leg.name for leg in _default_legs(job_id, job, scope)]
        if shared := next((name for name in names if name in owners), None):
            yield Mistake(
                ("jobs", job_id, "name"),
                f"The jobs {quoted(owners[shared])} and {quoted(job_id)} are both called "
                f"{quoted(shared)}. Give one another `name`.",
            )
        owners.update(dict.fromkeys(names, job_id))


def _default_legs(job_id: str, job: Job, scope: Scope) -> list[Leg]:
    with suppress(ExpressionError, MatrixError):
        if {path[0] for path in references([job.name, job.strategy.matrix])} <= _KNOWN_AT_LOAD:
            return legs(job_id, job, scope)
    return []


def _size(matrix: JsonValue) -> int:
    """The fewest legs that the matrix can have. Raises what is sure to be wrong with it."""
    if matrix is None:
        return 1
    # A faulty expression is reported with the other expressions.
    with suppress(ExpressionError):
        if not references(matrix):
            return len(unnamed_legs(resolve(matrix, Scope({}))))
    # What `exclude` leaves depends on the values that are not known yet.
    if not isinstance(matrix, dict) or "exclude" in matrix:
        return 1
    known = {key: [value] if _is_computed(value) else value for key, value in matrix.items()}
    if isinstance(entries := known.get("include"), list):
        known["include"] = [{"computed": e} if _is_computed(e) else e for e in entries]
    return len(unnamed_legs(known))


def _is_computed(value: JsonValue) -> bool:
    return isinstance(value, str) and OPEN in value
