"""`flopgate api-token` and `flopgate audit`: who may use the API, and who did what."""

import json
from datetime import UTC, datetime

import click

from bot.cli.admin import perform
from bot.cli.common import json_option, moment, print_table
from bot.operations import access
from bot.store.queries.api_tokens import Role


@click.group("api-token")
def api_token() -> None:
    """Make and revoke the tokens of the API and the remote command line."""


@api_token.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role]),
    required=True,
    help="`operate` also changes runs and the fleet; `admin` also secrets and tokens.",
)
@click.option(
    "--repo",
    "repositories",
    multiple=True,
    metavar="GLOB",
    help="The repositories that it is limited to, such as 'acme/*'.  [default: all]",
)
@click.option("--days", type=float, help="It expires after so many.  [default: never]")
def create(name: str, role: str, repositories: tuple[str, ...], days: float | None) -> None:
    """Print a new token. The audit log shows what it does under NAME."""
    click.echo(perform(access.create_api_token, name, Role(role), repositories or ["*"], days))


@api_token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Make the token NAME stop working."""
    perform(access.revoke_api_token, name)


@api_token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """Name the tokens. Their values are never shown."""
    tokens = perform(access.list_api_tokens)
    if as_json:
        click.echo(json.dumps({"tokens": [dict(each) for each in tokens]}, indent=2))
        return
    rows = [
        (
            each.name,
            each.role,
            " ".join(each.repositories),
            *(moment(at) if at else "never" for at in (each.expires_at, each.used_at)),
        )
        for each in tokens
    ]
    print_table(("NAME", "ROLE", "REPOSITORIES", "EXPIRES", "LAST USED"), rows)


@click.command()
@click.argument("repo")
@click.option("--limit", type=click.IntRange(min=1), default=100, show_default=True)
def audit(repo: str, limit: int) -> None:
    """Print the latest commands and operators' changes, as JSON lines.

    Changes to runners and their tokens are shown for every REPO.
    """
    for entry in perform(access.read_audit_log, repo, limit):
        at = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="seconds")
        click.echo(json.dumps(dict(entry) | {"at": at}))
