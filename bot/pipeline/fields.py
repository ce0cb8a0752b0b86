"""What every part of the pipeline file's schema is made of."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")


class Section(BaseModel):
    """A mapping in the file. Keys are spelled with hyphens, and unknown ones are errors."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def shorthand(key: str) -> Callable[[object], object]:
    """Lets `container: ubuntu` stand for `container: {image: ubuntu}`."""
    return lambda value: value if isinstance(value, dict | Section) else {key: value}


Text = Annotated[str, BeforeValidator(_as_text)]
OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
Env = dict[str, Text]
Expression = str
"""A whole `${{ }}` where the value is otherwise not text."""
