"""Turns a unit that may start into what a runner needs to know."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, JsonValue, NonNegativeInt, TypeAdapter, ValidationError

from bot.pipeline.expressions import ExpressionError, Scope, resolve
from bot.pipeline.fields import Text
from bot.policy.baselines import base_commit
from bot.policy.facts import Facts
from bot.policy.units import Unit, artifacts_of
from bot.protocol import Side, Task

T = TypeVar("T")

_GPUS: TypeAdapter[int | Literal["all"]] = TypeAdapter(NonNegativeInt | Literal["all"])
_MINUTES: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(gt=0, allow_inf_nan=False)])
_NAMES = TypeAdapter(list[Text])


def task_for(unit: Unit, facts: Facts, baselines: list[Side]) -> Task:
    job, pins, contexts = unit.job, facts.run.pins, unit.contexts(facts)
    scope, repository = Scope(contexts), facts.snapshot.subject.repository
    side = unit.baseline or Side(name="head", label="head", sha=pins.head_sha)
    return Task(
        name=unit.name,
        job=job,
        env=facts.pipeline.env,
        defaults=facts.pipeline.defaults,
        contexts=contexts,
        repository_id=repository.id,
        clone_url=repository.clone_url,
        fork=pins.fork,
        side=side.model_copy(update={"artifacts": artifacts_of(unit.needed)}),
        base_sha=base_commit(unit, facts).sha,
        baselines=baselines,
        chosen_tests=list(unit.chosen_tests),
        runs_on=[] if job.workflow else names("runs-on", job.runs_on, scope),
        gpus=_typed("gpus", resolve(job.gpus, scope), _GPUS),
        timeout_seconds=timeout_seconds(unit, scope),
    )


def timeout_seconds(unit: Unit, scope: Scope) -> float:
    return 60 * _typed("timeout-minutes", resolve(unit.job.timeout_minutes, scope), _MINUTES)


def names(key: str, templates: list[str], scope: Scope) -> list[str]:
    """A list in which one expression may stand for several entries."""
    flat: list[JsonValue] = []
    for value in (resolve(template, scope) for template in templates):
        flat += value if isinstance(value, list) else [value]
    found = [name for name in _typed(key, flat, _NAMES) if name]
    if not found:
        raise ExpressionError(f"{key} came out empty")
    return found


def _typed(key: str, value: Any, adapter: TypeAdapter[T]) -> T:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise ExpressionError(f"{key} cannot be {value!r}") from error
