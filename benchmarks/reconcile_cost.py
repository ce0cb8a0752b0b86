"""`python -m benchmarks.reconcile_cost`: a reconcile's CPU time, by the length of the history."""

import asyncio
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import median

import click
from sqlalchemy import func, insert, literal, select

from benchmarks.project import JOBS, pipeline
from benchmarks.simulation import FAILED, PASSED, Simulation, Start, simulate, virtual_clock
from bot.devtools.sandbox.client import Pull
from bot.model import EventKind
from bot.protocol import Result
from bot.store.tables import attempts, runs, subjects

HISTORIES = (100, 1000)
OWN_SHARE, MAIN_SHARE = 0.05, 0.2
"""Of the stored runs, those of the measured pull request, and those of pushes to main."""
JOB_SECONDS = 1000


@click.command()
@click.option("--rounds", type=click.IntRange(1, 20), default=5, show_default=True)
def main(rounds: int) -> None:
    """The two histories take turns. Print the medians for three kinds of reconcile."""
    for kind, timings in asyncio.run(_measure(rounds)).items():
        short, long = (median(timings[length]) for length in HISTORIES)
        click.echo(
            f"{kind}: {short * 1000:.0f} ms with {HISTORIES[0]:,} runs of {JOBS} jobs stored, "
            f"{long * 1000:.0f} ms with {HISTORIES[1]:,}; ratio {long / short:.2f}"
        )


def _script(start: Start) -> tuple[float, Result]:
    """After the build, one shard passes, then one fails, and the others take their time."""
    early = {"build": (1, PASSED), "test (0)": (1, PASSED), "test (1)": (2, FAILED)}
    return early.get(start.job, (JOB_SECONDS, PASSED))


async def _measure(rounds: int) -> dict[str, dict[int, list[float]]]:
    timings: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with AsyncExitStack() as stack:
        clock, worlds = stack.enter_context(virtual_clock()), {}
        for length in HISTORIES:
            simulation = await stack.enter_async_context(simulate(clock, pipeline(), _script))
            worlds[length] = simulation, await _with_history(simulation, length)
        for number in range(rounds):
            for length, (simulation, pull) in worlds.items():
                await pull.push({"kernel.py": f"{number}\n"})
                await simulation.settle()
                for kind in (f"queueing {JOBS - 1} jobs", "a job passed", "a job failed"):
                    timings[kind][length].append(await _next_reconcile(simulation))
                await simulation.step(JOB_SECONDS)
    return timings


async def _next_reconcile(simulation: Simulation) -> float:
    await simulation.start_jobs()
    simulation.clock.now += 1
    await simulation.end_jobs()
    began = time.process_time()
    await simulation.settle()
    return time.process_time() - began


async def _with_history(simulation: Simulation, length: int) -> Pull:
    """Plays one run to its end, and stores copies of it."""
    simulation.sweeps = False
    pull = await simulation.site.project.open_pull_request({"kernel.py": ""})
    await pull.comment("/run-ci")
    await simulation.run_to_the_end(JOB_SECONDS)
    async with simulation.services.store.engine.begin() as connection:
        run = (await connection.execute(select(runs))).mappings().one()
        for number in range(length):
            sha, share, subject_id = f"{number:040}", number / length, run["subject_id"]
            if share >= OWN_SHARE:
                on_main = share < OWN_SHARE + MAIN_SHARE
                new = insert(subjects).values(
                    repository_id=simulation.repository.id,
                    event=EventKind.PUSH if on_main else EventKind.PULL_REQUEST,
                    key=sha,
                    branch="main" if on_main else None,
                    created_at=run["created_at"],
                )
                subject_id = await connection.scalar(new.returning(subjects.c.id))
            own = {"id": run["id"] + 1 + number, "subject_id": subject_id, "head_sha": sha}
            await connection.execute(insert(runs), {**run, **own, "superseded": "It is history."})
            columns = {name: column for name, column in attempts.c.items() if name != "place"}
            copy = columns | {"id": attempts.c.id + sha, "run_id": literal(own["id"])}
            copies = select(*copy.values()).where(attempts.c.run_id == run["id"])
            await connection.execute(insert(attempts).from_select(list(copy), copies))
        assert await connection.scalar(select(func.count(attempts.c.id))) == (1 + length) * JOBS
    return pull


if __name__ == "__main__":
    main()
