"""`python -m benchmarks.gpu_holding`: GPU time held over time in steps, beside the release."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import click

from benchmarks.project import FLOPGATE, Site, open_site
from bot.pipeline.schema import PIPELINE_PATH
from tests.support.services import environment_with

RELEASE = "06a824d"
PIPELINE = """\
version: 1
on: {{pull_request: {{}}, push: {{branches: [main]}}}}
jobs:
  fill-cache:
    if: github.event_name == 'push'
    runs-on: [gpu]
    cache: {{path: cache, key: one}}
    steps:
      - run: mkdir cache; for n in 1 2; do head -c {half}MB /dev/urandom > cache/$n; done
  test:
    if: github.event_name == 'pull_request'
    runs-on: [gpu]
    gpus: 1
    cache: {{path: cache, key: one}}
    artifacts: [built]
    steps:
      - run: |
          begun=$(date +%s.%N); test -s cache/2; ln cache/1 built; sleep {seconds}
          echo "$begun $(date +%s.%N)" >> {stamps}
"""
SLOW_GIT = """\
#!/bin/sh
case "$*" in *" fetch "*" http://"*) sleep {seconds} ;; esac
exec {git} "$@"
"""


@dataclass(frozen=True)
class Stream:
    """The times of one release's jobs, in order."""

    held: list[float]
    """In seconds, by the server's books."""
    steps: list[tuple[float, float]]
    """When they began and ended, by the steps' own clock."""

    def held_over_steps(self, first: int) -> float:
        return sum(self.held[first:]) / sum(end - begin for begin, end in self.steps[first:])

    @property
    def gaps(self) -> list[float]:
        return [later[0] - earlier[1] for earlier, later in pairwise(self.steps)]


@click.command(context_settings={"show_default": True})
@click.option("--jobs", type=click.IntRange(2, 30), default=8)
@click.option("--step-seconds", type=click.IntRange(1, 600), default=60)
@click.option("--fetch-seconds", type=click.IntRange(0, 120), default=10)
@click.option(
    "--cache-megabytes", type=click.IntRange(2, 4000), default=1000, help="An artifact has half."
)
def main(**workload: int) -> None:
    """Play pull requests on one simulated GPU, with each release's server and runner."""
    click.echo("| | held / in steps | without the first job | idle between jobs: mean, longest |")
    click.echo("|---|---|---|---|")
    for name, commit in {"this code": None, RELEASE: RELEASE}.items():
        stream = asyncio.run(_play(commit, **workload))
        ratios = f"{stream.held_over_steps(0):.3f} | {stream.held_over_steps(1):.3f}"
        click.echo(f"| {name} | {ratios} | {fmean(stream.gaps):.1f} s, {max(stream.gaps):.1f} s |")


async def _play(
    commit: str | None, jobs: int, step_seconds: int, fetch_seconds: int, cache_megabytes: int
) -> Stream:
    async with open_site("") as site:
        site = replace(site, code=_extracted(commit, site.folder / "code")) if commit else site
        site.github.limits.lift()
        project, stamps = replace(site.project, patience=1800), site.folder / "stamps"
        flags = "--simulated-gpus", "1", "--host-jobs"
        token = _new_token(site)
        with site.server(), _slow_fetches(site.folder, fetch_seconds), site.runner(token, *flags):
            pipeline = PIPELINE.format(
                seconds=step_seconds, stamps=stamps, half=cache_megabytes // 2
            )
            sha = await project.push({PIPELINE_PATH: pipeline})
            checks = [await project.check(sha, "success", "failure", name="flopgate (push)")]
            pulls = [await project.open_pull_request({f"{n}.py": ""}) for n in range(jobs)]
            for pull in pulls:
                while not stamps.exists() or stamps.read_text().count("\n") < pull.number:
                    await asyncio.sleep(1)  # Asking GitHub all the time would take the CPU.
                    if _held(site, 'AND result NOT LIKE \'{"outcome":"passed"%\''):
                        raise click.ClickException("A job did not pass.")
            checks += [await pull.check("success", "failure") for pull in pulls]
        if failed := [check.summary for check in checks if check.state != "success"]:
            raise click.ClickException(f"A job did not pass:\n{failed[0]}")
        lines = (line.split() for line in stamps.read_text().splitlines())
        return Stream(_held(site), [(float(begin), float(end)) for begin, end in lines])


def _extracted(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
    folder.mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    return folder


def _new_token(site: Site) -> str:
    """By that release's own command, which also makes its tables."""
    env = environment_with(site.settings) | {"PYTHONPATH": str(site.code)}
    command = [*FLOPGATE, "token", "create", "box"]
    return subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL, text=True).strip()


@contextmanager
def _slow_fetches(folder: Path, seconds: int) -> Iterator[None]:
    (git := folder / "bin/git").parent.mkdir()
    git.write_text(SLOW_GIT.format(seconds=seconds, git=shutil.which("git")))
    git.chmod(0o755)
    with patch.dict(os.environ, PATH=f"{git.parent}{os.pathsep}{os.environ['PATH']}"):
        yield


def _held(site: Site, condition: str = "") -> list[float]:
    """Read from the database, since the first release's GPU-hours are not by attempt."""
    query = (
        f"SELECT * FROM attempts WHERE gpu_count AND finished_at {condition} ORDER BY started_at"
    )
    with closing(sqlite3.connect(Path(site.settings["data_dir"], "flopgate.db"))) as database:
        database.row_factory = sqlite3.Row
        rows = [dict(row) for row in database.execute(query)]
    return [(row.get("released_at") or row["finished_at"]) - row["started_at"] for row in rows]


if __name__ == "__main__":
    main()
