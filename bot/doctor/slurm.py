"""Checks what a provisioner needs of Slurm. It submits no job."""

import re
import shutil
from collections.abc import AsyncIterator

from bot.doctor.finding import Finding
from bot.runner.clusters.base import ClusterError
from bot.runner.clusters.slurm import commands
from bot.runner.clusters.slurm.cluster import SlurmCluster
from bot.runner.clusters.slurm.partitions import read_nodes


async def examine_slurm(cluster: SlurmCluster, runtime: str | None) -> AsyncIterator[Finding]:
    try:
        inventory = await cluster.inventory()
        config = await commands.run("scontrol", "show", "config")
    except ClusterError as error:
        yield Finding("fault", "Slurm", str(error), "Run this on a login node; see `sinfo`.")
        return
    capacity, labels = inventory.capacity, ", ".join(dict.fromkeys(inventory.labels))
    size = f"Up to {capacity.nodes} nodes of {capacity.gpus} GPUs a job."
    yield Finding("ok", "Slurm", f"{size} Labels: {labels}.")
    if not capacity.gpus:
        yield Finding("warning", "GPUs", "No node has the GRES `gpu`.", "Name another partition.")
    for partition in cluster.partitions:
        yield await _try_submitting(cluster, partition)
    yield _runtime(runtime)
    settings = dict(re.findall(r"(?m)^(\w+)\s*= (.*)$", config))
    if "cgroup" not in settings.get("TaskPlugin", ""):
        text = "Slurm does not confine jobs, so one can use another's GPUs."
        yield Finding("warning", "isolation", text, "Ask for task/cgroup with ConstrainDevices.")
    if "job_env" in settings.get("AccountingStoreFlags", ""):
        text = "Slurm keeps each job's environment, so other jobs of this user can read a token."
        yield Finding("warning", "accounting", text, "Run no fork's job outside a container.")


async def _try_submitting(cluster: SlurmCluster, partition: str) -> Finding:
    trial = "--test-only", f"--partition={partition}", "--wrap=true"
    try:
        has_gpus = any(node.gpus for node in await read_nodes([partition]))
        await commands.run("sbatch", *trial, *cluster.options, *["--gres=gpu:1"] * has_gpus)
    except ClusterError as error:
        fix = "Check --slurm-account, --slurm-qos and --slurm-options."
        return Finding("fault", "sbatch", f"{partition}: {error}", fix)
    return Finding("ok", "sbatch", f"{partition} would take a job.")


def _runtime(runtime: str | None) -> Finding:
    if runtime is None:
        text = "Neither Apptainer nor Pyxis, so no job with a `container` can run."
        return Finding("warning", "containers", text, "Load one, or give the runner --host-jobs.")
    if runtime == "apptainer" and not shutil.which(runtime):
        return Finding("warning", "containers", "No apptainer here.", "The nodes must have it.")
    return Finding("ok", "containers", f"Through {runtime.capitalize()}.")
