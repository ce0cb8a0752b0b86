"""Real processes: the `flopgate` command, and a Redis of a test's own."""

import asyncio
import os
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from click.testing import CliRunner

from bot.asyncutil import within
from bot.cli.main import main
from tests.support.needs import require
from tests.support.services import free_ports, redis_program

FLOPGATE = str(Path(sys.executable).with_name("flopgate"))


def free_port():
    return free_ports(1)[0]


def environment(extra):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FLOPGATE_")}
    return inherited | {"FLOPGATE_ENV_FILE": os.devnull} | (extra or {})


class Finished(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


async def flopgate(*arguments, env=None, stdin=b""):
    """Runs a command to its end."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        FLOPGATE, *map(str, arguments), env=environment(env), stdin=pipe, stdout=pipe, stderr=pipe
    )
    output, errors = await process.communicate(stdin)
    return Finished(process.returncode, output.decode(), errors.decode())


async def flopgate_in_thread(*arguments, env, stdin=None):
    """Saves loading the server again. Only the main thread may handle signals."""
    with patch.object(asyncio.SelectorEventLoop, "add_signal_handler"), patch("gc.set_threshold"):
        return await asyncio.to_thread(CliRunner().invoke, main, arguments, stdin, env)


@asynccontextmanager
async def running(*command, env=None, stderr=None):
    process = await asyncio.create_subprocess_exec(
        *map(str, command), env=environment(env), stderr=stderr
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGCONT)
            process.terminate()
            with suppress(TimeoutError):
                await within(process.wait(), 20)
            process.kill()
        await process.wait()


async def listening(port):
    async with asyncio.timeout(60):
        while True:
            with suppress(OSError):
                _, writer = await asyncio.open_connection("127.0.0.1", port)
                return writer.close()
            await asyncio.sleep(0.05)


@asynccontextmanager
async def redis_server(port, *options):
    program = redis_program()
    require(program, "redis-server or valkey-server")
    command = program, "--bind", "127.0.0.1", "--port", port, "--save", "", *options
    async with running(*command) as process:
        await listening(port)
        yield process
