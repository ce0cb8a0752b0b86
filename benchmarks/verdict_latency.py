"""`python -m benchmarks.verdict_latency`: from a comment to the verdict, beside git and Docker."""

import asyncio
import time
from pathlib import Path
from statistics import median

import click

from benchmarks.project import GATE, Site, open_site
from bot.devtools.sandbox.client import Pull
from tests.support.fake_github.server import InstrumentedGitHub
from tests.support.services import IMAGE

LOOK_SECONDS = 0.005


@click.command()
@click.option("--image", default=IMAGE, show_default=True, help="script/test-image builds it.")
@click.option("--rounds", type=click.IntRange(1, 50), default=15, show_default=True)
def main(image: str, rounds: int) -> None:
    """The two take turns, each round on a new commit. Print the medians."""
    timings = asyncio.run(_measure(image, rounds))
    bare, own = (median(each) for each in zip(*timings, strict=True))
    click.echo(f"git fetch and docker run: {bare * 1000:.0f} ms")
    click.echo(f"comment to verdict: {own * 1000:.0f} ms\nratio: {own / bare:.2f}")


async def _measure(image: str, rounds: int) -> list[tuple[float, float]]:
    job = f"{{gate: ci, runs-on: [gpu], container: {{image: '{image}'}}, steps: [{{run: 'true'}}]}}"
    async with open_site(f"{GATE}jobs:\n  test: {job}\n") as site:
        site.github.limits.lift()  # The rounds come far faster than people do.
        [token] = await site.runner_tokens(1)
        await _run("git", "init", "-q", "--bare", mirror := site.folder / "mirror")
        timings = []
        with site.server(), site.runner(token):
            for number in range(1 + rounds):
                pull = await site.project.open_pull_request({"kernel.py": f"{number}\n"})
                await pull.check("action_required")
                timings.append(
                    (await _bare(site, pull, mirror, image), await comment_to_verdict(site, pull))
                )
    return timings[1:]  # The first warms up.


async def _bare(site: Site, pull: Pull, mirror: Path, image: str) -> float:
    began, url = time.perf_counter(), site.project.access.git_urls["repo"]
    await _run("git", "-C", mirror, "fetch", "-q", url, f"{pull.sha}:refs/commits/{pull.sha}")
    await _run("docker", "run", "--rm", image, "true")
    return time.perf_counter() - began


async def comment_to_verdict(site: Site, pull: Pull) -> float:
    site.github.exchanges.clear()
    began = time.perf_counter()
    await pull.comment("/run-ci")
    async with asyncio.timeout(site.project.patience):
        while not (conclusion := _conclusion(site.github)):
            await asyncio.sleep(LOOK_SECONDS)
    if conclusion != "success":
        raise click.ClickException(f"The job did not pass:\n{(await pull.check()).summary}")
    return time.perf_counter() - began


def _conclusion(github: InstrumentedGitHub) -> str | None:
    """From the fake's record, since asking it so often would slow it down."""
    checks = [each.response_body for each in github.exchanges if "/check-runs" in each.path]
    return checks[-1].get("conclusion") if checks else None


async def _run(*command: str | Path) -> None:
    if await (await asyncio.create_subprocess_exec(*command)).wait():
        raise click.ClickException(f"{command[0]} failed.")


if __name__ == "__main__":
    main()
