"""Builds the task of a job instance that may start."""

from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from bot.pipeline.expressions import ExpressionError, Scope, resolve
from bot.pipeline.fields import MAX_GPUS, MAX_MINUTES, Text
from bot.pipeline.job import JobKind
from bot.policy.jobs.baselines import base_commit
from bot.policy.jobs.instances import JobInstance
from bot.protocol import Side, Task

T = TypeVar("T")

_GPUS: TypeAdapter[int | Literal["all"]] = TypeAdapter(
    Annotated[int, Field(ge=0, le=MAX_GPUS)] | Literal["all"]
)
_MINUTES: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(gt=0, le=MAX_MINUTES)])
_NAMES = TypeAdapter(list[Text])


def task_for(instance: JobInstance, baselines: list[Side]) -> Task:
    state, job, needs, contexts = instance.state, instance.job, instance.needs, instance.contexts
    spec, (job_spec, requires) = state.run.spec, state.job_specs[instance.job_id]
    artifacts = needs.all_artifacts if instance.references.expects_failure else needs.artifacts
    scope, repository = Scope(contexts), state.snapshot.subject.repository
    side = instance.baseline or Side(name="head", label="head", sha=spec.head_sha)
    return Task.model_construct(  # Validating would copy the contexts for each leg.
        name=instance.name,
        requires=requires,
        job=job_spec,
        env=state.pipeline.env,
        defaults=state.defaults_spec,
        contexts=contexts,
        repository_id=repository.id,
        clone_url=repository.clone_url,
        fork=spec.fork,
        side=side.model_copy(update={"artifacts": artifacts}),
        base_sha=base_commit(instance).sha,
        baselines=baselines,
        chosen_tests=list(instance.chosen_tests),
        purpose=instance.purpose,
        shard=instance.shard,
        runs_on=[] if job.kind is JobKind.WORKFLOW else names("runs-on", job.runs_on, scope),
        gpus=_typed("gpus", resolve(job.gpus, scope), _GPUS, f"0 to {MAX_GPUS}, or all"),
        timeout_seconds=timeout_seconds(instance, scope),
    )


def timeout_seconds(instance: JobInstance, scope: Scope) -> float:
    minutes = resolve(instance.job.timeout_minutes, scope)
    return 60 * _typed("timeout-minutes", minutes, _MINUTES, f"above 0, up to {MAX_MINUTES}")


def names(key: str, templates: list[str], scope: Scope) -> list[str]:
    """A list in which one expression may stand for several entries."""
    flat: list[JsonValue] = []
    for value in (resolve(template, scope) for template in templates):
        flat += value if isinstance(value, list) else [value]
    found = [name for name in _typed(key, flat, _NAMES, "text") if name]
    if not found:
        raise ExpressionError(f"{key} came out empty")
    return found


def _typed(key: str, value: Any, adapter: TypeAdapter[T], allowed: str) -> T:
    with suppress(ValidationError):
        if not isinstance(value, bool):  # Pydantic would read `false` as 0.
            return adapter.validate_python(value)
    raise ExpressionError(f"{key} cannot be {repr(value)[:200]}; it must be {allowed}")
