"""What may run, and what green must mean, for served jobs. It imports nothing of Flopgate."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

GATES = {"required": {"run-ci"}, "optional": {"run-ci", "run-ci-extra"}, "ungated": set()}


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    """One of GATES for a served job, or `hosted`."""
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pull:
    """The pull request as GitHub has it."""

    head: str
    labels: set[str]
    draft: bool


@dataclass
class Reference:
    jobs: tuple[Job, ...]
    fork: bool
    has_wait_for: bool
    approved: set[str] = field(default_factory=set)
    passed: set[tuple[int, str]] = field(default_factory=set)
    """By run and name, the jobs whose last try on a runner passed."""
    asked: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By commit and name, the reruns that somebody asked for and has not had."""
    commands: dict[tuple[str, int], list] = field(default_factory=lambda: defaultdict(list))
    """By commit and attempt, the jobs that each command to rerun has named."""

    def may_run(self, name, sha, pull):
        return sha == pull.head and self._is_trusted(sha) and self._is_open(self._job(name), pull)

    def ask_for(self, names, sha):
        """Actions also reruns whatever needs a job."""
        again = set(names)
        for job in self.jobs:
            if again.intersection(job.needs):
                again.add(job.name)
        self.asked.update((sha, name) for name in again)

    def command_rerun(self, names, sha, attempt):
        """Actions reruns one job, the failed ones, or all. Any other choice takes all."""
        given = self.commands[sha, attempt]
        given.append(names)
        takes_all = any(given) and any(each != names for each in given)
        self.ask_for([job.name for job in self.jobs] if takes_all else names, sha)

    def start(self, run, name, sha):
        """False if it had passed, and nobody asked for it again."""
        if (run, name) not in self.passed:
            return True
        self.passed.remove((run, name))
        self.asked[sha, name] -= 1
        return self.asked[sha, name] >= 0

    def against_green(self, pull, tries):
        """The jobs that forbid it. `tries` has the name and state of the head's, oldest first."""
        latest = {name: state for name, state in tries if state != "skipped"}
        applying = [
            job
            for job in self.jobs
            if job.kind != "hosted" and (job.kind != "optional" or self._is_open(job, pull))
        ]
        # Only `wait-for` can tell of a job that Actions has skipped, or not created.
        known = [job for job in applying if self.has_wait_for or job.name in latest]
        return [
            job.name
            for job in known
            if latest.get(job.name) != "success" or not self.may_run(job.name, pull.head, pull)
        ]

    def _job(self, name):
        return next(job for job in self.jobs if job.name == name)

    def _is_trusted(self, sha):
        return not self.fork or sha in self.approved

    def _is_open(self, job, pull):
        labels = GATES[job.kind]
        return not labels or (labels <= pull.labels and not pull.draft)
