"""Submits, lists and cancels the batch jobs of a provisioner."""

import contextlib
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bot.protocol import MAX_SLOTS, ClusterCapacity, ClusterJob, Outcome
from bot.runner.clusters.base import (
    OVERHEAD_SECONDS,
    TOKEN_VARIABLE,
    ClusterError,
    Inventory,
    JobRequest,
    RefusedError,
)
from bot.runner.clusters.slurm import commands
from bot.runner.clusters.slurm.partitions import PartitionNode, read_minutes, read_nodes, select

RETRY_NODE_SECONDS = 300
"""How long a job is put off that only an avoided node can run."""
NO_CONTAINERS = "it has neither Apptainer nor Pyxis; see --slurm-containers"
_FIELDS = "JobID", "State", "PreemptTime", "NodeList", "Name", "Reason"
_PENDING = {"PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD"}
_ENDINGS = {
    "PREEMPTED": "Slurm preempted job {id}.",
    "NODE_FAIL": "The node failed under Slurm's job {id}.",
    "BOOT_FAIL": "The node of Slurm's job {id} did not boot.",
    "CANCELLED": "Somebody cancelled job {id} in Slurm.",
    "DEADLINE": "Slurm's job {id} missed its deadline.",
    "TIMEOUT": "Slurm ended job {id} at its time limit.",
    "OUT_OF_MEMORY": "Slurm's job {id} ran out of memory.",
    **dict.fromkeys(["COMPLETED", "FAILED"], "Slurm's job {id} ended without a result.{said}"),
}
_UNREACHABLE = re.compile(
    r"Unable to contact|timed out|Zero Bytes|authenticat|Munge", re.IGNORECASE
)
_FOR_NOW = re.compile(r"MaxSubmit|GrpSubmit|temporarily|drain", re.IGNORECASE)


@dataclass
class SlurmCluster:
    partitions: Sequence[str]
    options: Sequence[str]
    """The operator's own, for sbatch."""
    work_dir: Path
    has_containers: bool
    _nodes: Sequence[PartitionNode] = field(default_factory=list)

    async def inventory(self) -> Inventory:
        nodes = self._nodes = await read_nodes(self.partitions)
        capacity = ClusterCapacity(
            name="Slurm",
            gpus=min(MAX_SLOTS, max(node.gpus.total() for node in nodes)),
            nodes=max(Counter(node.partition for node in nodes).values()),
            no_containers=None if self.has_containers else NO_CONTAINERS,
        )
        return Inventory(capacity, ["slurm", *(label for node in nodes for label in node.labels)])

    async def list_jobs(self, owner: str) -> list[ClusterJob]:
        """Slurm forgets a job some minutes after its end, and its runner's output goes with it."""
        options = f"--user={os.getuid()}", "--states=all", "--all"
        rows, prefix = await commands.table("squeue", _FIELDS, *options), _job_name(owner, "")
        jobs = [self._job(row, prefix) for row in rows if row[4].startswith(prefix)]
        listed = {self._outputs / (prefix + job.attempt_id) for job in jobs}
        with contextlib.suppress(OSError):
            for file in set(self._outputs.glob(f"{prefix}*")) - listed:
                file.unlink()
        return jobs

    async def submit(self, request: JobRequest) -> ClusterJob:
        """Slurm shows a job's script and command line to others, but not its environment."""
        attempt_id, gpus = request.settings.attempt_id, request.settings.gpus
        if request.task.gpus == "all":  # Of the largest node that has its labels.
            gpus = select(self._nodes, request.task.runs_on, min(gpus, 1)).most_gpus
        settings = request.settings.model_copy(update={"gpus": gpus})
        command = [sys.executable, "-P", "-m", "bot.cli.batch_job", settings.model_dump_json()]
        script = f"#!/bin/sh\nexec {shlex.join(command)}\n"
        argv = "sbatch", *self._sbatch_options(request, gpus)
        try:
            said = await commands.run(*argv, stdin=script, env={TOKEN_VARIABLE: request.token})
        except commands.CommandError as error:
            if _UNREACHABLE.search(str(error)):
                raise
            raise RefusedError(str(error), for_now=bool(_FOR_NOW.search(str(error)))) from error
        job_id = said.strip().rpartition("\n")[2].partition(";")[0]
        return ClusterJob(attempt_id=attempt_id, name=job_id, state="pending")

    async def remove(self, jobs: Sequence[ClusterJob]) -> None:
        if ids := [job.name for job in jobs if job.state != "ended"]:
            await commands.run("scancel", "--quiet", *ids)

    def _sbatch_options(self, request: JobRequest, gpus: int) -> list[str]:
        """The operator's come first, since the last of two wins."""
        task = request.task
        wanted = (task.timeout_seconds + OVERHEAD_SECONDS) / 60
        cap = read_minutes(self._given("time"))
        found, minutes = select(self._nodes, task.runs_on, gpus).lasting(min(wanted, cap))
        avoided = sorted(found.names.intersection(request.avoided_nodes))
        needs_avoided = bool(avoided) and len(found.names) - len(avoided) < task.job.nodes
        excluded = ",".join(
            filter(None, [self._given("exclude"), *([] if needs_avoided else avoided)])
        )
        own = self._given("constraint")
        features = "&".join(filter(None, [f"({own})" if "|" in own else own, *found.features]))
        output = self._outputs / _job_name(request.owner, request.settings.attempt_id)
        try:
            output.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise ClusterError(f"Cannot use {self.work_dir}: {error.strerror}.") from error
        gres = ":".join(filter(None, ["gpu", found.gpu_type, str(gpus)]))
        return [
            *self.options,
            *("--parsable", "--no-requeue", "--export=ALL", f"--chdir={self.work_dir}"),
            f"--job-name={output.name}",
            f"--output={str(output).replace('%', '%%')}",
            f"--partition={','.join(found.partitions)}",
            f"--nodes={task.job.nodes}",
            f"--time={minutes}",
            *([f"--gres={gres}"] if gpus else []),
            *([f"--constraint={features}"] if found.features else []),
            *([f"--exclude={excluded}"] if excluded else []),
            *([f"--begin=now+{RETRY_NODE_SECONDS}"] if needs_avoided else []),
            *(["--exclusive"] if task.job.exclusive else []),
        ]

    def _given(self, option: str) -> str:
        """The operator's value, which a job's own must narrow and not replace."""
        written = dict(word.removeprefix("--").partition("=")[::2] for word in self.options)
        return written.get(option, "")

    @property
    def _outputs(self) -> Path:
        return self.work_dir / "output"

    def _job(self, row: list[str], prefix: str) -> ClusterJob:
        job_id, state, preempted_at, nodes, name, reason = row
        job = ClusterJob(attempt_id=name.removeprefix(prefix), name=job_id, state="running")
        if state in _PENDING:
            reason = "" if reason == "None" else reason
            return job.model_copy(update={"state": "pending", "reason": reason})
        if state not in _ENDINGS:
            return job
        # One that exits in the grace time of its preemption is listed as any other.
        state = "PREEMPTED" if commands.is_time(preempted_at) else state
        line = _last_line(self._outputs / name)
        said = f" Its runner's last line: {line}" if line else ""
        sentence = _ENDINGS[state].format(id=f"{job_id} on {nodes}" if nodes else job_id, said=said)
        outcomes = {"TIMEOUT": Outcome.TIMED_OUT, "OUT_OF_MEMORY": Outcome.FAILED}
        outcome = outcomes.get(state, Outcome.MACHINE_FAULT)
        return job.model_copy(update={"state": "ended", "reason": sentence, "outcome": outcome})


def _job_name(owner: str, attempt_id: str) -> str:
    return f"flopgate-{owner}-{attempt_id}"


def _last_line(file: Path) -> str:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        opened.seek(max(0, file.stat().st_size - 300))
        return opened.read(300).decode(errors="replace").strip().rpartition("\n")[2]
    return ""
