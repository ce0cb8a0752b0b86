"""Runs `flopgate` as an operator does: a process of its own, with the server's settings."""

import asyncio
import os
import sys
from subprocess import PIPE, CompletedProcess

from tests.support.needs import ROOT


async def flopgate(world, *arguments, stdin=b""):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bot", *arguments),
        cwd=ROOT,
        env=os.environ | world.environment,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
    )
    output, errors = await process.communicate(stdin)
    return CompletedProcess(arguments, process.returncode, output.decode(), errors.decode())
