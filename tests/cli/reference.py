"""Generates docs/cli.md from the commands' own help."""

import re

import click

from bot.cli.main import main

HEADER = """\
# Command line

Every command takes `--help`. An option marked … can be repeated. The operator's commands need the
server's settings, or [an API token](api.md#the-command-line-from-anywhere).
To update this page, run `python -m tests.cli.reference > docs/cli.md`.

| command | option | meaning |
|---|---|---|
"""


def reference():
    return HEADER + "".join(rows(click.Context(main, info_name="flopgate")))


def rows(context):
    command = context.command
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from rows(click.Context(command.get_command(context, name), context, name))
        return
    arguments = command.collect_usage_pieces(context)[1:]
    yield row(f"`{' '.join([context.command_path, *arguments])}`", "", command.help)
    context.show_default = command.context_settings.get("show_default")
    for option in command.params:
        if isinstance(option, click.Option):
            usage, meaning = option.get_help_record(context)
            usage = re.sub(r"(INTEGER|FLOAT)( RANGE)?", "N", usage)
            yield row("", f"`{usage}`{'…' * option.multiple}", meaning)


def row(*cells):
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |\n"


if __name__ == "__main__":
    print(reference(), end="")
