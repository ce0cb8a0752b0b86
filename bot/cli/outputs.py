"""`flopgate logs` and `flopgate artifacts`: what a run's jobs printed and saved."""

import re
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bot.cli.admin import Client, connect, operator_command
from bot.cli.common import printable, run_argument
from bot.cli.following import poll
from bot.model import JobState
from bot.operations.attempts import read_artifacts, read_log
from bot.operations.base import NotFoundError, OperationError
from bot.operations.run_views import JobView, RunDetails
from bot.operations.runs import show_run
from bot.runner.errors import JobError
from bot.runner.transfers.archives import unpack

job_argument = click.argument("name", metavar="[JOB]", required=False)


@click.command()
@run_argument
@job_argument
@click.option("-f", "--follow", is_flag=True, help="Wait for the job, and print until it ends.")
@operator_command
async def logs(run_id: int, name: str | None, follow: bool) -> None:
    """Print the log of a run's JOB.

    By default it is the run's first failed job, or its only one.
    """
    printed: dict[str, int] = {}

    async def print_more() -> bool:
        """Whether more is to come. The run is read first, so an ended job's log is whole."""
        nonlocal name
        details = await client.call(show_run, run_id)
        if follow and not (details.jobs or details.finished):
            return True
        job = _job_named(details, name) if name else _obvious_job(details)
        name, with_log = job.name, [each for each in job.attempts if each.log]
        if with_log:  # After a retry, the rest of the earlier attempt comes first.
            printed.setdefault(with_log[-1].id, 0)
        for attempt_id in printed:
            async for chunk in (
                await client.call(read_log, attempt_id, printed[attempt_id])
            ).chunks:
                printed[attempt_id] += sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        if follow and job.state.pending and not details.finished:
            return True
        if not with_log:
            url = next((each.actions_url for each in job.attempts if each.actions_url), "")
            raise NotFoundError(printable(f"{job.name} has no log here. {url or job.reason}"))
        return False

    async with connect() as client:
        is_going = await print_more()
        while is_going:
            is_going = await poll(print_more)


@click.group()
def artifacts() -> None:
    """Fetch what a run's jobs saved."""


@artifacts.command()
@run_argument
@job_argument
@click.option(
    "--dir",
    "parent",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Where the folders are made.  [default: here]",
)
@operator_command
async def download(run_id: int, name: str | None, parent: Path) -> None:
    """Unpack the artifacts of JOB, or of every job, each into a new folder."""
    async with connect() as client:
        details = await client.call(show_run, run_id)
        jobs = [_job_named(details, name)] if name else details.jobs
        saved = [job for job in jobs if job.attempts and job.attempts[-1].artifacts]
        if not saved:
            raise NotFoundError(
                f"{name or f'Run {run_id}'} has no artifacts, or they have expired."
            )
        folders = _new_folders(parent, saved)
        parent.mkdir(parents=True, exist_ok=True)
        for job, folder in zip(saved, folders, strict=True):
            await _download(client, job, folder)
            click.echo(folder)


def _new_folders(parent: Path, jobs: list[JobView]) -> list[Path]:
    """Never a folder that is there, since a contributor's job chose the files' names."""
    taken, folders = Counter[str](), []
    for job in jobs:
        name = "-".join(re.findall(r"\w+", job.name[:50])) or "job"
        taken[name.casefold()] += 1
        number = taken[name.casefold()]
        folders.append(parent / (name if number == 1 else f"{name}.{number}"))
    if there := [folder for folder in folders if folder.exists() or folder.is_symlink()]:
        raise OperationError(f"{there[0]} is there already. Move it, or give another --dir.")
    return folders


async def _download(client: Client, job: JobView, folder: Path) -> None:
    with TemporaryDirectory(dir=folder.parent) as scratch:
        archive, files = Path(scratch, "archive"), Path(scratch, "files")
        with archive.open("wb") as file:
            async for chunk in (await client.call(read_artifacts, job.attempts[-1].id)).chunks:
                file.write(chunk)
        files.mkdir()
        try:
            unpack(archive, files)
        except JobError as error:
            raise OperationError(printable(f"{job.name}: {error}")) from error
        files.rename(folder)


def _job_named(details: RunDetails, name: str) -> JobView:
    for job in details.jobs:
        if job.name == name:
            return job
    raise NotFoundError(f"Run {details.run.id} has no job {name}. {_names(details)}")


def _obvious_job(details: RunDetails) -> JobView:
    failed = [job for job in details.jobs if job.state is JobState.FAILED]
    started = [job for job in details.jobs if not job.state.kept_out] or details.jobs
    if failed or len(started) == 1:
        return (failed or started)[0]
    raise OperationError(f"Name a job of run {details.run.id}. {_names(details)}")


def _names(details: RunDetails) -> str:
    return printable(f"It has: {', '.join(job.name for job in details.jobs) or 'none'}.")
