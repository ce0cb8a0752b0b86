"""`python -m benchmarks.cluster_latency`: a trivial job in a cluster, beside a bare one."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any
from unittest.mock import patch

import click

from benchmarks.project import GATE, open_site
from benchmarks.verdict_latency import comment_to_verdict
from tests.support.kubernetes_namespace import kubernetes_namespace
from tests.support.slurm import slurm

TARGET_SECONDS = 3
CLUSTERS: dict[str, Any] = {"slurm": slurm, "kubernetes": kubernetes_namespace}


@click.command()
@click.argument("kind", type=click.Choice(list(CLUSTERS)))
@click.option("--rounds", type=click.IntRange(1, 50), default=9, show_default=True)
@click.option("--container", metavar="IMAGE", help="One that the cluster has.")
def main(kind: str, rounds: int, container: str | None) -> None:
    """The two take turns, on a cluster that it starts. Print the medians."""
    with _running(kind) as cluster:
        timings = asyncio.run(_measure(cluster, rounds, container))
    bare, own = (median(each) for each in zip(*timings, strict=True))
    click.echo(f"a bare job: {bare:.2f} s\ncomment to verdict: {own:.2f} s")
    click.echo(f"difference: {own - bare:+.2f} s, ratio: {own / bare:.2f}")
    if own - bare > TARGET_SECONDS:
        raise click.ClickException(f"The target is {TARGET_SECONDS} s.")


@contextmanager
def _running(kind: str) -> Iterator[Any]:
    with CLUSTERS[kind]() as cluster, patch.dict(os.environ, cluster.environment):
        yield cluster


async def _measure(cluster: Any, rounds: int, container: str | None) -> list[tuple[float, float]]:
    image = f"container: '{container}', " if container else ""
    job = f"{{gate: ci, runs-on: [gpu], gpus: 1, {image}steps: [{{run: 'true'}}]}}"
    async with open_site(f"{GATE}jobs:\n  test: {job}\n") as site:
        site.github.limits.lift()  # The rounds come far faster than people do.
        [token], timings = await site.runner_tokens(1), []
        with site.server(), site.runner(token, *cluster.flags, "--host-jobs", "--simulated-gpus=1"):
            for number in range(1 + rounds):
                pull = await site.project.open_pull_request({"kernel.py": f"{number}\n"})
                await pull.check("action_required")
                began = time.perf_counter()
                await asyncio.to_thread(cluster.run_bare_job)
                timings.append((time.perf_counter() - began, await comment_to_verdict(site, pull)))
    return timings[1:]  # The first warms up.


if __name__ == "__main__":
    main()
