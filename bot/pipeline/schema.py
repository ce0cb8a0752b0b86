"""The schema of the pipeline file, apart from its jobs."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat

from bot.pipeline.fields import Env, OneOrMore, Section, Text
from bot.pipeline.job import Defaults, Job

PIPELINE_PATH = ".github/flopgate.yml"

InputValues = dict[str, bool | Text]


class Trigger(Section):
    branches: OneOrMore[str] | None = None
    branches_ignore: OneOrMore[str] | None = None
    paths: OneOrMore[str] | None = None
    paths_ignore: OneOrMore[str] | None = None
    gates: OneOrMore[str] = Field(default_factory=list)
    """Optional gates that count as open. On a pull request only labels open a gate."""
    jobs: OneOrMore[str] | None = None
    """Globs of the job ids to run; by default, all."""
    inputs: InputValues = Field(default_factory=dict)
    cancel_in_progress: bool = False


class Schedule(Trigger):
    cron: str


def _events(value: object) -> object:
    """`on: push`, `on: [push]` and `on: {push: }` all mean `on: {push: {}}`."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        value = dict.fromkeys(value)
    if isinstance(value, dict):
        return {name: {} if trigger is None else trigger for name, trigger in value.items()}
    return value


class Triggers(Section):
    pull_request: Trigger | None = Field(None, alias="pull_request")
    push: Trigger | None = None
    merge_group: Trigger | None = Field(None, alias="merge_group")
    schedule: list[Schedule] = Field(default_factory=list)
    workflow_dispatch: Trigger = Field(Trigger(), alias="workflow_dispatch")
    """`flopgate start` works whether or not this is listed."""


class Input(Section):
    type: Literal["choice", "boolean", "string"] = "string"
    options: list[Text] = Field(default_factory=list)
    default: bool | Text | None = None
    description: str = ""


class Gate(Section):
    labels: OneOrMore[Text]
    required: bool = False
    """While it is closed, the check cannot pass."""
    drafts: bool = False


class Permissions(Section):
    file: str | None = None
    teams: OneOrMore[str] = Field(default_factory=list)
    """Teams of the repository's organisation whose members count as having write access."""
    forks: Literal["approve-each-commit", "label", "never"] = "approve-each-commit"
    quiet_seconds: NonNegativeFloat = 60
    cooldown_minutes: NonNegativeFloat = 0


class Pipeline(Section):
    version: Literal[1]
    name: Text = "flopgate"
    on: Annotated[Triggers, BeforeValidator(_events)] = Triggers(pull_request=Trigger())
    inputs: dict[str, Input] = Field(default_factory=dict)
    gates: dict[str, Gate] = Field(default_factory=dict)
    permissions: Permissions = Permissions()
    aliases: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    """A command of your own, as the commands it stands for. `name word` is a form of `name`."""
    env: Env = Field(default_factory=dict)
    defaults: Defaults = Defaults()
    jobs: dict[str, Job]
