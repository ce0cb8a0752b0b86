"""`flopgate bisect`."""

import click

from bot.cli.admin import Client, connect, operator_command
from bot.cli.common import printable
from bot.cli.following import poll
from bot.operations.bisections import bisect_branch
from bot.operations.runs import show_run


@click.command()
@click.argument("repo")
@click.argument("job")
@click.argument("only", metavar="[TEST_OR_CASE]", required=False)
@click.option("--good", metavar="REF", help="Where it worked.  [default: the job's last pass]")
@click.option("--bad", metavar="REF", help="Where it does not.  [default: the job's latest run]")
@click.option("--run", type=int, metavar="ID", help="The run that failed, in place of --bad.")
@click.option("--wait", is_flag=True, help="Follow it, and exit with 0 only if it names a commit.")
@operator_command
async def bisect(
    repo: str,
    job: str,
    only: str | None,
    good: str | None,
    bad: str | None,
    run: int | None,
    wait: bool,
) -> None:
    """Find the commit of the default branch that broke or slowed JOB."""
    async with connect() as client:
        first = await client.call(bisect_branch, repo, job, only, good, bad, run)
        click.echo(f"Started at {first.sha}. `flopgate runs cancel {first.id}` stops it.")
        click.echo(first.url)
        if wait:
            raise click.exceptions.Exit(await _watch(client, first.id))


async def _watch(client: Client, run_id: int) -> int:
    """Prints each trial as it ends, and then the answer. Returns the exit code."""
    shown = 0
    while True:
        view = (await poll(lambda: client.call(show_run, run_id))).bisection
        assert view
        ended = [trial for trial in view.trials if trial.finding]
        for trial in ended[shown:]:
            click.echo(printable(f"{trial.sha[:7]} {trial.finding}: {trial.reason}"))
        shown = len(ended)
        if view.finished:
            for line in filter(None, [view.headline, view.advice, *view.suspects]):
                click.echo(printable(line))
            return int(view.first_bad is None)
