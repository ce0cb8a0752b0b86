"""Performs a command's operations: through the API, or on the database as the local user."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import wraps
from getpass import getuser
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import click

from bot.cli.process import run_until_signalled
from bot.operations.base import InvalidArgumentError, LocalServer, OperationError, Operator, Server
from bot.operations.endpoints import ENDPOINTS, Endpoint, Operation
from bot.settings import Settings, SettingsError, StorageSettings, from_environment
from bot.store.database import Store, configured_store
from bot.store.errors import StoreError
from bot.store.queries.secrets import EncryptionError

if TYPE_CHECKING:
    from bot.cli.api_client import ApiClient

P = ParamSpec("P")
S = TypeVar("S", bound=Server)
T = TypeVar("T")

REMOTE_VARIABLES = ("FLOPGATE_SERVER", "FLOPGATE_API_TOKEN")


def is_remote() -> bool:
    return bool(os.environ.get("FLOPGATE_API_TOKEN", "").strip())


@contextmanager
def reported() -> Iterator[None]:
    """Shows the errors of operations as click shows its own."""
    try:
        yield
    except InvalidArgumentError as error:
        named = {each.name: each for each in click.get_current_context().command.params}
        param = named.get(error.argument)
        hint = None if param else error.argument
        raise click.BadParameter(str(error), param=param, param_hint=hint) from error
    except (OperationError, SettingsError, StoreError, EncryptionError) as error:
        raise click.ClickException(str(error)) from error


def operator_command(command: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    """Makes an async function a plain one, whose errors are reported."""

    async def finished(work: Awaitable[T]) -> list[T]:
        return [await work]

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with reported():
            result = run_until_signalled(finished(command(*args, **kwargs)))
        if result is None:
            raise click.Abort
        return result[0]

    return run


class Client:
    """The server that this command is for. What loads slowly is imported only if it is used."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self._local: Server | None = None
        self._remote: ApiClient | None = None

    async def use_api(self, address: str, token: str) -> None:
        from bot.cli.api_client import ApiClient

        self._remote = await self._stack.enter_async_context(ApiClient.connect(address, token))

    async def call(self, operation: Operation[S, P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        endpoint = ENDPOINTS[operation]
        arguments = endpoint.bind(*args, **kwargs)
        result: T
        if self._remote:
            result = await self._remote.call(endpoint, arguments)
        else:
            server = await self._open(endpoint)
            result = await endpoint.function(server, local_operator(), **dict(arguments))
        return result

    async def _open(self, endpoint: Endpoint) -> Server:
        if endpoint.asks_github:
            from bot.engine.services import open_services

            services = open_services(from_environment(Settings))
            self._local = await self._stack.enter_async_context(services)
        elif self._local is None:
            store = await self._stack.enter_async_context(server_store())
            self._local = LocalServer(server_settings(), store)
        return self._local


@asynccontextmanager
async def connect() -> AsyncIterator[Client]:
    """FLOPGATE_SERVER alone is a runner's setting, and may be set on the server's own machine."""
    address, token = (os.environ.get(name, "").strip() for name in REMOTE_VARIABLES)
    if token and not address:
        raise OperationError("FLOPGATE_API_TOKEN is set, so FLOPGATE_SERVER must name its server.")
    async with AsyncExitStack() as stack:
        client = Client(stack)
        if token:
            await client.use_api(address, token)
        yield client


def perform(operation: Operation[S, P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs one operation, and returns once its change is stored."""

    async def call() -> T:
        async with connect() as client:
            return await client.call(operation, *args, **kwargs)

    return operator_command(call)()


def local_operator() -> Operator:
    try:
        return Operator(os.environ.get("SUDO_USER") or getuser(), "cli")
    except (KeyError, OSError):  # In a container, a user may have no name.
        return Operator(f"uid {os.getuid()}", "cli")


def server_settings() -> StorageSettings:
    with reported():
        return from_environment(StorageSettings)


@asynccontextmanager
async def server_store() -> AsyncIterator[Store]:
    settings = server_settings()
    if not (settings.database_url or (settings.data_dir / "flopgate.db").exists()):
        click.echo(
            f"Making a new database in {settings.data_dir}. A server that is already running does "
            "not use it: give this command that server's settings.",
            err=True,
        )
    async with configured_store(settings) as store:
        yield store
