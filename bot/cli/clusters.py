"""The flags by which `flopgate runner` and `flopgate doctor` name a cluster."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import click

from bot.runner.clusters.base import Cluster, ClusterError
from bot.runner.clusters.slurm.cluster import SlurmCluster
from bot.runner.clusters.slurm.containers import RUNTIMES, installed_runtime

F = TypeVar("F", bound=Callable[..., Any])


def _words(_context: object, _option: object, values: Sequence[str]) -> list[str]:
    try:
        words = [word for value in values for word in shlex.split(value)]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    if bare := [word for word in words if not word.startswith("--")]:
        raise click.BadParameter(f"write each like --mem=64G, which {bare[0]} is not")
    return words


_OPTIONS = [
    click.option(
        "--slurm",
        multiple=True,
        metavar="PARTITION",
        help="Run the jobs in this partition of Slurm, not here. Repeat it for more.",
    ),
    click.option(
        "--slurm-account", metavar="NAME", help="The account that the jobs are charged to."
    ),
    click.option("--slurm-qos", metavar="NAME", help="The jobs' quality of service."),
    click.option(
        "--slurm-options",
        multiple=True,
        metavar="OPTIONS",
        callback=_words,
        help="More for sbatch, such as '--cpus-per-task=16 --mem=64G'.",
    ),
    click.option(
        "--slurm-containers",
        type=click.Choice([*RUNTIMES, "none"]),
        help="What runs a job's container.  [default: the one that is installed here]",
    ),
    click.option(
        "--kubernetes",
        metavar="NAMESPACE",
        help="Run the jobs in this namespace of Kubernetes, not here.",
    ),
    click.option(
        "--kubernetes-image", metavar="IMAGE", help="Flopgate's own image, for the jobs' pods."
    ),
    click.option(
        "--kubernetes-template",
        type=click.Path(dir_okay=False, path_type=Path),
        metavar="FILE",
        help="A Pod's manifest, from which the jobs' pods are made.",
    ),
]


def cluster_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class ClusterFlags:
    slurm: Sequence[str]
    slurm_account: str | None
    slurm_qos: str | None
    slurm_options: Sequence[str]
    slurm_containers: str | None
    kubernetes: str | None
    kubernetes_image: str | None
    kubernetes_template: Path | None

    @classmethod
    def take(cls, flags: dict[str, Any]) -> Self | None:
        """Takes its own out of a command's flags. None if they name no cluster."""
        own = {field.name: flags.pop(field.name) for field in fields(cls)}
        for name in (name for name, value in own.items() if value):
            if not own[kind := name.partition("_")[0]]:
                raise click.UsageError(f"--{name.replace('_', '-')} needs --{kind} as well.")
        if own["slurm"] and own["kubernetes"]:
            raise click.UsageError("Give --slurm or --kubernetes, but not both.")
        return cls(**own) if any(own.values()) else None

    @cached_property
    def container_runtime(self) -> str | None:
        if not self.slurm or self.slurm_containers == "none":
            return None
        return self.slurm_containers or installed_runtime()

    def cluster(self, work_dir: Path) -> Cluster:
        if not self.kubernetes:
            return self.slurm_cluster(work_dir)
        if not self.kubernetes_image:
            raise click.UsageError("--kubernetes needs --kubernetes-image as well.")
        # Its client library would slow the start of every other runner.
        from bot.runner.clusters.kubernetes.cluster import KubernetesCluster

        try:
            return KubernetesCluster.of(
                self.kubernetes, self.kubernetes_image, self.kubernetes_template
            )
        except ClusterError as error:
            raise click.ClickException(str(error)) from error

    def slurm_cluster(self, work_dir: Path) -> SlurmCluster:
        named = {"account": self.slurm_account, "qos": self.slurm_qos}
        options = [*self.slurm_options, *(f"--{k}={v}" for k, v in named.items() if v)]
        partitions = [name for each in self.slurm for name in each.split(",")]
        return SlurmCluster(partitions, options, work_dir, self.container_runtime is not None)
