"""`python -m benchmarks.stored_runs`: each page's and list's time, by the number of stored runs."""

import asyncio
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from hashlib import sha1
from statistics import median
from typing import Any

import click
from sqlalchemy import Table, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from benchmarks.project import AUTHORS, pipeline
from benchmarks.simulation import PASSED, Simulation, simulate, virtual_clock
from bot.devtools.sandbox.environment import REPO
from bot.model import EventKind, Verdict
from bot.operations.access import create_api_token
from bot.operations.base import Operator
from bot.results import Measurement
from bot.store.queries.api_tokens import Role
from bot.store.tables import attempts, repositories, runners, runs, subjects

SIZES = (1000, 100_000)
JOBS = 3
SECONDS_APART = 7 * 86_400 / SIZES[0]
"""So that the week which the usage page adds up is as busy in both."""
QUIET = "acme/quiet"
"""A repository that has only the oldest runs."""
MEASURED = PASSED.model_copy(
    update={
        "measurements": [
            Measurement(case="gemm", metric="time", value=1, unit="ms", better="lower")
        ]
    }
)
FILTERS = [
    "",
    "event=push",
    "event=schedule",
    "branch=main",
    "verdict=failed",
    "verdict=stuck",
    "author=author-7",
    "pull=17",
    "sha=0000000",
    "branch=main&verdict=failed",
    "branch=gone&verdict=passed",
    "author=nobody&event=pull_request",
    "before=100",
]
PATHS = [
    *(f"/?{each}" for each in [*FILTERS, f"repository={QUIET}"]),
    *(f"/api/v1/runs?{each}" for each in [*FILTERS, f"repo={QUIET}", f"repo={REPO}"]),
    *(f"/repos/{REPO}", f"/badge/{REPO}.svg", f"/badge/{REPO}.svg?event=schedule"),
    *("/runs/1", "/queue", "/fleet", "/usage", "/history", "/flaky", "/metrics"),
    *(f"/api/v1/{each}" for each in ("runs/1", "queue", "fleet", "usage", "tokens")),
    *(f"/api/v1/{each}?repo={REPO}" for each in ("history", "audit", "secrets", "usage")),
]

Row = dict[str, Any]


@click.command()
@click.option("--rounds", type=click.IntRange(1, 25), default=15, show_default=True)
def main(rounds: int) -> None:
    """The two servers take turns. Print the medians, and exit with 1 if a ratio is over 2."""
    ratios = []
    click.echo(f"| path | {SIZES[0]:,} runs | {SIZES[1]:,} runs | ratio |\n|---|--:|--:|--:|")
    for path, timings in asyncio.run(_measure(rounds)).items():
        few, many = (median(timings[size]) * 1000 for size in SIZES)
        ratios.append(many / few)
        click.echo(f"| `{path}` | {few:.1f} ms | {many:.1f} ms | {many / few:.2f} |")
    click.echo(f"median {median(ratios):.2f}, worst {max(ratios):.2f} (target: at most 2)")
    raise SystemExit(max(ratios) > 2)


async def _measure(rounds: int) -> dict[str, dict[int, list[float]]]:
    timings: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with AsyncExitStack() as stack:
        clock, servers = stack.enter_context(virtual_clock()), {}
        for size in SIZES:
            playing = simulate(clock, pipeline(JOBS, "pull_request, push"), lambda _: (1, MEASURED))
            simulation = await stack.enter_async_context(playing)
            await _store_history(simulation, size)
            by = Operator("benchmark", "cli")
            token = await create_api_token(simulation.services, by, "benchmark", Role.ADMIN)
            servers[size] = simulation.site.project, {"Authorization": f"Bearer {token}"}
        for path in PATHS * rounds:
            for size, (project, headers) in servers.items():
                began = time.perf_counter()
                async with project.session.get(
                    project.access.bot_url + path, headers=headers
                ) as answer:
                    await answer.read()
                timings[path][size].append(time.perf_counter() - began)
                assert answer.status == 200, path
    return timings


async def _store_history(simulation: Simulation, size: int) -> None:
    """Plays a push and a pull request to their ends, and stores copies. A fifth are pushes."""
    project = simulation.site.project
    await project.push({"kernel.py": "1"})
    await (await project.open_pull_request({"kernel.py": "2"})).comment("/run-ci")
    await simulation.run_to_the_end(10)
    async with simulation.services.store.engine.begin() as connection:
        [owner] = await _rows(connection, repositories, full_name=REPO)
        await connection.execute(insert(repositories), owner | {"id": 1, "full_name": QUIET})
        await connection.execute(update(runners).values(seen_at=simulation.clock()))
        played = {}
        for event in (EventKind.PUSH, EventKind.PULL_REQUEST):
            run = (await _rows(connection, runs, event=event, verdict=Verdict.PASSED))[-1]
            [subject] = await _rows(connection, subjects, id=run["subject_id"])
            played[event] = subject, run, await _rows(connection, attempts, run_id=run["id"])
        for first in range(10, 10 + size, 1000):
            copies = defaultdict(list)
            for number in range(first, first + 1000):
                event = EventKind.PULL_REQUEST if number % 5 else EventKind.PUSH
                for table, row in _copy(
                    *played[event], number, (10 + size - number) * SECONDS_APART
                ):
                    copies[table].append(row)
            for table, rows in copies.items():
                await connection.execute(insert(table), rows)


def _copy(
    subject: Row, run: Row, its_attempts: list[Row], number: int, age: float
) -> list[tuple[Table, Row]]:
    sha = sha1(str(number).encode()).hexdigest()
    shared = {"id": number, "created_at": run["created_at"] - age}
    shared |= {"repository_id": 1} if number < 50 else {}
    own = {"subject_id": number, "head_sha": sha, "author": f"author-{number % AUTHORS}"}
    own |= {"verdict": Verdict.FAILED} if number % 7 == 0 else {}
    rows = [(subjects, subject | shared | {"key": str(number)}), (runs, run | shared | own)]
    for place, attempt in enumerate(its_attempts, number * JOBS):
        times = {name: attempt[name] - age for name in ("created_at", "started_at", "finished_at")}
        names = {"place": place, "id": f"{place:032x}", "run_id": number}
        rows.append((attempts, attempt | times | names))
    return rows


async def _rows(connection: AsyncConnection, table: Table, **keys: object) -> list[Row]:
    return list(map(dict, (await connection.execute(select(table).filter_by(**keys))).mappings()))


if __name__ == "__main__":
    main()
