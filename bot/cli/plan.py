"""`flopgate plan`."""

import gc
import json
from dataclasses import asdict

import click

from bot.cli.check import read_pipeline, typed_inputs
from bot.cli.common import YAML_FILE, input_option, json_option
from bot.model import EventKind, RunSpec
from bot.policy.jobs import dry_run


@click.command()
@click.argument("file", type=YAML_FILE)
@click.option("--label", "labels", multiple=True, help="A label that the pull request carries.")
@click.option("--changed", multiple=True, metavar="PATH", help="Without it, the diff is unknown.")
@click.option("--draft", is_flag=True, help="The pull request is a draft.")
@click.option(
    "--event",
    type=click.Choice(
        [str(each) for each in EventKind if each not in (EventKind.ACTIONS, EventKind.BISECT)]
    ),
    default="pull_request",
    help="What starts the run.",
)
@click.option("--repo", default="owner/name", help="What `github.repository` is.")
@input_option
@json_option
def plan(
    file: str,
    labels: tuple[str, ...],
    changed: tuple[str, ...],
    draft: bool,
    event: str,
    repo: str,
    inputs: dict[str, str],
    as_json: bool,
) -> None:
    """Say, job by job, what would run on a trusted commit, and why."""
    gc.disable()  # The command ends soon, and collecting takes a fifth of a large file's time.
    click.get_current_context().call_on_close(gc.enable)
    pipeline = read_pipeline(file)
    spec = RunSpec(
        head_sha="1" * 40,
        base_branch="main",
        base_tip="0" * 40,
        merge_base="0" * 40,
        changed=[path.removeprefix("./") for path in changed] or None,
    )
    state = dry_run.initial_state(
        pipeline,
        spec,
        event=EventKind(event),
        labels=labels,
        draft=draft,
        inputs=typed_inputs(pipeline, inputs),
        repository=repo,
    )
    jobs = dry_run.plan(state)
    if as_json:
        click.echo(json.dumps({"jobs": [asdict(job) for job in jobs]}, indent=2))
        return
    width = max(len(job.name) for job in jobs)
    for job in jobs:
        click.echo(f"{'runs' if job.runs else '-':4}  {job.name:{width}}  {job.reason}")
