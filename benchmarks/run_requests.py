"""`python -m benchmarks.run_requests`: what a passing run asks of GitHub, with 2 and 100 jobs."""

import asyncio
from random import Random

import click

from benchmarks.project import JOBS, pipeline
from benchmarks.simulation import PASSED, Request, simulate, tally, virtual_clock

STEP_SECONDS = 5
JOB_SECONDS = (300, 900)


@click.command()
def main() -> None:
    """Print every request from the opening of the pull request to its green check."""
    for jobs in (2, JOBS):
        requests = asyncio.run(_requests_of_a_run(jobs))
        own = [each for each in requests if each.kind != "progress"]
        click.echo(
            f"{jobs} jobs: {len(own)} requests ({sum(each.counted for each in own)} counted), "
            f"and {len(requests) - len(own)} timed progress updates\n{tally(own)}"
        )


async def _requests_of_a_run(jobs: int) -> list[Request]:
    random = Random(1)
    with virtual_clock() as clock:
        async with simulate(
            clock, pipeline(jobs), lambda _: (random.uniform(*JOB_SECONDS), PASSED)
        ) as simulation:
            simulation.sweeps = False  # They go on with or without a run.
            pull = await simulation.site.project.open_pull_request({"kernel.py": "pass\n"})
            await simulation.step(STEP_SECONDS)
            await pull.comment("/run-ci")
            await simulation.run_to_the_end(STEP_SECONDS)
            await pull.check("success", says=f"{jobs} of {jobs} jobs passed")
            return simulation.requests


if __name__ == "__main__":
    main()
