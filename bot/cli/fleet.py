"""`flopgate fleet`."""

from collections.abc import Iterable, Sequence

import click
from pydantic import TypeAdapter

from bot.cli.admin import perform
from bot.cli.common import json_option, print_table
from bot.fleet.views import IdleStep, QueueRow, RunnerView
from bot.operations import fleet as operations

reason_option = click.option("--reason", default="", help="Shown in the checks of waiting jobs.")


@click.group()
def fleet() -> None:
    """Show and manage the runners, their GPUs and the queue."""


@fleet.command("list")
@json_option
def list_runners(as_json: bool) -> None:
    """Show each runner and GPU, and the paused repositories."""
    view = perform(operations.show_fleet)
    if as_json:
        click.echo(view.model_dump_json(indent=2))
        return
    rows = [row for runner in view.runners for row in _runner_rows(runner)]
    print_table(("RUNNER", "STATE", "WHAT", "NOTE"), rows)
    for repository, reason in view.paused.items():
        click.echo(f"{repository} is paused: {reason}")


@fleet.command()
@json_option
def queue(as_json: bool) -> None:
    """Show the queued jobs, in order."""
    rows = perform(operations.show_queue)
    if as_json:
        click.echo(TypeAdapter(list[QueueRow]).dump_json(rows, indent=2))
        return
    cells = [(row.repository, row.subject, row.job, str(row.gpus), row.outlook) for row in rows]
    print_table(("REPOSITORY", "FOR", "JOB", "GPUS", "OUTLOOK"), cells)


@fleet.command()
@click.argument("runner")
@reason_option
def drain(runner: str, reason: str) -> None:
    """Give RUNNER no new jobs. Those it has may finish."""
    running = perform(operations.drain_runner, runner, reason)
    click.echo(f"{runner} takes no new jobs. Still running: {running}.")


@fleet.command()
@click.argument("runner")
@click.argument("gpus", nargs=-1)
@reason_option
def quarantine(runner: str, gpus: tuple[str, ...], reason: str) -> None:
    """Take these GPUS of RUNNER, or all of them, out of service until they are restored."""
    ids = perform(operations.quarantine_gpus, runner, gpus, reason)
    click.echo(f"Out of service on {runner}: GPU {', '.join(ids)}.")


@fleet.command()
@click.argument("runner")
@click.argument("gpus", nargs=-1)
def restore(runner: str, gpus: tuple[str, ...]) -> None:
    """Put these GPUS of RUNNER back in service, or the runner and all its GPUs."""
    perform(operations.restore_runner, runner, gpus)
    click.echo(f"Back in service: {runner}{', GPU ' + ', '.join(gpus) if gpus else ''}.")


@fleet.command()
@click.argument("repository")
@reason_option
def pause(repository: str, reason: str) -> None:
    """Start no more jobs of REPOSITORY. Running ones may finish."""
    click.echo(f"{perform(operations.pause_repository, repository, reason)} is paused.")


@fleet.command()
@click.argument("repository")
def resume(repository: str) -> None:
    """End the pause of REPOSITORY. Its waiting jobs start by themselves."""
    click.echo(f"{perform(operations.resume_repository, repository)} is not paused.")


@fleet.command()
@click.option("--days", type=click.FloatRange(0, 36_500), default=7, show_default=True)
@click.option("--repo", "repository", metavar="OWNER/NAME", help="Only this repository.")
@json_option
def usage(days: float, repository: str | None, as_json: bool) -> None:
    """Show GPU-hours by pull request, author and job, and the steps that leave GPUs idle."""
    used = perform(operations.show_usage, days, repository)
    if as_json:
        click.echo(used.model_dump_json(indent=2))
        return
    click.echo(f"{used.gpu_hours:,.2f} GPU-hours in {days:g} days.")
    groups = {"pull request": used.by_pull_request, "author": used.by_author, "job": used.by_job}
    for heading, rows in groups.items():
        click.echo()
        cells = [(r.repository, r.name, f"{r.gpu_hours:,.2f}", str(r.attempts)) for r in rows]
        print_table(("REPOSITORY", heading.upper(), "GPU-HOURS", "ATTEMPTS"), cells)
    idle = [
        (job.repository, job.name, step.name or "(no step)", *_idle_cells(step))
        for job in used.idle
        for step in job.steps
    ]
    if idle:
        click.echo()
        print_table(("REPOSITORY", "JOB", "STEP", "IDLE GPU-HOURS", "IDLE"), idle)


def _idle_cells(step: IdleStep) -> tuple[str, str]:
    return f"{step.idle_hours:,.2f}", f"{step.idle_hours / step.gpu_hours:.0%}"


def _runner_rows(runner: RunnerView) -> Iterable[Sequence[str]]:
    yield runner.name, runner.state, " ".join(runner.labels), runner.reason
    jobs = {gpu: job.job for job in runner.jobs for gpu in job.gpus}
    for gpu in runner.gpus:
        yield f"  GPU {gpu.id}", gpu.state, gpu.name, gpu.reason or jobs.get(gpu.id, "")
    for job in runner.jobs:
        if job.pending:
            yield "  no node", "pending", job.job, job.pending
        elif job.node:
            yield f"  {job.node}", "busy", "", job.job
        elif not job.gpus:
            yield "  no GPU", "uploading" if job.uploading else "busy", "", job.job
