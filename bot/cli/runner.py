"""`flopgate runner`."""

import asyncio
import contextlib
import os
import re
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from bot.cli.clusters import ClusterFlags, cluster_options
from bot.cli.process import log_to_stderr, run_until_signalled
from bot.protocol import MAX_PREPARED_JOBS, MAX_SLOTS, Gpu
from bot.runner.actions.program import LISTENER
from bot.runner.agent.claim_loop import serve
from bot.runner.clusters.base import ClusterError, OneShotSettings
from bot.runner.clusters.provisioner import provision
from bot.runner.config import RunnerConfig
from bot.runner.errors import RunnerError
from bot.runner.gpus.discovery import discover


def _web_address(_context: object, _option: object, value: str) -> str:
    with contextlib.suppress(ValueError):
        url = urlsplit(value)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return value
    raise click.BadParameter("write it like https://ci.example.com")


def actions_runner_folder(_context: object, _option: object, value: Path | None) -> Path | None:
    if value and not (value / LISTENER).is_file():
        raise click.BadParameter(f"{value} has no {LISTENER}. Name the folder that has run.sh")
    return value


def _size(_context: object, _option: object, value: str) -> int:
    if value == "0":
        return 0
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(?:I?B)?", value.upper())):
        raise click.BadParameter("write it like 500M, 50G or 1T")
    return int(float(match[1]) * {"M": 2**20, "G": 2**30, "T": 2**40}[match[2]])


@click.command(context_settings={"show_default": True})
@click.option(
    "--server",
    envvar="FLOPGATE_SERVER",
    show_envvar=True,
    required=True,
    metavar="URL",
    callback=_web_address,
    help="The address of `flopgate serve`.",
)
@click.option(
    "--token",
    envvar="FLOPGATE_RUNNER_TOKEN",
    show_envvar=True,
    help="This runner's token. Prefer the variable: anyone on the machine can read a command line.",
)
@click.option(
    "--token-file",
    envvar="FLOPGATE_RUNNER_TOKEN_FILE",
    show_envvar=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file with the token, in place of --token. A new token in it needs no restart.",
)
@click.option("--name", default=socket.gethostname, show_default="the host name")
@click.option("--label", "labels", multiple=True, help="For `runs-on`. Repeat it for more.")
@click.option(
    "--work-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="For workspaces, mirrors and tool caches.  [default: ~/.flopgate/runners/NAME]",
)
@click.option(
    "--slots",
    type=click.IntRange(1, MAX_SLOTS),
    help="How many jobs it has at once.  [default: one a GPU, at least one; 16 in a cluster]",
)
@click.option(
    "--prepare-jobs",
    type=click.IntRange(0, MAX_PREPARED_JOBS),
    help="How many queued jobs to prepare while busy.  [default: one for each slot, at most 4]",
)
@click.option("--host-jobs", is_flag=True, help="Also run jobs that have no container.")
@click.option(
    "--actions",
    is_flag=True,
    help="Also serve Actions jobs, with the version of GitHub's runner program that GitHub names.",
)
@click.option(
    "--actions-runner",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    callback=actions_runner_folder,
    help="Also serve Actions jobs, with GitHub's runner program in this folder.",
)
@click.option(
    "--fork-host-jobs",
    is_flag=True,
    help="Run jobs without a container, and Actions jobs, for approved commits of forks too.",
)
@click.option(
    "--simulated-gpus", type=click.IntRange(0, MAX_SLOTS), help="Offer these, not real GPUs."
)
@click.option(
    "--exclude-gpu",
    "excluded_gpus",
    multiple=True,
    metavar="GPU",
    help="The index or id of a GPU to leave alone. Repeat it for more.",
)
@click.option(
    "--min-free-disk",
    default="2G",
    metavar="SIZE",
    callback=_size,
    help="Under this, caches are evicted, and then no job is taken.",
)
@click.option(
    "--probe",
    metavar="COMMAND",
    help="A shell command that is run for each idle GPU, and fails if that GPU is sick.",
)
@click.option(
    "--grace-seconds",
    type=click.FloatRange(min=0),
    default=RunnerConfig.grace_seconds,
    help="The time between SIGTERM and SIGKILL, for jobs that set none.",
)
@click.option(
    "--max-grace-seconds",
    type=click.FloatRange(min=0),
    default=RunnerConfig.max_grace_seconds,
    help="The most that a job's `grace-seconds` is granted.",
)
@click.option(
    "--allow-mount",
    "allowed_mounts",
    multiple=True,
    metavar="PATH[:ro]",
    help="A folder or named volume that containers may mount.",
)
@click.option(
    "--allow-device",
    "allowed_devices",
    multiple=True,
    metavar="GLOB",
    help="Devices that containers may ask for, such as '/dev/infiniband/*'.",
)
@click.option(
    "--allow-privilege",
    "allowed_privileges",
    multiple=True,
    metavar="GLOB",
    help="Container options such as ipc=host, network=host or cap-add=SYS_PTRACE.",
)
@cluster_options
@click.option(
    "--poll-seconds",
    type=click.FloatRange(0.1, 30),
    default=5,
    help="How often a cluster is asked for the state of the jobs.",
)
def runner(
    server: str,
    token: str | None,
    token_file: Path | None,
    work_dir: Path | None,
    simulated_gpus: int | None,
    poll_seconds: float,
    **settings: Any,
) -> None:
    """Run jobs on this machine, or in a cluster.

    SIGTERM lets the running jobs finish. A second one, or SIGINT, stops them. In a cluster they go
    on in any case.
    """
    cluster = ClusterFlags.take(settings)
    if token and token_file:
        raise click.UsageError("Give --token or --token-file, or its variable, but not both.")
    if not (given := token_file or (token or "").strip()):
        raise click.UsageError(
            "Missing option '--token' (FLOPGATE_RUNNER_TOKEN) or '--token-file'."
        )
    serves_actions = settings["actions"] or settings["actions_runner"]
    if settings["fork_host_jobs"] and not (settings["host_jobs"] or serves_actions):
        raise click.UsageError("--fork-host-jobs needs --host-jobs as well, or --actions.")
    if serves_actions and sys.platform != "linux":
        raise click.UsageError("Actions jobs are served only on Linux.")
    log_to_stderr()
    if token:
        _remove_from_environment(token)
    work_dir = work_dir or Path.home() / ".flopgate/runners" / settings["name"]
    config = RunnerConfig(work_dir=work_dir, **settings)
    if cluster:
        if config.excluded_gpus:
            raise click.UsageError("A cluster chooses the GPUs, so --exclude-gpu has no effect.")
        one_shot = OneShotSettings(
            server=server,
            config=_with_absolute_paths(config),
            simulated_gpus=simulated_gpus is not None,
            container_runtime=cluster.container_runtime,
        )
        work = provision(cluster.cluster(one_shot.config.work_dir), one_shot, given, poll_seconds)
        run_until_signalled(work, RunnerError, ClusterError)
        return
    gpus = None if simulated_gpus is None else discover(simulated_gpus)
    run_until_signalled(_serve_until_drained(config, server, given, gpus), RunnerError)


def _with_absolute_paths(config: RunnerConfig) -> RunnerConfig:
    program = config.actions_runner and config.actions_runner.absolute()
    return replace(config, work_dir=config.work_dir.absolute(), actions_runner=program)


async def _serve_until_drained(
    config: RunnerConfig, server: str, token: str | Path, gpus: list[Gpu] | None
) -> None:
    drain = asyncio.Event()

    def terminate() -> None:
        if drain.is_set():
            signal.raise_signal(signal.SIGINT)
        drain.set()

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminate)
    await serve(config, server, token, gpus, drain)


def _remove_from_environment(token: str) -> None:
    """Host jobs inherit the environment, where the token may also be under another name."""
    for name, value in list(os.environ.items()):
        if value == token:
            del os.environ[name]
