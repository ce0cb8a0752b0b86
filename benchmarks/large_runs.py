"""`python -m benchmarks.large_runs`: what many legs and large outputs cost."""

import asyncio
import json
import logging
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import click

from bot.cli.process import log_to_stderr
from bot.devtools.sandbox.client import Project, open_project
from bot.devtools.sandbox.environment import open_sandbox
from bot.pipeline.fields import MAX_LEGS
from bot.pipeline.schema import PIPELINE_PATH

CHAINED_JOBS = 39
OUTPUT_CHARACTERS = 600_000


@click.group()
def main() -> None:
    """Each prints its figure beside a smaller run's."""
    log_to_stderr(logging.WARNING)


@main.command()
@click.option("--rounds", type=click.IntRange(1, 9), default=3, show_default=True)
def legs(rounds: int) -> None:
    """The CPU time of a sandbox, without its child processes, for 26 and 256 trivial legs."""

    async def measure() -> list[list[float]]:
        async with _project() as (project, _):
            await _run(project, {"test": _job(2)})
            return [
                [await _run(project, {"test": _job(count)}) for count in (26, MAX_LEGS)]
                for _ in range(rounds)
            ]

    few, many = map(median, zip(*asyncio.run(measure()), strict=True))
    click.echo(f"26 legs: {few:.1f} s; {MAX_LEGS} legs: {many:.1f} s; ratio {many / few:.1f}")


@main.command()
def plan() -> None:
    """The time of `flopgate plan` for one job, and for a chain of the largest matrices."""
    chain = {f"j{n}": _job(MAX_LEGS, needs=[f"j{n - 1}"] * bool(n)) for n in range(CHAINED_JOBS)}
    with TemporaryDirectory() as name:
        file = Path(name) / "flopgate.yml"
        command = [str(Path(sys.executable).with_name("flopgate")), "plan", str(file)]
        for what, jobs in {
            "one leg": {"j": _job(1)},
            f"{CHAINED_JOBS * MAX_LEGS:,} legs": chain,
        }.items():
            file.write_text(_file(jobs))
            began = time.monotonic()
            subprocess.run([*command, "--changed", "a"], check=True, capture_output=True, cwd=name)
            click.echo(f"{what}: {time.monotonic() - began:.1f} s")


@main.command()
def outputs() -> None:
    """The database's size after 256 legs have each read an output of one character, or 0.6 MB."""

    async def size_with(characters: int) -> float:
        script = f"echo o=$(head -c {characters} /dev/zero | tr '\\0' x) >> $GITHUB_OUTPUT"
        first = _job(
            1, steps=[{"id": "s", "run": script}], outputs={"o": "${{ steps.s.outputs.o }}"}
        )
        step = {"if": "!startsWith(needs.plan.outputs.o, 'x')", "run": "false"}
        async with _project() as (project, folder):
            await _run(project, {"plan": first, "test": _job(MAX_LEGS, needs="plan", steps=[step])})
            return sum(file.stat().st_size for file in folder.rglob("flopgate.db*")) / 1e6

    for characters in (1, OUTPUT_CHARACTERS):
        click.echo(f"{characters:,} characters: {asyncio.run(size_with(characters)):.1f} MB")


def _job(count: int, **keys: Any) -> dict[str, Any]:
    strategy = {"matrix": {"n": list(range(count))}}
    return {"runs-on": ["sandbox"], "strategy": strategy, "steps": [{"run": "true"}]} | keys


def _file(jobs: dict[str, Any]) -> str:
    return json.dumps({"version": 1, "jobs": jobs})


@asynccontextmanager
async def _project() -> AsyncIterator[tuple[Project, Path]]:
    with TemporaryDirectory() as name:
        async with (
            open_sandbox(Path(name), gpus=[]) as access,
            open_project(access, Path(name) / "clone", patience=900) as project,
        ):
            yield project, Path(name)


async def _run(project: Project, jobs: dict[str, Any]) -> float:
    """The CPU seconds from opening a pull request to its green check."""
    began = time.process_time()
    pull = await project.open_pull_request({PIPELINE_PATH: _file(jobs)})
    # Seldom, since the answer grows with the run and is no part of its cost.
    while not (check := (await project.checks(pull.sha)).get("flopgate")) or not check.conclusion:
        await asyncio.sleep(1)
    if check.conclusion != "success":
        raise click.ClickException(str(check.summary))
    return time.process_time() - began


if __name__ == "__main__":
    main()
