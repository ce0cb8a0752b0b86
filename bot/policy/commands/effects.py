"""A command's request, and its effect."""

from dataclasses import dataclass, field
from typing import Any

from bot.model import CommandEvent, Inputs, Override, PlannedJob
from bot.model.bisections import BisectionPlan, Target
from bot.pipeline.schema import Permissions
from bot.policy.commands.permissions import Actor
from bot.policy.run_state import RunState


@dataclass(frozen=True)
class CommandRequest:
    """A command, with its actor and the run that it is given on."""

    command_event: CommandEvent
    actor: Actor
    permissions: Permissions
    state: RunState
    jobs: list[PlannedJob]

    @property
    def head_sha(self) -> str:
        return self.state.run.spec.head_sha


@dataclass(frozen=True)
class Reply:
    """A reply: the name of a macro of templates/replies.md.j2, and its values."""

    name: str
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CommandEffect:
    """The changes that a command asks for. The engine applies them."""

    refused: bool = False
    reply: Reply | None = None
    labels: list[str] = field(default_factory=list)
    approves: bool = False
    variant: Inputs = field(default_factory=dict)
    rerun: list[PlannedJob] = field(default_factory=list)
    cancel: list[PlannedJob] = field(default_factory=list)
    overrides: dict[str, Override] = field(default_factory=dict)
    chosen_tests: list[str] = field(default_factory=list)
    new_run: bool = False
    bisect: Target | None = None
    bisection: BisectionPlan | None = None
    """Made from `bisect`, once GitHub has listed the commits."""
    stops_bisections: bool = False


class RefusalError(Exception):
    """A refusal of a command, with the reply that explains it."""

    def __init__(self, reply: str, /, **values: Any) -> None:
        self.effect = CommandEffect(refused=True, reply=Reply(reply, values))
