"""`flopgate runs`."""

from typing import Any

import click

from bot.cli.admin import connect, operator_command, perform
from bot.cli.common import json_option, moment, print_table, printable, run_argument, wait_option
from bot.cli.following import watch_run
from bot.model import EventKind, Verdict
from bot.operations import runs as operations


@click.group()
def runs() -> None:
    """Show, follow, cancel and rerun the server's runs."""


@runs.command("list")
@click.argument("repo", required=False)
@click.option("--branch", help="Runs of this branch, not of pull requests into it.")
@click.option("--pull", type=int, metavar="NUMBER", help="Runs of this pull request.")
@click.option("--sha", help="Runs of the commit whose SHA begins so.")
@click.option("--author", metavar="LOGIN", help="Runs of this person.")
@click.option(
    "--event",
    type=click.Choice([each.value for each in EventKind]),
    help="[default: all but the runs in Actions]",
)
@click.option(
    "--verdict", type=click.Choice([each.value for each in Verdict]), help="Runs that stand so."
)
@click.option("--before", type=int, metavar="ID", help="Runs older than this one.")
@click.option("--limit", type=int, default=30, show_default=True)
@json_option
def list_runs(as_json: bool, **filters: Any) -> None:
    """List the latest runs, of REPO or of all, newest first."""
    given = {name: value for name, value in filters.items() if value is not None}
    found = perform(operations.list_runs, **given)
    if as_json:
        click.echo(found.model_dump_json(indent=2))
        return
    rows = [
        (
            str(run.id),
            run.repository,
            run.event,
            run.subject,
            run.sha[:7],
            run.verdict,
            moment(run.created_at),
        )
        for run in found.runs
    ]
    print_table(("ID", "REPOSITORY", "EVENT", "FOR", "COMMIT", "VERDICT", "CREATED"), rows)


@runs.command()
@run_argument
@json_option
def show(run_id: int, as_json: bool) -> None:
    """Show a run's verdict, and each of its jobs."""
    details = perform(operations.show_run, run_id)
    if as_json:
        click.echo(details.model_dump_json(indent=2))
        return
    run = details.run
    click.echo(printable(f"Run {run.id} {run.verdict}: {run.title}"))
    click.echo(printable(f"{run.repository} {run.subject}, {run.event} of {run.sha}") + "\n")
    for problem in details.problems:
        click.echo(printable(f"{problem.path}:{problem.line}: {problem.message}"))
    rows = [
        (job.name, job.state, (job.attempts and job.attempts[-1].runner) or "", job.reason)
        for job in details.jobs
    ]
    if rows:
        print_table(("JOB", "STATE", "RUNNER", "WHY"), rows)


@runs.command()
@run_argument
@operator_command
async def watch(run_id: int) -> None:
    """Follow a run to its end. Exit with 0 only if it passed."""
    async with connect() as client:
        raise click.exceptions.Exit(await watch_run(client, run_id))


@runs.command()
@run_argument
def cancel(run_id: int) -> None:
    """Cancel the unfinished jobs of any run."""
    perform(operations.cancel_run, run_id)
    click.echo(f"The server will cancel run {run_id}.")


@runs.command()
@run_argument
@click.option(
    "--job", "jobs", multiple=True, metavar="GLOB", help="[default: the failed ones, or else all]"
)
@wait_option
@operator_command
async def rerun(run_id: int, jobs: tuple[str, ...], wait: bool) -> None:
    """Run finished jobs again, and those that were built on them."""
    async with connect() as client:
        await client.call(operations.rerun_run, run_id, jobs)
        click.echo(f"The server will rerun run {run_id}.")
        if wait:
            raise click.exceptions.Exit(await watch_run(client, run_id))
