"""The field types and the base class that the pipeline file's schema is made of."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    StrictBool,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError

from bot.pipeline.expressions import as_text
from bot.pipeline.expressions.parser import OPEN, whole_source
from bot.pipeline.globs import check_pattern
from bot.pipeline.messages import quoted

T = TypeVar("T")

MAX_MINUTES = 30 * 24 * 60
MAX_GPUS = 1024
MAX_LEGS = 256
MAX_IDENTIFIER_CHARACTERS = 100


class Section(BaseModel):
    """A mapping in the file. Keys are spelled with hyphens, and unknown ones are errors."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )


@dataclass(frozen=True)
class ShortForm:
    """Adds a shorthand to the JSON schema, made from the schema of the full form."""

    short_form: Callable[[JsonSchemaValue], JsonSchemaValue]

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        full = handler(core)
        return {"anyOf": [self.short_form(handler.resolve_ref_schema(full)), full]}


def shorthand(key: str) -> BeforeValidator:
    """Lets `container: ubuntu` stand for `container: {image: ubuntu}`."""
    return BeforeValidator(
        lambda value: value if isinstance(value, dict | Section) else {key: value}
    )


def expecting(what: str) -> WrapValidator:
    """One plain error, in place of one for each member of a union."""

    def validate(value: object, handler: Callable[[object], object]) -> object:
        try:
            result = handler(value)
        except ValidationError:
            raise PydanticCustomError("expected", what) from None
        if isinstance(value, bool) and type(result) in (int, float):
            raise PydanticCustomError("expected", what)
        return result

    return WrapValidator(validate)


@dataclass(frozen=True)
class NameRule:
    """The rule for one kind of name."""

    pattern: str
    advice: str

    def problem(self, name: str) -> str | None:
        if len(name) > MAX_IDENTIFIER_CHARACTERS:
            return f"{quoted(name)} is over {MAX_IDENTIFIER_CHARACTERS} characters. Shorten it."
        if not re.fullmatch(self.pattern, name, re.ASCII):
            return f"{quoted(name)} is not a valid name here. {self.advice}"
        return None

    def __call__(self, name: str) -> str:
        if problem := self.problem(name):
            raise ValueError(problem)
        return name


IDENTIFIER = NameRule(
    r"[A-Za-z_][\w-]*", "Use letters, digits, `-` and `_`, and start with a letter or `_`."
)
_ENV_NAME = NameRule(r"[A-Za-z_]\w*", "Use letters, digits and `_`, and do not start with a digit.")
_ABSOLUTE = re.compile(
    r"[/\\~]|[A-Za-z]:[/\\]|\$\{\{\s*(github\.workspace|runner\.temp|runner\.tool_cache)\s*\}\}"
)


def _scalar_as_text(value: object) -> object:
    return as_text(value) if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _one_a_line(value: object) -> object:
    """Actions takes a list of paths as a block of text."""
    if isinstance(value, str) and "\n" in value:
        return [line.strip() for line in value.split("\n") if line.strip()]
    return value


def _not_empty(value: str | list[Any]) -> str | list[Any]:
    if not (value.strip() if isinstance(value, str) else value):
        raise PydanticCustomError("empty", "empty")
    return value


def _whole_expression(text: str) -> str:
    if whole_source(text) is None:
        raise ValueError("not an expression")
    return text


def inside_checkout(path: str) -> str:
    body = path.removeprefix("!")
    if _ABSOLUTE.match(body) or ".." in re.split(r"[/\\]", body):
        raise ValueError(
            f"The path {quoted(path)} can lead outside the checkout. "
            "Write it from the repository's root, with no leading `/` or `~` and no `..`."
        )
    return path


def known_shell(shell: str) -> str:
    if shell not in ("bash", "sh", "python") and "{0}" not in shell:
        raise ValueError(
            f"There is no shell {quoted(shell)}. Use `bash`, `sh`, `python`, "
            "or a command with `{0}` where the script's path goes, such as `zsh -e {0}`."
        )
    try:
        shlex.split(shell)
    except ValueError as error:
        raise ValueError(f"The shell {quoted(shell)} cannot be read: {error}.") from None
    return shell


def _can_match(patterns: list[str]) -> list[str]:
    if all(pattern.startswith("!") for pattern in patterns):
        raise ValueError('Every pattern starts with `!`, so nothing matches. Put `"**"` first.')
    return patterns


NotEmpty = AfterValidator(_not_empty)
OneOrMore = Annotated[list[T], BeforeValidator(_as_list), ShortForm(lambda many: many["items"])]

Text = Annotated[
    str, BeforeValidator(_scalar_as_text), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
NonEmptyText = Annotated[Text, NotEmpty]
TextOrNothing = Annotated[
    Text,
    BeforeValidator(lambda value: "" if value is None else value),
    WithJsonSchema({"type": ["string", "number", "boolean", "null"]}),
]
Expression = Annotated[
    str,
    AfterValidator(_whole_expression),
    WithJsonSchema({"type": "string", "pattern": r"^\$\{\{[\s\S]*\}\}\s*$"}),
]
"""A whole `${{ }}` where the value is otherwise not text."""

Flag = Annotated[StrictBool, expecting("`true` or `false`")]
FlagOrExpression = Annotated[StrictBool | Expression, expecting("`true`, `false` or one `${{ }}`")]
Count = Annotated[int, Field(ge=1, le=10_000), expecting("a whole number from 1 to 10000")]
_Minutes = Annotated[float, Field(gt=0, le=MAX_MINUTES)]
Minutes = Annotated[_Minutes, expecting(f"a number above 0, up to {MAX_MINUTES}")]
MinutesOrExpression = Annotated[
    _Minutes | Expression, expecting(f"a number above 0, up to {MAX_MINUTES}, or one `${{{{ }}}}`")
]

Identifier = Annotated[str, AfterValidator(IDENTIFIER)]
Env = dict[Annotated[str, AfterValidator(_ENV_NAME)], TextOrNothing]
NamedValues = dict[Identifier, TextOrNothing]
Shell = Annotated[str, AfterValidator(lambda text: text if OPEN in text else known_shell(text))]

InsidePath = Annotated[NonEmptyText, AfterValidator(inside_checkout)]
InsidePaths = Annotated[OneOrMore[InsidePath], BeforeValidator(_one_a_line)]
Patterns = Annotated[
    OneOrMore[Annotated[Text, AfterValidator(check_pattern)]],
    BeforeValidator(_one_a_line),
    NotEmpty,
    AfterValidator(_can_match),
]
