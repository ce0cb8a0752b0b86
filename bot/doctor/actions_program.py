"""Checks GitHub's runner program on a machine, and the commands that its jobs need."""

import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.asyncutil import in_thread
from bot.doctor.finding import TIMEOUT_SECONDS, Finding, Level, cause_of
from bot.runner.actions.program import LISTENER, link_into
from bot.runner.gpus.driver import run_tool

_UNPACK = "Unpack this machine's build from https://github.com/actions/runner/releases"


class StartError(Exception):
    """A program does not start. The message says why."""


async def examine_program(folder: Path, *, host_jobs: bool) -> AsyncIterator[Finding]:
    if (folder / LISTENER).is_file():
        yield await _listener(folder)
        for finding in await _nodes(folder):
            yield finding
    else:
        fix = f"Name the folder that has run.sh. Or: {_UNPACK}"
        yield Finding("fault", "program", f"{folder} has no {LISTENER}.", fix)
    yield _command("bash", "fault", "no job can be admitted", "Install bash.")
    yield _command(
        "docker",
        "skipped" if host_jobs else "warning",
        "Actions jobs with a `container`, `services` or a Docker action fail",
        "Install Docker's command line, and put it on the runner's PATH.",
    )


async def _listener(folder: Path) -> Finding:
    """The program writes beside itself whenever it starts, so a linked copy is started."""
    with TemporaryDirectory(prefix="flopgate-doctor-") as root:
        try:
            await in_thread(link_into, Path(root), folder)
        except OSError as error:
            fix = f"Let this user read all of {folder}, and leave room in TMPDIR."
            return Finding("fault", "program", f"It cannot be copied: {error}", fix)
        try:
            version = await _version_of(Path(root, LISTENER))
        except StartError as error:
            fix = f"Run {folder}/bin/installdependencies.sh as root. Or: {_UNPACK}"
            return Finding("fault", "program", f"It does not start: {error}", fix)
    return Finding("ok", "program", f"GitHub's runner program {version} starts.")


async def _nodes(folder: Path) -> list[Finding]:
    working, broken = [], []
    # Alpine's builds start only in its containers.
    for each in sorted(e for e in folder.glob("externals/node*") if "alpine" not in e.name):
        try:
            working.append(f"{each.name} ({await _version_of(each / 'bin/node')})")
        except StartError as error:
            broken.append(f"Actions that use {each.name} fail: {error}")
    if not (working or broken):
        broken.append(f"{folder} has no externals/node*, so no JavaScript action can run.")
    level: Level = "warning" if working else "fault"
    found = [Finding("ok", "Node", f"These work: {', '.join(working)}.")] if working else []
    return found + [Finding(level, "Node", text, _UNPACK) for text in broken]


async def _version_of(program: Path) -> str:
    try:
        said = await run_tool([str(program), "--version"], TIMEOUT_SECONDS)
    except OSError as error:
        raise StartError(error.strerror or cause_of(error)) from error
    if said.code:
        raise StartError(said.last_line)
    return said.output.strip().rpartition("\n")[2]


def _command(name: str, if_absent: Level, consequence: str, fix: str) -> Finding:
    if path := shutil.which(name):
        return Finding("ok", name, f"The command is {path}")
    return Finding(if_absent, name, f"No such command is on the PATH, so {consequence}.", fix)
