"""The shells in the job's container, which the runner commands through named pipes.

Each side has one, which waits for its step. Another lists and signals processes meanwhile.
"""

import asyncio
import os
import uuid
from asyncio import StreamReader, StreamReaderProtocol, WriteTransport
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from bot.runner.errors import MachineError
from bot.runner.executors.base import answer_within

CONTROL = "control"
ANSWER_SECONDS = 30
_MAX_ANSWER_BYTES = 2**24


def entry_script(pipes: Path, sides: int) -> str:
    """The container's first process. It ends when the runner closes its pipes, or dies.

    The shells form a pipeline, since what is started with `&` would ignore SIGINT for good.
    Their errors are dropped, since bash quotes a command that was killed, with its secrets.
    """
    return f"""\
[ $$ = 1 ] || {{ echo "The container must have a process namespace of its own."; exit 1; }}
trap exit TERM
until [ -p {pipes}/{CONTROL}.in ]; do sleep 0.02 2>/dev/null || sleep 1; done
trap - TERM
serve() {{ exec /bin/sh <{pipes}/$1.in >{pipes}/$1.out 2>/dev/null; }}
{"".join(f"serve {side} | " for side in range(sides))}\
{{ trap : HUP INT TERM; (serve {CONTROL}); kill -9 -1; exit 0; }}
"""


@dataclass
class Shell:
    _orders: WriteTransport
    _answers: StreamReader
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def open(cls, pipes: Path, name: str) -> Self:
        """It does not wait for the other end."""
        loop, answers = asyncio.get_running_loop(), StreamReader(_MAX_ANSWER_BYTES)
        incoming = os.fdopen(make_pipe(pipes / f"{name}.out"), "rb", 0)
        await loop.connect_read_pipe(lambda: StreamReaderProtocol(answers), incoming)
        # asyncio takes a pipe that it can read for closed, so that is left to another descriptor.
        reader = make_pipe(pipes / f"{name}.in")
        outgoing = os.fdopen(os.open(f"/proc/self/fd/{reader}", os.O_WRONLY), "wb", 0)
        orders, _ = await loop.connect_write_pipe(asyncio.Protocol, outgoing)
        return cls(orders, answers)

    def start(self, script: str) -> asyncio.Task[tuple[int, str]]:
        """Its exit code and its output. The shell does one at a time."""
        return asyncio.create_task(self._run(script))

    async def ask(self, script: str, seconds: float = ANSWER_SECONDS) -> str:
        return (await answer_within(self._run(script), seconds))[1]

    @property
    def has_ended(self) -> bool:
        return self._answers.at_eof()

    async def _run(self, script: str) -> tuple[int, str]:
        """The marks tell its answer from that of a script which nobody waited for."""
        mark = uuid.uuid4().hex
        async with self._turn:
            self._orders.write(os.fsencode(f"echo {mark}\n{script}\necho {mark} $?\n"))
            try:
                await self._answers.readuntil(f"{mark}\n".encode())
                output = await self._answers.readuntil(f"{mark} ".encode())
                code = int(await self._answers.readline())
            except (asyncio.IncompleteReadError, asyncio.LimitOverrunError, ValueError):
                raise MachineError("The job's container has ended.") from None
        return code, os.fsdecode(output).removesuffix(f"{mark} ")


def make_pipe(path: Path) -> int:
    """Its reading end. Any user can open it as soon as it has its name."""
    os.mkfifo(new := path.with_name(f".{path.name}"))
    new.chmod(0o666)
    return os.open(new.rename(path), os.O_RDONLY | os.O_NONBLOCK)
