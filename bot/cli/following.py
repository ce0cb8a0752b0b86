"""Follows a run until it ends, also through a restart of the server."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from bot.cli.admin import Client
from bot.cli.common import printable
from bot.model import JobState, Verdict
from bot.operations.runs import show_run
from bot.store.errors import TryAgainError

T = TypeVar("T")

POLL_SECONDS = 0.5
OUTAGE_SECONDS = 300


async def watch_run(client: Client, run_id: int) -> int:
    """Prints each change of a job's state. Returns the exit code: 0 only if the run passed."""
    states: dict[str, JobState] = {}
    details = await client.call(show_run, run_id)
    while True:
        for job in details.jobs:
            if states.get(job.name) is not job.state:
                click.echo(printable(f"{job.name}: {job.state}"))
            states[job.name] = job.state
        if details.finished:
            click.echo(printable(f"Run {run_id} {details.run.verdict}: {details.run.title}"))
            return int(details.run.verdict is not Verdict.PASSED)
        details = await poll(lambda: client.call(show_run, run_id))


async def poll(request: Callable[[], Awaitable[T]]) -> T:
    """Asks after a pause, and again for as long as the server may be restarting."""
    deadline, has_warned = time.monotonic() + OUTAGE_SECONDS, False
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            return await request()
        except TryAgainError as error:
            if time.monotonic() > deadline:
                raise
            if not has_warned:
                click.echo(f"{error} Trying again.", err=True)
            has_warned = True
