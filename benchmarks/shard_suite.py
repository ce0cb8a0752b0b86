"""`python -m benchmarks.shard_suite`: a real pytest suite in shards, through the sandbox."""

import asyncio
import shlex
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from bot.devtools.sandbox.client import Files, Project, files_under, open_project
from bot.devtools.sandbox.environment import open_sandbox
from bot.pipeline.schema import PIPELINE_PATH
from bot.results.junit import read_times

PATIENCE_SECONDS = 1800
# The pytest recipe, with a plugin that fails the test which `failing.txt` names.
PIPELINE = """
version: 1
on: {{pull_request: , push: {{branches: main}}}}
jobs:
  test:
    runs-on: sandbox
    strategy: {{max-parallel: {parallel}}}
    shards:
      count: {count}
      list: |
        {pytest} --collect-only --verbosity=-1 > collected.txt
        sed '/^$/,$d' collected.txt
    steps:
      - run: |
          kept={kept}/$FLOPGATE_SHA; mkdir -p $kept
          cp "$FLOPGATE_TESTS_FILE" $kept/$FLOPGATE_SHARD.txt
          sed '/^$/,$d' collected.txt > $kept/listed
          {pytest} -x -p failing --junitxml=report.xml @"$FLOPGATE_TESTS_FILE" || code=$?
          cp report.xml $kept/$FLOPGATE_SHARD.xml; exit ${{code:-0}}
    junit: report.xml
"""
PLUGIN = """
import pathlib, pytest
FAILING = pathlib.Path("failing.txt").read_text()

@pytest.fixture(autouse=True)
def _failing(request):
    yield
    assert request.node.nodeid != FAILING
"""


@click.command()
@click.argument("project", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--shards", "count", type=click.IntRange(2, 4), default=4, show_default=True)
@click.option("--failures", type=click.IntRange(0, 20), default=5, show_default=True)
def main(project: Path, count: int, failures: int) -> None:
    """PROJECT is a folder in which this Python's `pytest` passes."""
    with TemporaryDirectory(prefix="benchmark-") as name:
        asyncio.run(_measure(project, Path(name), count, failures))


async def _measure(source: Path, folder: Path, count: int, failures: int) -> None:
    def pipeline(parallel: int) -> dict[str, str]:
        words = {"pytest": shlex.join([sys.executable, "-m", "pytest"]), "kept": folder}
        return {PIPELINE_PATH: PIPELINE.format(parallel=parallel, count=count, **words)}

    async with (
        open_sandbox(folder / "sandbox", []) as access,
        open_project(access, folder / "clone", PATIENCE_SECONDS) as project,
    ):
        # One shard at a time, so that they do not slow each other.
        files: Files = {**files_under(source), **pipeline(1), "failing.py": PLUGIN}
        for title in ("without times", "by the first run's times", "by the second run's times"):
            sha = await project.push({**files, "failing.txt": ""})
            await _ended(project, sha, "success", "flopgate (push)")
            click.echo(f"{title}: {_balance(folder / sha)}")
        listed = (folder / sha / "listed").read_text().splitlines()
        seconds = [
            await _two_pushes(project, {**pipeline(count), "failing.txt": test})
            for test in Random(0).sample(listed, failures)
        ]
    if seconds:
        first, second = map(sum, zip(*seconds, strict=True))
        click.echo(f"second push over first: {second / first:.2f}")


def _balance(kept: Path) -> str:
    ran = Counter(test for file in kept.glob("*.txt") for test in file.read_text().splitlines())
    if ran != Counter((kept / "listed").read_text().splitlines()):
        raise click.ClickException("Not every listed test was in exactly one shard.")
    shards = [list(read_times(file.read_bytes(), "")) for file in sorted(kept.glob("*.xml"))]
    seconds = [sum(case.seconds or 0 for case in cases) for cases in shards]
    return (
        f"{len(ran):,} listed, {sum(map(len, shards)):,} reported; "
        f"{', '.join(f'{each:.1f}' for each in seconds)} s of tests; "
        f"longest over the mean {max(seconds) * len(seconds) / sum(seconds):.3f}"
    )


async def _two_pushes(project: Project, files: dict[str, str]) -> tuple[float, float]:
    """From each push to the red check. On the first, the tests are in their own order."""
    pull = await project.open_pull_request(files)
    first = await _ended(project, pull.sha, "failure")
    second = await _ended(project, await pull.push({}), "failure")
    click.echo(f"{files['failing.txt']}: red after {first:.1f} s, then after {second:.1f} s")
    return first, second


async def _ended(project: Project, sha: str, expected: str, name: str = "flopgate") -> float:
    began = time.monotonic()
    async with asyncio.timeout(PATIENCE_SECONDS):
        # Seldom, since the fake shares its cores with the tests.
        while not (check := (await project.checks(sha)).get(name)) or not check.conclusion:
            await asyncio.sleep(0.5)
    if check.conclusion != expected:
        raise click.ClickException(f"The check did not end in {expected}:\n{check.summary}")
    return time.monotonic() - began


if __name__ == "__main__":
    main()
