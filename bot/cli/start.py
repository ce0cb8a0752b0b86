"""`flopgate start`."""

import click

from bot.cli.admin import connect, operator_command
from bot.cli.common import input_option, wait_option
from bot.cli.following import watch_run
from bot.engine.publishing.report import check_name
from bot.model import EventKind
from bot.operations.start import start_run


@click.command()
@click.argument("repo")
@click.option("--ref", help="A branch, a tag or a SHA.  [default: the default branch]")
@click.option("--job", "jobs", multiple=True, metavar="GLOB", help="Job ids.  [default: all]")
@input_option
@wait_option
@operator_command
async def start(
    repo: str, ref: str | None, jobs: tuple[str, ...], inputs: dict[str, str], wait: bool
) -> None:
    """Start a run by hand, with every gate open."""
    async with connect() as client:
        run = await client.call(start_run, repo, ref, jobs, inputs)
        click.echo(f'Started. Look for the check "{check_name(EventKind.MANUAL)}" on {run.sha}.')
        click.echo(run.url)
        if wait:
            raise click.exceptions.Exit(await watch_run(client, run.id))
