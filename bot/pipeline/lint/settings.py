"""Checks of triggers, inputs, aliases, Actions runners and empty keys."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from bot.pipeline.command_names import BUILT_IN_NAMES, gate_command_name
from bot.pipeline.expressions.analysis import Location, leaves
from bot.pipeline.expressions.parser import OPEN
from bot.pipeline.inputs import InputError, input_values
from bot.pipeline.lint import common
from bot.pipeline.messages import quoted, suggestion
from bot.pipeline.problems import Mistake
from bot.pipeline.schema import Input, Pipeline, Trigger

_FILTERS = ("branches", "branches-ignore", "paths", "paths-ignore")
_MEANINGLESS = {
    "pull_request": {
        "gates": "only labels open a gate",
        "cancel-in-progress": "a new commit always cancels the run before it",
    },
    "merge_group": {
        "gates": "the pull request's gates have been passed already",
        "cancel-in-progress": "a run ends when its group leaves the queue",
    },
    "schedule": dict.fromkeys(_FILTERS, "it runs on the default branch, with no diff"),
    "workflow_dispatch": dict.fromkeys(_FILTERS, "it runs on the ref it is given, with no diff"),
}


def setting_mistakes(pipeline: Pipeline) -> Iterator[Mistake]:
    yield from _empty_keys(pipeline)
    yield from common.repeated_names(
        "an input", ((name, ("inputs", name)) for name in pipeline.inputs)
    )
    for name, declaration in pipeline.inputs.items():
        yield from _input(name, declaration)
    for event, trigger in pipeline.on:
        if isinstance(trigger, Trigger):
            yield from _trigger(pipeline, trigger, event, ("on", event))
    for index, schedule in enumerate(pipeline.on.schedule):
        yield from _trigger(pipeline, schedule, "schedule", ("on", "schedule", index))
    yield from _aliases(pipeline)
    yield from _actions_runners(pipeline)


def _empty_keys(pipeline: Pipeline) -> Iterator[Mistake]:
    """`gate:` with nothing after it must not pass for a job without a gate."""
    for at, value in leaves(pipeline):
        match at:
            case ("jobs", _, "strategy", "matrix", _, *_) | ("inputs", _, "default"):
                continue
        if value is None:
            yield Mistake(at, f"{quoted(at[-1])} has no value. Give it one, or remove it.")


def _input(name: str, declaration: Input) -> Iterator[Mistake]:
    at = ("inputs", name)
    if declaration.type == "choice" and not declaration.options:
        yield Mistake(at, f"The choice {quoted(name)} has no `options`. List them.", relies_on=at)
    elif declaration.type != "choice" and declaration.options:
        message = "Only a choice has `options`. Add `type: choice`."
        yield Mistake((*at, "options"), message, relies_on=at)
    else:
        try:
            input_values({name: declaration}, {})
        except InputError as error:
            yield Mistake((*at, "default"), f"The default is not valid. {error}", relies_on=at)


def _trigger(pipeline: Pipeline, trigger: Trigger, event: str, at: Location) -> Iterator[Mistake]:
    for key in common.written_keys(trigger):
        if reason := _MEANINGLESS.get(event, {}).get(key):
            yield Mistake((*at, key), f"`{key}` means nothing for `{event}`: {reason}. Remove it.")
    yield from common.filter_with_its_opposite(trigger, at)
    for index, gate in enumerate(trigger.gates):
        yield from common.unknown_gate(pipeline, gate, (*at, "gates", index))
    for index, glob in enumerate(trigger.jobs or []):
        if pipeline.jobs and not any(fnmatchcase(job_id, glob) for job_id in pipeline.jobs):
            message = f"{quoted(glob)} matches no job's id. {suggestion(glob, pipeline.jobs)}"
            yield Mistake((*at, "jobs", index), message, relies_on=("jobs", glob))
    for name, value in trigger.inputs.items():
        declared = {name: pipeline.inputs[name]} if name in pipeline.inputs else pipeline.inputs
        try:
            input_values(declared, {name: value})
        except InputError as error:
            yield Mistake((*at, "inputs", name), str(error), relies_on=("inputs", name))


def _aliases(pipeline: Pipeline) -> Iterator[Mistake]:
    labels = (label for gate in pipeline.gates.values() for label in gate.labels)
    known = dict.fromkeys([*map(gate_command_name, labels), *BUILT_IN_NAMES])
    aliases = {alias.casefold().split()[0] for alias in pipeline.aliases}
    for alias, steps in pipeline.aliases.items():
        for index, step in enumerate(steps):
            name = step.removeprefix("/").split()[0]
            if name.casefold() in known:
                continue
            if name.casefold() in aliases:
                message = f"{quoted(name)} is an alias itself. List the commands it stands for."
            else:
                message = f"There is no command {quoted(name)}. {suggestion(name, known)}"
            yield Mistake(("aliases", alias, index), message, relies_on=("gates",))


def _actions_runners(pipeline: Pipeline) -> Iterator[Mistake]:
    if "actions-runners" in common.written_keys(pipeline) and not pipeline.actions_runners:
        message = "`actions-runners` is empty. Add a set of labels, or remove it."
        yield Mistake(("actions-runners",), message, relies_on=("actions-runners",))
    seen = set()
    for index, entry in enumerate(pipeline.actions_runners):
        at = ("actions-runners", index)
        identity = frozenset(map(str.casefold, entry.labels)), (entry.group or "").casefold()
        if not (entry.labels or entry.group):
            message = "Add `labels`: what a workflow's job asks for in its `runs-on`."
            yield Mistake(at, message, relies_on=at)
        elif identity in seen:
            yield Mistake(at, "An earlier entry has the same labels. Remove one.", relies_on=at)
        seen.add(identity)
        if entry.gate:
            yield from common.unknown_gate(pipeline, entry.gate, (*at, "gate"))
        for key, value in leaves(entry):
            if isinstance(value, str) and OPEN in value:
                message = "An expression cannot stand here. Write each value out."
                yield Mistake((*at, *key), message)
