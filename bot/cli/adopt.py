"""`flopgate adopt`."""

import os
from pathlib import Path

import click

from bot import adopt as adoption
from bot.cli.check import read_yaml
from bot.cli.common import YAML_FILE, BadInputError
from bot.importer import WorkflowError, read_workflow
from bot.importer.workflow import Workflow


@click.command()
@click.argument("files", metavar="WORKFLOW...", nargs=-1, required=True, type=YAML_FILE)
def adopt(files: tuple[str, ...]) -> None:
    """Print a pipeline file that serves Actions workflows as they are.

    A WORKFLOW may be a folder. What could not be told is listed on standard error, and in comments.
    """
    try:
        adopted = adoption.adopt(*_read(files))
    except WorkflowError as error:
        raise BadInputError(str(error)) from None
    click.echo(adopted.text.encode(), nl=False)
    for note in adopted.notes:
        click.echo(note, err=True)
    if not adopted.text:
        raise click.ClickException("No job asks for a self-hosted runner that Flopgate can serve.")


def _read(files: tuple[str, ...]) -> tuple[list[Workflow], list[str]]:
    """The workflows, and why files of a folder were left out: it may hold a disabled one."""
    workflows, unread = [], []
    for name in dict.fromkeys(files):
        if not os.path.isdir(name):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
            workflows.append(read_workflow(name, read_yaml(name)))
            continue
        before = len(workflows)
        for file in adoption.workflow_files(Path(name)):
            try:
                workflows.append(read_workflow(file, read_yaml(file)))
            except WorkflowError as error:
                unread.append(f"{error} The file is left out.")
        if len(workflows) == before:
            raise BadInputError(unread[-1] if unread else f"{name} has no workflow file.")
    return workflows, unread
