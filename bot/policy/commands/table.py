"""The command table, and the one place where a command is authorised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial

from bot.pipeline.command_names import gate_command_name
from bot.pipeline.schema import Pipeline
from bot.policy.commands import bisect_commands, gate_commands, job_commands
from bot.policy.commands.effects import CommandEffect, CommandRequest, RefusalError, Reply
from bot.policy.commands.permissions import Permission
from bot.policy.pipeline_source import pipeline_of


@dataclass(frozen=True)
class Command:
    """A command: its usage, the permission that it requires, and its handler."""

    name: str
    arguments: str
    permission: Permission
    apply: Callable[[CommandRequest, list[str]], CommandEffect]
    labels: Sequence[str] = ()
    """Those that a gate's command adds."""


def _help(request: CommandRequest, _: list[str]) -> CommandEffect:
    pipeline = request.state.pipeline
    values = {"commands": list(commands_of(pipeline).values()), "aliases": pipeline.aliases}
    return CommandEffect(reply=Reply("help", values))


BUILT_IN = [
    Command("ok-to-test", "<full sha>", Permission.OPEN_GATES, gate_commands.ok_to_test),
    Command("rerun-failed-ci", "[job or glob]...", Permission.OWN_RUN, job_commands.rerun_failed),
    Command("rerun", "<job or glob>...", Permission.RERUN, job_commands.rerun),
    Command("rerun-test", "<file[::test]>...", Permission.CHOOSE_TESTS, job_commands.rerun_test),
    Command("rerun-group", "<group>...", Permission.CHOOSE_TESTS, job_commands.rerun_group),
    Command("rerun-all-ci", "", Permission.RERUN, job_commands.rerun_all),
    Command("cancel-ci", "[job or glob]...", Permission.OWN_RUN, job_commands.cancel),
    Command("bisect", "<job> [test or case]", Permission.CHOOSE_TESTS, bisect_commands.bisect),
    Command("cancel-bisect", "", Permission.OWN_RUN, bisect_commands.cancel_bisect),
    Command("override-ci", "<job> <reason>", Permission.OVERRIDE, job_commands.override),
    Command("ci-help", "", Permission.ASK, _help),
]

_LABEL = Command("label", "", Permission.OPEN_GATES, gate_commands.label_added)
_BUTTONS = {
    command.name: command
    for command in [
        *BUILT_IN,
        Command("run", "", Permission.OPEN_GATES, gate_commands.run_clicked),
        Command("re-run", "", Permission.RERUN, job_commands.rerun_clicked),
    ]
}


def commands_of(pipeline: Pipeline) -> dict[str, Command]:
    table = {}
    for label in (label for gate in pipeline.gates.values() for label in gate.labels):
        gate = gate_commands.gate_with(label, pipeline)
        assert gate
        name, opens = gate_command_name(label), partial(gate_commands.open_gate, label)
        arguments = "[sha] [input=value]..."
        table[name] = Command(name, arguments, Permission.OPEN_GATES, opens, gate.labels)
    # These came after the first release, in which a gate's label could have their names.
    taken = table.keys() & {"bisect", "cancel-bisect"}
    return table | {command.name: command for command in BUILT_IN if command.name not in taken}


def steps_of(words: list[str], pipeline: Pipeline) -> list[list[str]]:
    """The commands that these words stand for. Further arguments go to the first of them."""
    aliases = {tuple(name.casefold().split()): steps for name, steps in pipeline.aliases.items()}
    if len(words) > 1:
        for place, word in enumerate(words[1:], start=1):
            if steps := aliases.get((words[0], word.casefold())):
                return _spelled_out(steps, words[1:place] + words[place + 1 :])
    if steps := aliases.get((words[0],)):
        return _spelled_out(steps, words[1:])
    return [words]


def _spelled_out(steps: list[str], arguments: list[str]) -> list[list[str]]:
    first, *rest = (step.removeprefix("/").split() for step in steps)
    return [first + arguments, *rest]


def authorise_and_interpret(words: list[str], request: CommandRequest) -> CommandEffect | None:
    """The command's effect or refusal; None if it is not for Flopgate, like another bot's."""
    try:
        command = _command_for(words[0], request)
        if command is None:
            return None
        if not request.actor.may(command.permission):
            raise RefusalError("forbidden", command=command, source=request.command_event.source)
        return command.apply(request, words[1:])
    except RefusalError as refusal:
        return refusal.effect


def _command_for(name: str, request: CommandRequest) -> Command | None:
    command_event, state = request.command_event, request.state
    if command_event.source == "label":
        is_gate = gate_commands.gate_with(name, state.pipeline) is not None
        approves = is_gate and not state.snapshot.trusted and request.actor.may(_LABEL.permission)
        return _LABEL if approves else None
    if command_event.source in ("button", "operator"):
        is_meant = command_event.sha == request.head_sha and command_event.run_id in (
            None,
            state.run.id,
        )
        return _BUTTONS.get(name) if is_meant else None
    table = commands_of(state.pipeline)
    if command := table.get(name.casefold()):
        return command
    spec = state.run.spec
    is_invalid = not isinstance(pipeline_of(spec), Pipeline)
    if is_invalid and name.encode() in (spec.head_file or spec.base_file or b""):
        raise RefusalError("invalid_file", command=name)  # It may well be a gate or an alias there.
    known = [*table, *(alias.split()[0] for alias in state.pipeline.aliases)]
    if nearest := get_close_matches(name, known, n=1, cutoff=0.8):
        raise RefusalError("unknown_command", command=name, nearest=nearest[0])
    return None
