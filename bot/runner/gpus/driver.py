"""What both vendors' modules share: a GPU's readings, and running a tool that may hang."""

import asyncio
import contextlib
import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.asyncutil import uninterrupted, within

DRIVER_SECONDS = 30.0
_DYING_SECONDS = 1
_MAX_OUTPUT_BYTES = 2**22

# A process that is stuck in the kernel outlives SIGKILL. Asking again would pile up more of them.
_stuck: dict[tuple[str, ...], asyncio.subprocess.Process] = {}


class DriverError(Exception):
    """The message is a sentence for the operator."""


class NoDevicesError(DriverError):
    pass


@dataclass(frozen=True)
class GpuReading:
    used_bytes: int = 0
    total_bytes: int = 0
    uncorrected_errors: int = 0
    """Since the GPU was last reset."""
    computing: Sequence[int] = ()
    """The ids of the processes that compute on it."""
    ownerless: bool = False
    """Whether it is certain that no process at all uses it."""
    busy_percent: int | None = None
    error: str = ""
    """Why it cannot be read."""


@dataclass(frozen=True)
class ToolOutput:
    code: int
    output: str
    errors: str

    @property
    def last_line(self) -> str:
        lines = (self.errors.strip() or self.output.strip()).splitlines()
        return lines[-1][:300].rstrip(".") if lines else f"exit code {self.code}"


async def query(name: str, *argv: str) -> ToolOutput:
    try:
        return await run_tool(argv, DRIVER_SECONDS)
    except TimeoutError:
        raise DriverError(f"{name} does not answer within {DRIVER_SECONDS:g} seconds.") from None
    except OSError as error:
        raise DriverError(f"{name} cannot be asked: {error}.") from error


async def run_tool(argv: Sequence[str], seconds: float, env: Mapping[str, str] = {}) -> ToolOutput:
    """Runs a program that may hang or crash, and leaves nothing of it. Raises TimeoutError."""
    key = (*argv, *env.values())
    if key in _stuck and _stuck[key].returncode is None:
        raise TimeoutError
    # Files, since a pipe would stay open for as long as any child of the program lives.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = await asyncio.create_subprocess_exec(
            *argv,
            env={**os.environ, **env},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            code = await within(process.wait(), seconds)
        finally:
            await uninterrupted(_end(process))
            if process.returncode is None:
                _stuck[key] = process
        return ToolOutput(code, _text(output.fileno()), _text(errors.fileno()))


async def _end(process: asyncio.subprocess.Process) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError, TimeoutError):
            os.killpg(process.pid, number)
            await within(process.wait(), _DYING_SECONDS)


def _text(descriptor: int) -> str:
    return os.pread(descriptor, _MAX_OUTPUT_BYTES, 0).decode(errors="replace")


def visible_positions(variable: str | None, uuids: Sequence[str]) -> list[int]:
    """As CUDA and ROCm read it: indexes or beginnings of UUIDs, up to the first that is neither."""
    if variable is None:
        return list(range(len(uuids)))
    chosen: list[int] = []
    for entry in map(str.strip, variable.lower().split(",")):
        named = [n for n, uuid in enumerate(uuids) if names_gpu(entry, n, uuid)]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def names_gpu(name: str, index: int | None, identity: str) -> bool:
    if name.isdigit():
        return name == str(index)
    return bool(name) and identity.lower().startswith(name.lower())
