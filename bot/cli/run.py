"""`flopgate run`: the server's own decisions and the runner's own code, with no server."""

import logging
import os
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

import click

from bot.cli.check import read_pipeline, typed_inputs
from bot.cli.checkout import LocalCheckout
from bot.cli.common import input_option
from bot.cli.process import log_to_stderr, run_until_signalled
from bot.model import Enqueue, PlannedJob, Start
from bot.pipeline.schema import PIPELINE_PATH, Pipeline, Trigger, Triggers
from bot.pipeline.shards import without_shard
from bot.policy.jobs import dry_run
from bot.policy.jobs.decide import decide
from bot.policy.run_state import RunState
from bot.protocol import Assignment, Gpu, Purpose, Result, Task
from bot.render import render
from bot.runner.errors import RunnerError
from bot.runner.gpus.discovery import discover
from bot.runner.local import LocalRunner

UNLESS_A_NEED_FAILED = "!failure() && !cancelled()"


@click.command()
@click.argument("job")
@click.option("--file", help=f"The pipeline file.  [default: {PIPELINE_PATH}]")
@click.option("--base", metavar="REF", help="What benchmarks compare with.  [default: main]")
@input_option
@click.option("--secret", "secrets", multiple=True, metavar="NAME", help="Taken from $NAME.")
@click.option("--no-container", is_flag=True, help="Run on this machine, whatever the job says.")
@click.option("--simulated-gpus", type=click.IntRange(min=0), help="Use these, not real GPUs.")
def run(
    job: str,
    file: str | None,
    base: str | None,
    inputs: dict[str, str],
    secrets: tuple[str, ...],
    no_container: bool,
    simulated_gpus: int | None,
) -> None:
    """Run JOB, and the jobs it needs, on a copy of the working tree.

    JOB is a job's id, or a name as the check shows it. A job with shards runs as one, with all of
    its tests.
    """
    job = without_shard(job)
    log_to_stderr(logging.WARNING)
    checkout = LocalCheckout.here()
    pipeline = _for_every_job(read_pipeline(file or str(checkout.root / PIPELINE_PATH)))
    given, spec = typed_inputs(pipeline, inputs), checkout.spec(pipeline, base)
    labels = [label for gate in pipeline.gates.values() for label in gate.labels]
    every_job = decide(dry_run.initial_state(pipeline, spec, labels=labels, inputs=given)).jobs
    chosen = {status.job_id for status in every_job if status.counted and _is_named(job, status)}
    if not chosen:
        names = ", ".join(status.name for status in every_job if status.counted)
        raise click.BadParameter(f"{job} is none of {names}", param_hint="JOB")

    pipeline = _only_jobs(pipeline, chosen, no_container)
    for job_id, each in pipeline.jobs.items():
        if workflow := each.workflow:
            raise click.ClickException(
                f"{job_id} is the Actions workflow {workflow}, which cannot run on this machine."
            )
    state = dry_run.initial_state(pipeline, spec, labels=labels, inputs=given)
    runner = LocalRunner(checkout.runner_config, checkout.root, partial(click.echo, nl=False))
    local_run = _LocalRun(runner, discover(simulated_gpus), _from_environment(secrets))
    sys.exit(0 if run_until_signalled(local_run.finish(job, state), RunnerError) else 1)


def _for_every_job(pipeline: Pipeline) -> Pipeline:
    """The run is taken for a pull request's, which need not be what the job is meant for."""
    trigger = (pipeline.on.pull_request or Trigger()).model_copy(update={"jobs": None})
    # Only the server has the times that say which tests a shard had.
    jobs = {
        job_id: job.model_copy(update={"shards": job.shards.model_copy(update={"count": 1})})
        for job_id, job in pipeline.jobs.items()
        if job.shards
    }
    changes = {"on": Triggers(pull_request=trigger), "jobs": pipeline.jobs | jobs}
    return pipeline.model_copy(update=changes)


def _is_named(wanted: str, status: PlannedJob) -> bool:
    return any(wanted == name or fnmatchcase(name, wanted) for name in (status.name, status.job_id))


def _only_jobs(pipeline: Pipeline, chosen: set[str], no_container: bool) -> Pipeline:
    """Only the chosen jobs and their needs. Whoever names a job wants it, whatever its `if`."""
    jobs, todo = {}, list(chosen)
    while todo:
        job = pipeline.jobs[job_id := todo.pop()]
        changes: dict[str, object] = {
            "strategy": job.strategy.model_copy(update={"max_parallel": None}),
            "if_": UNLESS_A_NEED_FAILED if job_id in chosen else job.if_,
            "container": None if no_container else job.container,
        }
        jobs[job_id] = job.model_copy(update=changes)
        todo += [need for need in job.needs if need not in jobs]
    return pipeline.model_copy(update={"jobs": jobs})


def _from_environment(names: tuple[str, ...]) -> dict[str, str]:
    for name in names:
        if name not in os.environ:
            raise click.BadParameter(f"the variable {name} is not set", param_hint="--secret")
    return {name.upper(): os.environ[name] for name in names}


@dataclass(frozen=True)
class _LocalRun:
    runner: LocalRunner
    gpus: list[Gpu]
    secrets: dict[str, str]

    async def finish(self, wanted: str, state: RunState) -> bool:
        while True:
            jobs = _with_needs(wanted, decide(state).jobs)
            job = next((job for job in jobs if isinstance(job.status.action, Start)), None)
            if job is None:
                break
            action, attempt_id = job.status.action, str(len(state.attempts))
            result = dry_run.PASSED  # A job that only waits on GitHub has nothing to wait for here.
            if isinstance(action, Enqueue):
                result = await self._attempt(action.task, attempt_id)
            state = dry_run.with_result(state, job, result, self.runner.artifact_of(attempt_id))
        for job in jobs:
            click.echo(f"{job.name}: {job.state}. {job.status.reason}")
        return all(job.state.accepted for job in jobs if _is_named(wanted, job) and job.counted)

    async def _attempt(self, task: Task, attempt_id: str) -> Result:
        count = max(1, len(self.gpus)) if task.gpus == "all" else task.gpus
        if count > len(self.gpus):
            raise click.ClickException(
                f"{task.name} needs {count} GPU(s), and this machine has {len(self.gpus)}. "
                f"To run it without, add --simulated-gpus {count}."
            )
        click.secho(f"== {task.name}", bold=True)
        if task.job.nodes > 1:
            click.echo(f"It asks for {task.job.nodes} nodes, and runs on this one alone.", err=True)
        named = task.secret_names
        assignment = Assignment(
            attempt_id=attempt_id,
            token="",
            task=task,
            gpus=self.gpus[:count],
            secrets={name: self.secrets[name] for name in named if name in self.secrets},
            withheld_secrets=[name for name in named if name not in self.secrets],
        )
        result = await self.runner.run(assignment)
        if text := render("local_result.txt.j2", result=result):
            click.echo(text)
        return result


def _with_needs(wanted: str, jobs: list[PlannedJob]) -> list[PlannedJob]:
    keys = {job.key for job in jobs if _is_named(wanted, job) and job.counted}
    for job in reversed(jobs):
        if job.key in keys:
            keys.update(job.needs)
    return [job for job in jobs if job.key in keys or job.purpose is Purpose.BASELINE_BUILD]
