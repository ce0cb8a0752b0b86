"""`flopgate secret` and `flopgate token`."""

import os
import sys
from contextlib import suppress

import click

from bot.cli.admin import is_remote, operator_command, perform, reported
from bot.cli.common import moment
from bot.operations import credentials
from bot.settings import Settings, SettingsError, from_environment


@click.group()
def secret() -> None:
    """Manage the values that jobs read as ${{ secrets.NAME }}."""


@secret.command("set")
@click.argument("repo")
@click.argument("name", type=credentials.secret_name)
@click.option("--forks", is_flag=True, help="Give it to approved commits of forks too.")
def set_secret(repo: str, name: str, forks: bool) -> None:
    """Store a secret. The value is read from standard input."""
    if sys.stdin.isatty():
        value = os.fsencode(click.prompt("Value", hide_input=True))
    else:  # One byte past the limit at most, so that the operation can refuse it.
        value = sys.stdin.buffer.read(credentials.MAX_SECRET_BYTES + 1)
    with reported():
        text = credentials.secret_text(value)
    perform(credentials.set_secret, repo, name, text, forks)


@secret.command("list")
@click.argument("repo")
def list_secrets(repo: str) -> None:
    """Name a repository's secrets. Values are never shown."""
    for each in perform(credentials.list_secrets, repo):
        click.echo(f"{each.name}\topen to forks" if each.open_to_forks else each.name)


@secret.command()
@click.argument("repo")
@click.argument("name", type=credentials.secret_name)
def remove(repo: str, name: str) -> None:
    """Delete a secret."""
    perform(credentials.remove_secret, repo, name)


@secret.command()
def reencrypt() -> None:
    """Encrypt under FLOPGATE_SECRET_KEY all that still needs the previous key.

    Restart every server process with both keys first.
    """
    if not is_remote():  # Through the API, the keys are the server's own.
        _refuse_before_restart()
    done = perform(credentials.reencrypt_secrets)
    click.echo(f"Encrypted again: {done.changed}.")
    if done.unreadable:
        raise click.ClickException(
            f"Neither key opens these, so they are unchanged: {', '.join(done.unreadable)}. Put "
            "their key in FLOPGATE_PREVIOUS_SECRET_KEY and try again, or store them again."
        )
    click.echo("No stored value needs FLOPGATE_PREVIOUS_SECRET_KEY.")


@operator_command
async def _refuse_before_restart() -> None:
    from bot.doctor.server import may_lack_secret_key  # Only here, since it loads slowly.

    with suppress(SettingsError):  # With the database's settings alone, no server can be asked.
        if await may_lack_secret_key(from_environment(Settings)):
            raise click.ClickException(
                "Nothing was changed: the running server has other keys than this command, and "
                "could no longer read the secrets. Restart it and its workers with these settings."
            )


@click.group()
def token() -> None:
    """Make and revoke the tokens that runners sign in with."""


@token.command()
@click.argument("name")
@click.option(
    "--repo",
    "globs",
    multiple=True,
    metavar="GLOB",
    help="The repositories whose jobs it may take, such as 'acme/*'.  [default: all]",
)
def create(name: str, globs: tuple[str, ...]) -> None:
    """Print a token for the runner NAME. Each machine needs its own."""
    click.echo(perform(credentials.create_token, name, globs or ["*"]))


@token.command()
@click.argument("name")
@click.option(
    "--hours",
    type=float,
    default=credentials.OVERLAP_HOURS,
    show_default=True,
    help="How long its present token goes on working.",
)
def rotate(name: str, hours: float) -> None:
    """Print the next token for the runner NAME. Its jobs go on."""
    rotated = perform(credentials.rotate_token, name, hours)
    click.echo(rotated.token)
    click.echo(
        f"The previous token works until {moment(rotated.previous_until)}. Before then, write "
        "this one to the runner's --token-file, or drain the runner and start it with this one.",
        err=True,
    )


@token.command()
@click.argument("name")
@click.option("--previous", is_flag=True, help="Only the token from before a rotation.")
def revoke(name: str, previous: bool) -> None:
    """Shut the runner NAME out. Its jobs go to other runners."""
    perform(credentials.revoke_previous_token if previous else credentials.revoke_token, name)


@token.command("list")
def list_tokens() -> None:
    """Name the runners that have a token."""
    for each in perform(credentials.list_tokens):
        until = each.previous_until
        overlap = f"\tprevious token until {moment(until)}" if until else ""
        click.echo(f"{each.runner}\t{' '.join(each.repositories)}{overlap}")
