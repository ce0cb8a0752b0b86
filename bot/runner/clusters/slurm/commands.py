"""Runs Slurm's commands, and reads their tables."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from bot.asyncutil import in_thread
from bot.runner.clusters.base import ClusterError

COMMAND_SECONDS = 60
# The first are the runner's own. The others would filter what is listed or cancelled.
_UNWANTED_VARIABLES = ("FLOPGATE_", "SQUEUE_", "SINFO_", "SCANCEL_")


class CommandError(ClusterError):
    """A command ran, and failed."""


async def run(*argv: str, stdin: str = "", env: Mapping[str, str] = {}) -> str:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_UNWANTED_VARIABLES)}
    try:
        done = await in_thread(
            lambda: subprocess.run(
                argv,
                input=stdin,
                env=kept | dict(env),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=COMMAND_SECONDS,
            )
        )
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{argv[0]} does not end within {COMMAND_SECONDS} seconds.") from None
    except OSError as error:
        raise ClusterError(f"{argv[0]} cannot be run: {error.strerror}.") from error
    if done.returncode:
        said = " ".join(done.stderr.replace(f"{argv[0]}: error: ", "").split())[-500:]
        raise CommandError(f"{argv[0]} failed: {said.rstrip('.')}.")
    return done.stdout


async def table(command: str, fields: Sequence[str], *options: str) -> list[list[str]]:
    """Of sinfo or squeue. Only the last field may hold a `|`."""
    columns = ",".join(f"{field}:|" for field in fields)
    output = await run(command, "--noheader", f"--Format={columns}", *options)
    rows = (line.removesuffix("|").split("|", len(fields) - 1) for line in output.splitlines())
    return [[cell.strip() for cell in row] for row in rows if len(row) == len(fields)]


def is_time(cell: str) -> bool:
    """Not `None` or `N/A`."""
    return any(map(str.isdigit, cell))
