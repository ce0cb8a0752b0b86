"""`flopgate doctor`."""

import logging
import os
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import click

from bot.cli.clusters import ClusterFlags, cluster_options
from bot.cli.main import IS_RUNNER_ONLY
from bot.cli.process import log_to_stderr, run_until_signalled
from bot.doctor.actions_program import examine_program
from bot.doctor.finding import Finding, Level
from bot.doctor.machine import examine_machine, reach_server, try_token
from bot.doctor.slurm import examine_slurm

COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@click.option("--host-jobs", is_flag=True, help="The runner here has this flag: no Docker needed.")
@click.option(
    "--actions-runner",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="Also check GitHub's runner program in this folder.",
)
@cluster_options
def doctor(host_jobs: bool, actions_runner: Path | None, **flags: Any) -> None:
    """Check a server, a GPU machine or a cluster, and say how to fix each fault."""
    log_to_stderr(logging.WARNING)
    counts = run_until_signalled(show(examine(host_jobs, actions_runner, ClusterFlags.take(flags))))
    if counts is None:
        raise click.Abort
    click.echo(f"\nFaults: {counts['fault']}. Warnings: {counts['warning']}.")
    if counts["fault"]:
        raise SystemExit(1)


async def examine(
    host_jobs: bool, actions_runner: Path | None = None, cluster: ClusterFlags | None = None
) -> AsyncIterator[Finding]:
    on_server = False
    if not IS_RUNNER_ONLY:
        async for finding in examine_settings():
            on_server = on_server or (finding.level, finding.topic) != ("skipped", "settings")
            yield finding
    if server := os.environ.get("FLOPGATE_SERVER"):
        async for finding in examine_access(server):
            yield finding
    here = examine_machine(host_jobs=host_jobs, on_server=on_server)
    async for finding in examine_cluster(cluster) if cluster else here:
        yield finding
    if actions_runner:
        async for finding in examine_program(actions_runner, host_jobs=host_jobs):
            yield finding


def examine_cluster(flags: ClusterFlags) -> AsyncIterator[Finding]:
    if flags.kubernetes:
        from bot.doctor.kubernetes import examine_kubernetes

        return examine_kubernetes(
            flags.kubernetes, flags.kubernetes_image, flags.kubernetes_template
        )
    return examine_slurm(flags.slurm_cluster(Path()), flags.container_runtime)


async def examine_settings() -> AsyncIterator[Finding]:
    """And the server that they describe. It takes seconds to import, so only if there is one."""
    from bot import settings

    file = settings.settings_file()
    try:
        found = settings.from_environment(settings.Settings)
    except settings.NoSettingsError:
        yield Finding("skipped", "settings", f"No {file}, so only what a runner needs is checked.")
    except settings.SettingsError as error:
        for line in str(error).splitlines():
            yield Finding("fault", "settings", line, f"Put it right in {file} or the environment.")
    else:
        from bot.doctor.server import examine_server

        async for finding in examine_server(found):
            yield finding


async def examine_access(server: str) -> AsyncIterator[Finding]:
    reached = await reach_server(server)
    yield reached
    if reached.level != "ok":
        return
    if token_file := os.environ.get("FLOPGATE_RUNNER_TOKEN_FILE"):
        yield await try_token(server, Path(token_file))
    elif token := os.environ.get("FLOPGATE_RUNNER_TOKEN"):
        yield await try_token(server, token.strip())


async def show(findings: AsyncIterator[Finding]) -> Counter[Level]:
    counts: Counter[Level] = Counter()
    async for finding in findings:
        counts[finding.level] += 1
        level = click.style(f"{finding.level:<8}", fg=COLOURS.get(finding.level))
        click.echo(f"{level} {finding.topic:<13} {' '.join(finding.text.split())}")
        if finding.level in ("warning", "fault"):
            click.echo(f"{'':<22} Fix: {finding.fix}")
    return counts
