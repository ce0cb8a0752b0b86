"""`flopgate secret` and `flopgate token`."""

import os
import sys

import click

from bot.cli.admin import perform, reported
from bot.operations import credentials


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
def revoke(name: str) -> None:
    """Shut the runner NAME out. Its jobs go to other runners."""
    perform(credentials.revoke_token, name)


@token.command("list")
def list_tokens() -> None:
    """Name the runners that have a token."""
    for each in perform(credentials.list_tokens):
        click.echo(f"{each.runner}\t{' '.join(each.repositories)}")
