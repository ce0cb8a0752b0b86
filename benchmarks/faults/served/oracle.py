"""What else must hold for Actions jobs. In the ledger, a try goes by the name of its runner."""

from collections.abc import Iterable
from pathlib import Path

from benchmarks.faults.oracle import Oracle
from bot.devtools.fake_github.workflows import FakeJob

UNADMITTED, UNRUN = "steps of refused or unapproved jobs", "jobs lost"
REFUSALS = (b"Flopgate did not run this job", b"so this job is refused")


def was_refused(job: FakeJob) -> bool:
    return any(words in job.log for words in REFUSALS)


class ServedOracle(Oracle):
    def __init__(self, ledger: Path) -> None:
        super().__init__(ledger)
        self.broken |= {UNADMITTED: set(), UNRUN: set()}

    def see_jobs(self, jobs: Iterable[FakeJob]) -> None:
        """At the end: no runner whose job's log has a refusal has written to the ledger."""
        self.catch_up()
        writers = {name for tries in self._tries.values() for name in tries}
        for job in jobs:
            if was_refused(job) and job.runner and job.runner.name in writers:
                self.broken[UNADMITTED].add(f"{job.check.name} ran on {job.runner.name}")

    def _see_line(self, gpu: str, this_try: str, sha: str, job: str, word: str) -> None:
        super()._see_line(gpu, this_try, sha, job, word)
        if sha not in self.required:
            self.broken[UNADMITTED].add(f"{job} of {sha}, which nobody had asked for")
