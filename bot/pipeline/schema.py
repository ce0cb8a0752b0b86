"""The schema of the pipeline file, apart from its jobs, and the JSON schema made from it."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from bot.pipeline.fields import (
    MAX_GPUS,
    MAX_MINUTES,
    Env,
    Flag,
    Identifier,
    InsidePath,
    NameRule,
    NonEmptyText,
    NotEmpty,
    OneOrMore,
    Patterns,
    Section,
    ShortForm,
    Text,
    expecting,
)
from bot.pipeline.job import Defaults, Job
from bot.pipeline.messages import quoted

PIPELINE_PATH = ".github/flopgate.yml"
MAX_LABEL_CHARACTERS = 50

InputValue = Annotated[StrictBool | Text, expecting("text, `true` or `false`")]
InputValues = dict[str, InputValue]

_GATE_NAME = NameRule(r"\w[\w-]*", "Use letters, digits, `-` and `_`.")
_ALIAS_NAME = NameRule(
    r"\w[\w-]*( \w[\w-]*)?", "Use one word or two, of letters, digits, `-` and `_`, with no `/`."
)


def _cron(text: str) -> str:
    try:
        if len(text.split()) != 5:
            raise CronSimError("it must have five fields")
        next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError, StopIteration) as error:
        cause = str(error).lower() if isinstance(error, CronSimError) else "it never comes due"
        raise ValueError(
            f"The cron {quoted(text)} is not valid: {cause}. Write minute, hour, day of month, "
            'month and day of week, such as `"0 3 * * *"` for 03:00 UTC.'
        ) from None
    return text


def _label(text: str) -> str:
    if len(text) > MAX_LABEL_CHARACTERS:
        limit = f"GitHub's {MAX_LABEL_CHARACTERS} characters"
        raise ValueError(f"The label {quoted(text)} is over {limit}. Shorten it.")
    return text


def _command(text: str) -> str:
    if not re.match(r"/?\s*[^/\s]", text):
        raise ValueError(f"{quoted(text)} is no command. Write one, such as `rerun-failed-ci`.")
    return text


class Trigger(Section):
    branches: Patterns | None = None
    """The branch pushed to, or the base branch of a pull request or merge group."""
    branches_ignore: Patterns | None = None
    paths: Patterns | None = None
    """Run only if a changed file matches."""
    paths_ignore: Patterns | None = None
    """Skip if every changed file matches."""
    gates: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """Optional gates that count as open. On a pull request only labels open a gate."""
    jobs: Annotated[OneOrMore[NonEmptyText], NotEmpty] | None = None
    """Globs of the job ids to run; by default, all."""
    inputs: InputValues = Field(default_factory=dict)
    """Values that take the place of the inputs' defaults."""
    cancel_in_progress: Flag = False
    """A new run cancels the one before it."""


class Push(Trigger):
    tags: Patterns | None = None
    """The tag pushed. Tags start no run unless this or `tags-ignore` is given."""
    tags_ignore: Patterns | None = None

    @property
    def takes_tags(self) -> bool:
        return self.tags is not None or self.tags_ignore is not None

    @property
    def takes_branches(self) -> bool:
        """As in Actions, a trigger that filters only tags is not for branches."""
        return not self.takes_tags or self.branches is not None or self.branches_ignore is not None


class Schedule(Trigger):
    cron: Annotated[str, AfterValidator(_cron)]
    """Minute, hour, day of month, month and day of week, in UTC."""


def _events(value: object) -> object:
    """`on: push`, `on: [push]` and `on: {push: }` all mean `on: {push: {}}`."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        value = dict.fromkeys(value)
    if isinstance(value, dict):
        return {name: {} if trigger is None else trigger for name, trigger in value.items()}
    return value


def _event_names(triggers: JsonSchemaValue) -> JsonSchemaValue:
    name = {"enum": [event for event in triggers["properties"] if event != "schedule"]}
    return {"anyOf": [name, {"type": "array", "items": name}]}


class Triggers(Section):
    pull_request: Trigger | None = Field(None, alias="pull_request")
    push: Push | None = None
    merge_group: Trigger | None = Field(None, alias="merge_group")
    schedule: OneOrMore[Schedule] = Field(default_factory=list)
    workflow_dispatch: Annotated[Trigger, ShortForm(lambda _: {"type": "null"})] = Field(
        Trigger(), alias="workflow_dispatch"
    )
    """`flopgate start` works whether or not this is listed."""


class Input(Section):
    type: Literal["choice", "boolean", "string"] = "string"
    options: list[Text] = Field(default_factory=list)
    """What a `choice` may be."""
    default: InputValue | None = None
    """Without one: the first option, `false`, or empty text."""
    description: Text = ""


class Gate(Section):
    labels: Annotated[OneOrMore[Annotated[NonEmptyText, AfterValidator(_label)]], NotEmpty]
    """The gate is open while the pull request has all of these."""
    required: Flag = False
    """While it is closed, the check cannot pass."""
    drafts: Flag = False
    """It also opens on a draft."""


class Permissions(Section):
    file: InsidePath | None = None
    """A JSON file of rights for people without write access."""
    teams: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """Teams of the repository's organisation whose members count as having write access."""
    forks: Literal["approve-each-commit", "label", "never"] = "approve-each-commit"
    """With `label`, one approval lasts for later pushes."""
    quiet_seconds: Annotated[
        float, Field(ge=0, le=86_400), expecting("a number from 0 to 86400")
    ] = 60
    """How old a fork's head must be for an approval that does not name it."""
    cooldown_minutes: Annotated[
        float, Field(ge=0, le=MAX_MINUTES), expecting(f"a number from 0 to {MAX_MINUTES}")
    ] = 0
    """The least time between runs that a person without write access starts."""


class ActionsRunner(Section):
    labels: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """A workflow's job is served if its `runs-on` asks for no other label than these."""
    group: NonEmptyText | None = None
    """The organisation's runner group to register in."""
    runs_on: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """Labels that Flopgate's machine must all have."""
    gpus: Annotated[
        Annotated[int, Field(ge=0, le=MAX_GPUS)] | Literal["all"],
        expecting(f"a whole number from 0 to {MAX_GPUS}, or `all`"),
    ] = "all"
    """How many GPUs the job has to itself. With `all` it has the whole machine."""
    gate: NonEmptyText | None = None
    """On a pull request, the job runs only while this gate is open."""


class Pipeline(Section):
    """The file `.github/flopgate.yml`."""

    version: Annotated[Literal[1], BeforeValidator(lambda v: 1 if v == "1" else v), expecting("1")]
    name: NonEmptyText = "flopgate"
    on: Annotated[Triggers, BeforeValidator(_events), ShortForm(_event_names)] = Triggers(
        pull_request=Trigger()
    )
    """What starts a run; by default, pull requests."""
    inputs: dict[Identifier, Input] = Field(default_factory=dict)
    """Values that a command, a schedule or `flopgate start` can set."""
    gates: dict[Annotated[str, AfterValidator(_GATE_NAME)], Gate] = Field(default_factory=dict)
    """Sets of labels that let jobs run."""
    permissions: Permissions = Permissions()
    """Who may start runs."""
    priority_labels: OneOrMore[NonEmptyText] = Field(default_factory=list)
    """A pull request with one of these labels goes ahead in the queue."""
    aliases: dict[
        Annotated[str, AfterValidator(_ALIAS_NAME)],
        Annotated[OneOrMore[Annotated[Text, AfterValidator(_command)]], NotEmpty],
    ] = Field(default_factory=dict)
    """A command of your own, as the commands it stands for. `name word` is a form of `name`."""
    env: Env = Field(default_factory=dict)
    """Variables for every job."""
    defaults: Defaults = Defaults()
    actions_runners: list[ActionsRunner] = Field(default_factory=list)
    """The jobs of Actions workflows that run on Flopgate's machines. Read on the default branch."""
    jobs: dict[str, Job] = Field(default_factory=dict)


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Editors insert a key's default, which helps only if it is a single value."""
        generated = super().default_schema(schema)
        if not isinstance(generated.get("default"), str | int | float):
            generated.pop("default", None)
        return generated


def json_schema() -> str:
    """For completion in editors. `flopgate check` finds more mistakes than it does."""
    schema = Pipeline.model_json_schema(schema_generator=_ForEditors)
    return json.dumps({"$schema": _ForEditors.schema_dialect, **schema}, indent=2) + "\n"
