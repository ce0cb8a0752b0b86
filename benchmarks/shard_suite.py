"""`python -m benchmarks.shard_suite`: a real pytest suite in shards, through the sandbox."""

import asyncio
import json
import shlex
import sys
import time
from itertools import chain
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from benchmarks.shard_times import over_the_ideal
from bot.devtools.sandbox.client import Project, files_under, open_project
from bot.devtools.sandbox.environment import open_sandbox
from bot.pipeline.schema import PIPELINE_PATH
from bot.results.junit import read_times
from bot.results.listed_tests import results_by_line

PATIENCE_SECONDS = 1800
# The pytest recipe, which also keeps each shard's files.
PIPELINE = """
version: 1
on: {{pull_request: , push: {{branches: main}}}}
jobs:
  test:
    runs-on: sandbox
    shards:
      count: 4
      list: |
        {pytest} --collect-only --verbosity=-1 > collected.txt
        sed '/^$/,$d' collected.txt
    steps:
      - run: |
          kept={kept}/$FLOPGATE_SHA; mkdir -p $kept
          cp "$FLOPGATE_TESTS_FILE" $kept/$FLOPGATE_SHARD.txt
          sed '/^$/,$d' collected.txt > $kept/listed
          {pytest} -x -p measuring --junitxml=report.xml @"$FLOPGATE_TESTS_FILE" || code=$?
          cp report.xml $kept/$FLOPGATE_SHARD.xml; exit ${{code:-0}}
    junit: report.xml
"""
# It fails the test that `failing.txt` names. It reports CPU time, since the shards share cores.
PLUGIN = """
import pathlib, time, pytest
FAILING = pathlib.Path("failing.txt").read_text()
since = 0

@pytest.fixture(autouse=True)
def _failing(request):
    yield
    assert request.node.nodeid != FAILING

def pytest_runtest_logstart():
    global since
    since = time.process_time()

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report):
    report.duration = time.process_time() - since
    pytest_runtest_logstart()
"""
RUNS = ("without times", "by the first run's times", "by the second run's times")


@click.command()
@click.argument("project", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--failures", type=click.IntRange(0, 20), default=5, show_default=True)
@click.option("--times", type=click.Path(path_type=Path), help="A folder for each run's times.")
def main(project: Path, failures: int, times: Path | None) -> None:
    """PROJECT is a folder in which this Python's `pytest` passes."""
    with TemporaryDirectory(prefix="benchmark-") as name:
        asyncio.run(_measure(project, Path(name), failures, times or Path(name)))


async def _measure(source: Path, folder: Path, failures: int, times_folder: Path) -> None:
    pipeline = PIPELINE.format(pytest=shlex.join([sys.executable, "-m", "pytest"]), kept=folder)
    own = {PIPELINE_PATH: pipeline, "measuring.py": PLUGIN, "failing.txt": ""}
    times_folder.mkdir(exist_ok=True)
    async with (
        open_sandbox(folder / "sandbox", []) as access,
        open_project(access, folder / "clone", PATIENCE_SECONDS) as project,
    ):
        for number, title in enumerate(RUNS, start=1):
            sha = await project.push({**files_under(source), **own})
            await _ended(project, sha, "success", "flopgate (push)")
            shards, times = _shards_and_times(folder / sha)
            (times_folder / f"{number}.json").write_text(json.dumps(times))
            loads = ", ".join(f"{sum(times[test] for test in shard):.1f}" for shard in shards)
            ratio = over_the_ideal(shards, times)
            click.echo(f"{title}: {len(times):,} tests; {loads} s; over the ideal {ratio:.3f}")
        chosen = Random(0).sample(list(times), failures)
        seconds = [await _two_pushes(project, test) for test in chosen]
    if seconds:
        first, second = map(sum, zip(*seconds, strict=True))
        click.echo(f"second push over first: {second / first:.2f}")


def _shards_and_times(kept: Path) -> tuple[list[list[str]], dict[str, float]]:
    listed = (kept / "listed").read_text().splitlines()
    shards = [file.read_text().splitlines() for file in sorted(kept.glob("*.txt"))]
    cases = [case for file in kept.glob("*.xml") for case in read_times(file.read_bytes(), "")]
    times = results_by_line(listed, cases).seconds
    if not (
        len(cases) == len(listed) and sorted(listed) == sorted(times) == sorted(chain(*shards))
    ):
        raise click.ClickException("Not every listed test ran exactly once.")
    return shards, {test: times[test] for test in listed}


async def _two_pushes(project: Project, test: str) -> tuple[float, float]:
    """From each push to the red check. On the first, the tests are in their own order."""
    pull = await project.open_pull_request({"failing.txt": test})
    first = await _ended(project, pull.sha, "failure")
    second = await _ended(project, await pull.push({}), "failure")
    click.echo(f"{test}: red after {first:.1f} s, then after {second:.1f} s")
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
