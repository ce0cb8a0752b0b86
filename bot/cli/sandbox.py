"""`flopgate sandbox` and `flopgate demo`."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bot.cli.process import log_to_stderr, run_until_signalled
from bot.cli.runner import actions_runner_folder
from bot.devtools.actions_runner import RunnerUnavailableError, installed_runner
from bot.devtools.sandbox.actions_demo import play_actions
from bot.devtools.sandbox.client import SandboxError
from bot.devtools.sandbox.demo import play
from bot.devtools.sandbox.environment import open_sandbox
from bot.runner.errors import RunnerError
from bot.runner.gpus.discovery import discover


def _actions_runner(meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    kind = click.Path(file_okay=False, path_type=Path)
    return click.option(
        "--actions-runner", type=kind, metavar="DIR", callback=actions_runner_folder, help=meaning
    )


@click.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="For its files.",
)
@click.option("--gpus", type=click.IntRange(min=0), help="Simulate this many, not the machine's.")
@_actions_runner(
    "Also run workflows' self-hosted jobs, with GitHub's runner program in this folder."
)
def sandbox(folder: Path, gpus: int | None, actions_runner: Path | None) -> None:
    """Serve a fake GitHub, the bot and a runner on this machine."""
    log_to_stderr()

    async def serve() -> None:
        async with open_sandbox(folder, discover(gpus), actions_runner):
            click.echo(f"Ready. {folder / 'sandbox.json'} has the addresses and tokens.")
            await asyncio.Event().wait()

    run_until_signalled(serve(), SandboxError, RunnerError)


@click.command()
@click.option("--stay", is_flag=True, help="Then serve a pull request to try in a browser.")
@click.option("--actions", is_flag=True, help="Play an unchanged Actions workflow instead.")
@_actions_runner("GitHub's runner program for that.  [default: conda-forge's, which it installs]")
def demo(stay: bool, actions: bool, actions_runner: Path | None) -> None:
    """Play one pull request, from a closed gate to a benchmark table."""
    log_to_stderr(logging.WARNING)
    try:
        program = actions_runner or (installed_runner() if actions else None)
    except RunnerUnavailableError as error:
        raise click.ClickException(str(error)) from error

    async def show(folder: Path) -> None:
        async with open_sandbox(folder, discover(2 if program else 0), program) as access:
            if program:
                await play_actions(access, folder / "clone", click.echo)
            else:
                await play(access, folder / "clone", click.echo, stay=stay)
            if stay:
                click.echo(f"Still serving; {folder / 'sandbox.json'} says how. Ctrl-C ends it.")
                await asyncio.Event().wait()

    with TemporaryDirectory(prefix="flopgate-demo-") as folder:
        run_until_signalled(show(Path(folder)), SandboxError)
