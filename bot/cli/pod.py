"""The program of Flopgate's containers in a job's pod. It is not for people to run.

Its arguments are the container's name, `OneShotSettings` and any `PodPlan`, as JSON.
"""

import os
import sys

import click

from bot.cli.process import log_to_stderr, run_until_signalled
from bot.runner.clusters.base import TOKEN_VARIABLE, OneShotSettings
from bot.runner.clusters.kubernetes import pod
from bot.runner.clusters.kubernetes.layout import NODE_VARIABLE, PROBE, PodPlan
from bot.runner.errors import JobError, RunnerError


async def main(container: str, settings_json: str, plan_json: str | None = None) -> None:
    settings = OneShotSettings.model_validate_json(settings_json)
    if container == PROBE:
        await pod.probe(settings)
        return
    plan = PodPlan.model_validate_json(plan_json) if plan_json else None
    await pod.run(settings, plan, os.environ.pop(TOKEN_VARIABLE), os.environ[NODE_VARIABLE])


if __name__ == "__main__":
    log_to_stderr()
    try:
        run_until_signalled(main(*sys.argv[1:]), RunnerError, JobError)
    except click.ClickException as error:
        sys.exit(error.message)
