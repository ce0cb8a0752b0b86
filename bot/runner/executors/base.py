"""The executor interface, and the signalling and output handling that its two kinds share."""

import asyncio
import fcntl
import os
import re
import shlex
import signal
import sys
import termios
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from bot.asyncutil import within
from bot.runner.errors import MachineError

T = TypeVar("T")

KILL_SECONDS = 30
_POLL_SECONDS = 0.05
_SHELL_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

OutputSink = Callable[[bytes], None]
SendSignal = Callable[[int], Awaitable[bool]]
"""Sends a signal to some processes, and tells whether there were any. Signal 0 only checks."""


@dataclass(frozen=True)
class JobFolders:
    workspace: Path
    temp: Path
    steps: Path
    """The scripts, and the environment files."""
    tool_cache: Path


@dataclass(frozen=True)
class ProcessSpec:
    argv: list[str]
    cwd: Path
    env: dict[str, str]


class Executor(Protocol):
    """Runs the steps of one side of a job, and ends what they leave running."""

    search_path: str
    """The PATH that steps start with."""

    async def start(self) -> None: ...

    async def run(self, spec: ProcessSpec, output: OutputSink) -> int:
        """Returns the exit code. Cancelling it stops this step's processes gently.

        What the step leaves in the background lives on, and still writes to `output`.
        """

    async def background(self) -> list[str]:
        """The commands that earlier steps left running."""

    async def stop_background(self) -> None:
        """Ends as many of them as it can while further steps stay possible."""

    async def share_files(self) -> None:
        """Lets the runner read and delete what the steps wrote, as whichever user."""

    async def stop(self) -> None:
        """Ends every process and container gently, or raises MachineError. May be repeated."""


async def answer_within(request: Awaitable[T], seconds: float) -> T:
    """The container's shell is the job's to replace, so it may never answer."""
    try:
        return await within(request, seconds)
    except TimeoutError:
        raise MachineError("The job's container does not answer.") from None


def shell_assignments(env: Mapping[str, str]) -> list[str]:
    """Quoted, for `export`. A shell knows no other names, and every step starts in one."""
    return [f"{name}={shlex.quote(env[name])}" for name in filter(_SHELL_NAME.fullmatch, env)]


async def terminate_then_kill(send: SendSignal, grace_seconds: float) -> None:
    if not await send(signal.SIGTERM) or await signal_until_gone(send, 0, grace_seconds):
        return
    if not await signal_until_gone(send, signal.SIGKILL, KILL_SECONDS):
        raise MachineError("A process of the job survived SIGKILL.")


async def signal_until_gone(send: SendSignal, number: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while await send(number):
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True


class OutputPipe:
    """Carries a step's output for as long as any of its processes holds the other end."""

    def __init__(self, reader: int, writer: int, output: OutputSink) -> None:
        self.writer = writer
        self._reader: int | None = reader
        self._output = output
        os.set_blocking(reader, False)
        asyncio.get_running_loop().add_reader(reader, self._read)

    def end_step(self) -> None:
        """Delivers all that the step wrote, without waiting for what it left in the background."""
        os.close(self.writer)
        self._drain()

    def close(self) -> None:
        self._drain()
        if self._reader is not None:
            asyncio.get_running_loop().remove_reader(self._reader)
            os.close(self._reader)
            self._reader = None

    def _drain(self) -> None:
        if self._reader is not None:
            count = fcntl.ioctl(self._reader, termios.FIONREAD, bytes(4))
            if waiting := int.from_bytes(count, sys.byteorder):
                self._read(waiting)

    def _read(self, size: int = 2**16) -> None:
        assert self._reader is not None
        try:
            data = os.read(self._reader, size)
        except BlockingIOError:
            return
        if data:
            self._output(data)
        else:
            self.close()
