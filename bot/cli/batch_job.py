"""The program that a provisioner submits to Slurm. It is not for people to run."""

import os
import sys

import click

from bot.cli.process import log_to_stderr, run_until_signalled
from bot.runner.clusters.base import TOKEN_VARIABLE, OneShotSettings
from bot.runner.clusters.one_shot import run_once
from bot.runner.clusters.slurm.node import SlurmNode
from bot.runner.errors import RunnerError

if __name__ == "__main__":
    log_to_stderr()
    given = OneShotSettings.model_validate_json(sys.argv[1])
    try:
        work = run_once(
            given, os.environ.pop(TOKEN_VARIABLE), SlurmNode.here(given.container_runtime)
        )
        run_until_signalled(work, RunnerError)
    except click.ClickException as error:
        sys.exit(error.message)
