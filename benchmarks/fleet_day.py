"""`python -m benchmarks.fleet_day`: simulated waits on shared hosts, beside the best pools."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, quantiles

import click

from benchmarks.workload import DAY, day_of_jobs
from bot.fleet.hosts import Host
from bot.runner.agent.preparation import USUAL_JOBS
from tests.support.fleet import offer_of
from tests.support.fleet_simulation import Job, JobRun, SharedHosts

HOSTS, GPUS_PER_HOST = 4, 8
GROUPS = {"all": (1, 2, 8), "1 GPU": (1,), "2 GPUs": (2,), "8 GPUs": (8,)}
MINUTES = click.FloatRange(0, 5)


@click.command()
@click.option("--days", type=click.IntRange(min=1), default=30, show_default=True)
@click.option(
    "--load",
    "loads",
    type=click.FloatRange(0.2, 1),
    multiple=True,
    default=(0.4, 0.55, 0.7, 0.85),
    help="The share of a day's GPU time that its jobs need.",
)
@click.option("--seed", default=0, show_default=True)
@click.option("--setup", type=MINUTES, default=3, show_default=True, help="A job's, in minutes.")
@click.option("--upload", type=MINUTES, default=1, show_default=True, help="Likewise.")
def main(days: int, loads: Sequence[float], seed: int, setup: float, upload: float) -> None:
    """Print the waits for a job's first step, in minutes, as shared / pools = ratio.

    All but the mean are 95th percentiles.
    """
    columns = ["load", "jobs a day", "best pools (1, 2, 8 GPUs)", *GROUPS, "mean"]
    columns += ["all, until it has GPUs", "set-up done ahead"]
    click.echo(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for load in loads:
        row = _row(load, range(seed, seed + days), 60 * setup, 60 * upload)
        click.echo(f"| {' | '.join(row)} |")


def _row(load: float, seeds: range, setup: float, upload: float) -> Iterator[str]:
    # Set-up and upload are part of a job's length, so the load is what the pools have to carry.
    days = [
        [
            replace(job, seconds=max(0, job.seconds - setup - upload), setup_seconds=setup)
            for job in day_of_jobs(load * HOSTS * GPUS_PER_HOST * DAY, seed)
        ]
        for seed in seeds
    ]
    offer = offer_of(GPUS_PER_HOST).model_copy(update={"prepares": USUAL_JOBS})
    fleet = SharedHosts([Host(f"host-{n}", offer) for n in range(HOSTS)])
    shared = [run for jobs in days for run in fleet.play(jobs)]
    split, pooled = min(
        (
            (split, [run for jobs in days for run in _in_pools(jobs, split, upload)])
            for split in _splits()
        ),
        key=lambda tried: _p95(tried[1], GROUPS["all"]),
    )
    yield from (f"{load:.0%}", f"{len(shared) / len(days):.0f}")
    yield ", ".join(map(str, split.values()))
    for sizes in GROUPS.values():
        yield _compared(_p95(shared, sizes), _p95(pooled, sizes))
    yield _compared(fmean(map(_until_steps, shared)), fmean(map(_until_steps, pooled)))
    yield _compared(*(_percentile([run.wait for run in runs]) for runs in (shared, pooled)))
    yield f"{1 - fmean(run.before_steps for run in shared) / setup:.0%}" if setup else ""


def _in_pools(jobs: Sequence[Job], runners: Mapping[int, int], upload: float) -> Iterator[JobRun]:
    """Plays jobs through fixed first-come pools. `runners` counts the runners of each size."""
    free_at = {gpus: [0.0] * count for gpus, count in runners.items()}
    for job in jobs:
        start = max(job.arrives_at, free_at[job.gpus][0])
        run = JobRun(job, start, before_steps=job.setup_seconds, after_steps=upload)
        heapq.heapreplace(free_at[job.gpus], run.ends_at)
        yield run


def _compared(shared: float, pooled: float) -> str:
    ratio = f" = {shared / pooled:.2f}" if pooled else ""
    return f"{shared / 60:.0f} / {pooled / 60:.0f}{ratio}"


def _splits() -> Iterator[dict[int, int]]:
    """Every way to cut the hosts into runners of 1, 2 and 8 GPUs, with one of each at least."""
    for whole in range(1, HOSTS):
        rest = (HOSTS - whole) * GPUS_PER_HOST
        for pairs in range(1, rest // 2):
            yield {1: rest - 2 * pairs, 2: pairs, 8: whole}


def _until_steps(run: JobRun) -> float:
    return run.wait + run.before_steps


def _p95(runs: Sequence[JobRun], sizes: Sequence[int]) -> float:
    return _percentile([_until_steps(run) for run in runs if run.job.gpus in sizes])


def _percentile(waits: Sequence[float]) -> float:
    return quantiles(waits, n=20, method="inclusive")[-1] if len(waits) > 1 else sum(waits)


if __name__ == "__main__":
    main()
