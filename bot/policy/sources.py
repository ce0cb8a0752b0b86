"""Which pipeline file governs a run."""

from functools import lru_cache

from bot.model import Event, Origin, Pins
from bot.pipeline.globs import admits
from bot.pipeline.load import PipelineError, parse
from bot.pipeline.schema import Pipeline, Trigger


@lru_cache(maxsize=64)
def read(file: bytes | None) -> Pipeline | PipelineError | None:
    if file is None:
        return None
    try:
        return parse(file)
    except PipelineError as error:
        return error.with_traceback(None)


def pipeline_of(pins: Pins) -> Pipeline | PipelineError | None:
    """Triggers and gates are the base branch's; the rest is the commit's own."""
    base, head = read(pins.base_file), read(pins.head_file)
    if isinstance(base, Pipeline) and isinstance(head, Pipeline):
        rules = {"on": base.on, "priority_labels": base.priority_labels}
        return head.model_copy(update=rules | {"gates": head.gates | base.gates})
    # So the pull request that adds the file, or repairs it, is judged by its own.
    return head or base


def trigger_for(pipeline: Pipeline, event: Event, origin: Origin | None) -> Trigger | None:
    if origin and origin.schedule is not None:
        return pipeline.on.schedule[origin.schedule]
    trigger: Trigger | None = getattr(pipeline.on, event.value)
    return trigger


def is_covered(base_file: bytes | None, head_file: bytes | None, event: Event, branch: str) -> bool:
    """Whether there is to be a check at all."""
    if event in (Event.SCHEDULE, Event.MANUAL):
        return True
    for pipeline in (read(base_file), read(head_file)):
        if isinstance(pipeline, Pipeline):
            trigger = trigger_for(pipeline, event, None)
            return bool(trigger and admits(trigger.branches, trigger.branches_ignore, branch))
    # A broken file cannot say what it covers, and has to be reported.
    return base_file is not None or head_file is not None
