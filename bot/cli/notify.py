"""`flopgate notify`: the destinations of notifications."""

import json
import sys

import click

from bot.cli.admin import perform
from bot.cli.common import json_option, moment, print_table
from bot.model.notifications import DEFAULT_EVENTS, NotificationEvent
from bot.operations import notifications

ALL = "all"


@click.group()
def notify() -> None:
    """Manage where notifications are sent."""


@notify.command()
@click.argument("repo")
@click.argument("url")
@click.option(
    "--event",
    "names",
    multiple=True,
    type=click.Choice([*map(str, NotificationEvent), ALL]),
    metavar="EVENT",
    help=f"{', '.join(NotificationEvent)} or {ALL}.  [default: {' and '.join(DEFAULT_EVENTS)}]",
)
def add(repo: str, url: str, names: tuple[str, ...]) -> None:
    """Send REPO's events to an Apprise URL, such as slack://... or json://HOST:PORT.

    With - for URL, it is read from standard input. Add a URL again to change its events.
    """
    if url == "-":
        url = sys.stdin.readline(notifications.MAX_URL_CHARACTERS + 1).strip()
    events = [each for each in NotificationEvent if each in names or ALL in names]
    added = perform(notifications.add_destination, repo, url, events or DEFAULT_EVENTS)
    click.echo(f"Destination {added.id}, {added.address}, gets {', '.join(added.events)}.")


@notify.command("list")
@click.argument("repo")
@json_option
def list_destinations(repo: str, as_json: bool) -> None:
    """Show REPO's destinations and their last deliveries. Credentials are never shown."""
    found = perform(notifications.list_destinations, repo)
    if as_json:
        click.echo(json.dumps({"destinations": [each.model_dump() for each in found]}, indent=2))
        return
    rows = [
        (
            str(each.id),
            each.address,
            ",".join(each.events),
            str(each.pending),
            moment(each.delivered_at) if each.delivered_at else "never",
            f"{moment(each.failed_at)}: {each.failure}" if each.failed_at else "never",
        )
        for each in found
    ]
    print_table(("NUMBER", "ADDRESS", "EVENTS", "PENDING", "LAST DELIVERY", "LAST FAILURE"), rows)


@notify.command()
@click.argument("repo")
@click.argument("number", type=int)
def remove(repo: str, number: int) -> None:
    """Delete a destination, with the messages that wait for it."""
    perform(notifications.remove_destination, repo, number)


@notify.command()
@click.argument("repo")
@click.argument("number", type=int)
def test(repo: str, number: int) -> None:
    """Send a message to a destination now, and say why if that fails."""
    perform(notifications.send_test_message, repo, number)
    click.echo("The message was delivered.")
