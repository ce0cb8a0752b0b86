"""python -m benchmarks.faults"""

import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import click

from benchmarks.faults.run import FaultRun, Options, fault_run
from benchmarks.faults.served.run import ServedFaultRun
from bot.cli.process import run_until_signalled
from bot.devtools.actions_runner import RunnerUnavailableError, installed_runner
from tests.support.services import ServiceError


@click.command(context_settings={"show_default": True})
@click.option("--runs", type=click.IntRange(min=1), default=20, help="Pull requests to play.")
@click.option("--seed", default=1, help="Fixes the stories and the order of the faults.")
@click.option(
    "--database",
    type=click.Choice(["sqlite", "postgresql"]),
    default="sqlite",
    help="For postgresql it starts, and crashes, a cluster of its own.",
)
@click.option(
    "--outage-seconds",
    type=click.FloatRange(min=0),
    default=0,
    help="Halfway, kill every server for this long while jobs run. Five minutes are 300.",
)
@click.option(
    "--lease-seconds",
    type=click.FloatRange(min=2),
    default=20,
    help="The servers' other periods, and the faults, are in proportion to it.",
)
@click.option(
    "--patience",
    type=click.FloatRange(min=1),
    default=240,
    help="After so many seconds a command is lost, or a check stuck.",
)
@click.option(
    "--actions", is_flag=True, help="Serve Actions jobs, with GitHub's own runner program."
)
def main(actions: bool, **options: Any) -> None:
    """Drive real processes through pull request runs while things break."""
    folder = Path(mkdtemp(prefix="flopgate-faults-"))
    try:
        chosen = Options(**options, actions_runner=installed_runner() if actions else None)
        kind = ServedFaultRun if actions else FaultRun
        passed = run_until_signalled(fault_run(kind, chosen, folder))
    except (ServiceError, RunnerUnavailableError) as error:
        raise click.ClickException(str(error)) from error
    if not passed:
        sys.exit(f"The processes' logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
