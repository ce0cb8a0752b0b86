"""Gives an operation its route and its role, and works out its messages from its signature."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model
from pydantic_core import PydanticSerializationError, to_json

from bot.operations.base import (
    Download,
    ForbiddenError,
    InvalidArgumentError,
    Operator,
    Server,
    beyond_reach,
)
from bot.store.queries.api_tokens import Role

API_ROOT = "/api/v1"

P = ParamSpec("P")
S = TypeVar("S", bound=Server)
T = TypeVar("T")
Operation = Callable[Concatenate[S, Operator, P], Awaitable[T]]


@dataclass(frozen=True)
class Endpoint:
    """An operation as the API offers it. Arguments outside the path are the query, or the body."""

    method: str
    path: str
    role: Role
    whole_server: bool
    """It concerns more than one repository, so a token that is limited to some may not use it."""
    function: Callable[..., Awaitable[Any]]

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PUT")

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @property
    def asks_github(self) -> bool:
        return next(iter(self.signature.parameters.values())).annotation is not Server

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _server, _by, *parameters = self.signature.parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in parameters
        }
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        return create_model(self.function.__name__, __config__=config, **fields)

    @cached_property
    def result(self) -> TypeAdapter[Any] | None:
        """None for a download."""
        kind = self.signature.return_annotation
        return None if kind is Download else TypeAdapter(kind)

    def authorise(self, by: Operator) -> None:
        if not by.role.includes(self.role):
            raise ForbiddenError(
                f"The token {by.name} has the role {by.role}, and this needs {self.role}."
            )
        if self.whole_server and by.is_limited:
            raise ForbiddenError(f"{beyond_reach(by)} This concerns the whole server.")

    def validate(self, given: dict[str, Any]) -> BaseModel:
        for name, value in given.items():
            if value == "" and f"{{{name}}}" in self.path:
                raise InvalidArgumentError(name, "it is empty")
            try:
                to_json(value)
            except PydanticSerializationError:  # A shell can pass any bytes.
                raise InvalidArgumentError(name, "it is not UTF-8 text") from None
        try:
            return self.arguments.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]  # Its own text would quote the value, perhaps a secret.
            message = first["msg"].removeprefix("Value error, ")
            raise InvalidArgumentError(str(first["loc"][0]), message) from None

    def bind(self, *args: Any, **kwargs: Any) -> BaseModel:
        """The arguments that follow the server and the operator, validated."""
        _server, _by, *given = self.signature.bind(None, None, *args, **kwargs).arguments.items()
        return self.validate(dict(given))


ENDPOINTS: dict[Callable[..., Awaitable[Any]], Endpoint] = {}
"""By operation, for the modules that have been imported."""


def operation(
    route: str, role: Role, *, whole_server: bool = False
) -> Callable[[Operation[S, P, T]], Operation[S, P, T]]:
    """The role and the arguments are checked at each call, whatever channel it comes through."""

    def mark(function: Operation[S, P, T]) -> Operation[S, P, T]:
        method, path = route.split()
        endpoint = Endpoint(method, path, role, whole_server, function)

        @wraps(function)
        async def checked(server: S, by: Operator, /, *args: P.args, **kwargs: P.kwargs) -> T:
            endpoint.authorise(by)
            result: T = await endpoint.function(server, by, **dict(endpoint.bind(*args, **kwargs)))
            return result

        ENDPOINTS[checked] = endpoint
        return checked

    return mark
