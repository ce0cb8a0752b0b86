"""One fault run with Actions jobs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Self

import docker
import psutil

from benchmarks.faults.cluster import Cluster
from benchmarks.faults.run import FaultRun, Options
from benchmarks.faults.served.faults import ServedDealer
from benchmarks.faults.served.oracle import ServedOracle, was_refused
from benchmarks.faults.served.people import ServedPeople
from benchmarks.faults.served.project import ACTION, ACTION_REPOSITORY, WORK, main_branch
from bot.devtools.fake_github.workflows import FakeJob
from bot.engine.actions.dispatch import LOST_SECONDS
from bot.runner.executors.docker.job_containers import JOB_LABEL


def _end_of(job: FakeJob) -> str:
    if was_refused(job):
        return "refused at the gate" if b"can comment /" in job.log else "refused otherwise"
    return job.check.conclusion or "going"


class ServedFaultRun(FaultRun):
    at_once = 6
    oracle: ServedOracle

    @classmethod
    async def prepare(cls, options: Options, cluster: Cluster, ledger: Path) -> Self:
        oracle = ServedOracle(ledger / "lines")
        (ledger / "work.sh").write_text(WORK)
        await cluster.github.create_repository(ACTION_REPOSITORY, files=ACTION, install=False)
        await cluster.project.push(main_branch(ledger))
        people = ServedPeople(cluster, oracle, ledger, options.patience + options.outage_seconds)
        return cls(options, cluster, oracle, ServedDealer(cluster, oracle, options.seed), people)

    async def play(self) -> None:
        await super().play()
        self.oracle.see_jobs(self._jobs)

    @property
    def _jobs(self) -> list[FakeJob]:
        """Those that a runner took, without the copies that a rerun makes of them."""
        jobs = self.cluster.github.state.actions.jobs.values()
        return list({job.runner: job for job in jobs if job.runner}.values())

    def _played(self) -> dict[str, Counter[str]]:
        ends = Counter(map(_end_of, self._jobs))
        return super()._played() | {"Jobs that runners took, by their end": ends}

    @property
    def _tidying_seconds(self) -> float:
        """A removal that GitHub refused is tried again only so much later."""
        return super()._tidying_seconds + LOST_SECONDS

    def _leftovers(self) -> list[str]:
        state, runners = self.cluster.github.state, self.cluster.runners
        return [
            *(f"the registration {each.name}" for each in state.runners.registered.values()),
            *(f"the queued job {job.check.name}" for job in state.actions.queue.values()),
            *(f"the run {run.id}" for run in state.actions.runs.values() if not run.conclusion),
            *(f"the folder {path}" for each in runners for path in each.work_dir.glob("jobs/*")),
            *self._processes(),
            *(self._docker_objects() if self.cluster.has_docker else ()),
        ]

    def _processes(self) -> Iterator[str]:
        folders = [str(runner.work_dir / "jobs") for runner in self.cluster.runners]
        for process in psutil.process_iter(["cmdline", "cwd"]):
            about = " ".join([*(process.info["cmdline"] or []), process.info["cwd"] or ""])
            if any(folder in about for folder in folders):
                yield f"the process {process.pid}: {about}"

    def _docker_objects(self) -> Iterator[str]:
        """By the ledger's mount too, in case a label was not given."""
        folders = (runner.work_dir.resolve() for runner in self.cluster.runners)
        own = tuple(sha256(bytes(folder)).hexdigest()[:16] for folder in folders)
        with closing(docker.from_env()) as client:
            found = client.api.containers(all=True) + client.api.networks()
        for each in found:
            has_ledger = str(self.people.ledger) in (m["Source"] for m in each.get("Mounts", []))
            if has_ledger or (each["Labels"] or {}).get(JOB_LABEL, "").startswith(own):
                yield f"the container or network {each['Id']}"
