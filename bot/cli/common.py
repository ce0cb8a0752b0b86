"""Options, errors and output that several commands share."""

from collections.abc import Sequence
from datetime import UTC, datetime

import click


class BadInputError(click.ClickException):
    exit_code = 2


def _pairs(_context: object, _option: object, pairs: Sequence[str]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"write {bad[0]} as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


input_option = click.option(
    "--input", "inputs", multiple=True, metavar="NAME=VALUE", callback=_pairs, help="Sets an input."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
wait_option = click.option(
    "--wait", is_flag=True, help="Follow the run to its end, and exit with 0 only if it passed."
)
run_argument = click.argument("run_id", metavar="ID", type=int)
YAML_FILE = click.Path(readable=False, allow_dash=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def printable(text: str) -> str:
    """One line, without the control characters by which a job's name could steer a terminal."""
    return "".join(each if each.isprintable() else " " for each in text)
