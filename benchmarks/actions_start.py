"""`python -m benchmarks.actions_start`: from a queued Actions job to its first step."""

import asyncio
import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import click

from benchmarks.project import GATE, WORKFLOW_PATH, Site, open_site
from bot.asyncutil import within
from bot.devtools.actions_runner import RunnerUnavailableError, installed_runner
from bot.devtools.sandbox.client import Pull
from bot.runner.actions.program import LISTENER, link_into

PIPELINE = f"""{GATE}actions-runners: [{{labels: [self-hosted, served], gpus: 1, gate: ci}}]
jobs:
  gpu: {{gate: ci, wait-for: [test], rerun-workflows: [gpu.yml]}}
"""
STAMP = "first step at "
LOOK_SECONDS = 0.05


@click.command()
@click.option("--rounds", type=click.IntRange(1, 50), default=15, show_default=True)
def main(rounds: int) -> None:
    """Flopgate and the bare runner program take turns, each on a new commit. Print the medians."""
    try:
        timings = asyncio.run(_measure(installed_runner(), rounds))
    except RunnerUnavailableError as error:
        raise click.ClickException(str(error)) from error
    bare, own = (median(each) for each in zip(*timings, strict=True))
    ratios = sorted(ours / theirs for theirs, ours in timings)
    click.echo(f"the bare program: {bare * 1000:.0f} ms\nthrough Flopgate: {own * 1000:.0f} ms")
    click.echo(f"ratio: {own / bare:.2f} (target: at most 1.5)")
    click.echo(f"single rounds: {ratios[0]:.2f} to {ratios[-1]:.2f}")


def _workflow(label: str) -> str:
    return f"""on: pull_request
jobs:
  test:
    runs-on: [self-hosted, {label}]
    steps: [{{run: 'date "+{STAMP}%s.%N"'}}]
"""


async def _measure(program: Path, rounds: int) -> list[tuple[float, float]]:
    async with open_site(PIPELINE, _workflow("served")) as site:
        site.github.limits.lift()  # The rounds come far faster than people do.
        [token] = await site.runner_tokens(1)
        flags = ["--simulated-gpus", "1", "--actions-runner", str(program)]
        with site.server(), site.runner(token, *flags):
            await site.project.until(lambda: site.project.api("GET", "labels"))  # It has swept.
            theirs = await site.project.open_pull_request({WORKFLOW_PATH: _workflow("bare")})
            ours = await site.project.open_pull_request({"kernel.py": ""})
            await ours.command("/run-ci")
            await ours.check("success")
            await _bare_job(site, _private_root(site, program))
            timings = []
            for _ in range(rounds):
                bare, own = await _bare(site, theirs, program), await _own(site, ours)
                click.echo(f"bare {bare:.2f} s, through Flopgate {own:.2f} s", err=True)
                timings.append((bare, own))
    return timings


async def _own(site: Site, pull: Pull) -> float:
    """The gate is open, and the server hears of the commit and of its job at the same moment."""
    queued_at, _ = await asyncio.gather(_queued(site), pull.push({}))
    await _ended(site)
    await pull.check("success")  # By then the machine is idle again.
    return _first_step_at(site) - queued_at


async def _bare(site: Site, pull: Pull, program: Path) -> float:
    """No webhook is waited for, and none is sent, so that the server takes none of the CPU."""
    root = _private_root(site, program)
    with site.github.webhooks.held():
        queued_at, _ = await asyncio.gather(_bare_job(site, root), pull.push({}))
    return _first_step_at(site) - queued_at


async def _bare_job(site: Site, root: Path) -> float:
    """Returns when it was queued."""
    queued_at = await _queued(site)
    runner = {"name": root.name, "labels": ["self-hosted", "bare"], "runner_group_id": 1}
    config = await site.project.api("POST", "actions/runners/generate-jitconfig", runner)
    env = {"PATH": os.environ["PATH"], "HOME": str(root)}
    env["ACTIONS_RUNNER_INPUT_JITCONFIG"] = config["encoded_jit_config"]
    process = await asyncio.create_subprocess_exec(
        root / LISTENER, "run", env=env, stdout=asyncio.subprocess.DEVNULL, start_new_session=True
    )
    try:
        await within(process.wait(), site.project.patience)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    shutil.rmtree(root)
    return queued_at


def _private_root(site: Site, program: Path) -> Path:
    link_into(root := site.folder / "bare", program)
    return root


async def _queued(site: Site) -> float:
    state = site.github.state
    async with asyncio.timeout(site.project.patience):
        while not state.actions.queue:
            await state.runners.wait_for_news(site.project.patience)
    return time.time()


async def _ended(site: Site) -> None:
    """From the fake's state, since requests would take some of the CPU."""
    async with asyncio.timeout(site.project.patience):
        while not all(run.conclusion for run in site.github.state.actions.runs.values()):
            await asyncio.sleep(LOOK_SECONDS)


def _first_step_at(site: Site) -> float:
    job = next(reversed(site.github.state.actions.jobs.values()))
    log = job.log.decode()
    if job.check.conclusion != "success":
        raise click.ClickException(f"The job did not pass:\n{log}")
    return float(log.rpartition(STAMP)[2].split()[0])


if __name__ == "__main__":
    main()
