"""The runner's end of the socket on which a side's process announces its timed calls."""

import asyncio
import json
import os
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import BaseModel, Field, ValidationError

from bot.asyncutil import cancel, in_thread
from bot.runner import files
from bot.runner.benchmark import flopgate_bench
from bot.runner.benchmark.causes import Kernel
from bot.runner.executors.base import JobFolders

MAX_MESSAGE_BYTES = 4 * 2**20

# It hides any other module of its name, so it first runs that one.
_SITE_CUSTOMIZE = """\
import os, sys
_path, _own = sys.path[:], sys.modules.pop("sitecustomize")
sys.path[:] = [each for each in _path if each != os.path.dirname(__file__)]
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = _own
finally:
    sys.path.insert(0, os.path.dirname(__file__))
if sys.version_info >= (3, 8):
    __import__("flopgate_bench")._install()
"""

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class CallEndedError(Exception):
    """The process left a call before it was told to: it died, or the function raised."""


class Reply(BaseModel):
    """A process's answer to an order."""

    bursts: int = Field(0, le=100)
    """How many it suggests."""
    waits: bool = False
    """The function waits for the GPU."""
    returned: list[Seconds] = Field(default_factory=list)
    """What the script is given."""
    seconds: Seconds | None = None
    launch: Seconds | None = None
    kernels: list[Kernel] | None = None


class _Greeting(BaseModel):
    name: str = ""
    is_named: bool = False
    is_tuning: bool = False
    is_exiting: bool = False


@dataclass
class Call:
    """A call of `measure` or `do_bench`. Its process waits for each order."""

    name: str
    is_named: bool
    """By the script, in `measure`."""
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    async def order(self, do: str, **values: Any) -> Reply:
        try:
            self._writer.write(_line({"do": do, **values}))
            return Reply.model_validate_json(await self._reader.readline())
        except (ValidationError, ValueError, OSError) as error:
            raise CallEndedError from error


class CallHandler(Protocol):
    async def on_call(self, call: Call) -> None: ...

    async def on_exit(self) -> None:
        """A process that has made calls has run its script. It exits when this returns."""


@dataclass
class _Listener:
    handler: CallHandler
    tuning: asyncio.Lock
    names: Counter[str] = field(default_factory=Counter)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.tasks.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self.tasks.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(CallEndedError, ValueError, OSError):
            greeting = _Greeting.model_validate_json(await reader.readline())
            if greeting.is_tuning:
                async with self.tuning:
                    writer.write(_line({}))
                    await reader.read(1)
                return
            if greeting.is_exiting:
                await self.handler.on_exit()
                writer.write(_line({}))
                return
            self.names[name := greeting.name[:300]] += 1
            name += f" #{self.names[name]}" if self.names[name] > 1 else ""
            await self.handler.on_call(Call(name, greeting.is_named, reader, writer))


@asynccontextmanager
async def listening(
    actual: JobFolders,
    seen: JobFolders,
    handler: CallHandler,
    tuning: asyncio.Lock,
) -> AsyncIterator[Path]:
    """Yields the folder with `flopgate_bench` and the socket, as the side's steps see it."""
    # Unpredictable, so that an earlier step cannot leave a link in its place.
    folder = actual.steps / f"bench-{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    folder.chmod(0o755)
    files.create_shared(folder / "flopgate_bench.py", Path(flopgate_bench.__file__).read_text())
    files.create_shared(folder / "sitecustomize.py", _SITE_CUSTOMIZE)
    listener, path = _Listener(handler, tuning), folder / flopgate_bench.SOCKET
    descriptor = os.open(folder, os.O_RDONLY)
    try:  # A socket's path has about 100 bytes at most.
        short = path if len(bytes(path)) < 100 else f"/proc/self/fd/{descriptor}/{path.name}"
        server = await asyncio.start_unix_server(listener.accept, short, limit=MAX_MESSAGE_BYTES)
    finally:
        os.close(descriptor)
    try:
        path.chmod(0o666)  # A container's user may be any.
        yield seen.steps / folder.name
    finally:
        server.close()
        await cancel(*listener.tasks)
        with suppress(OSError):
            await in_thread(files.remove, folder)


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"
