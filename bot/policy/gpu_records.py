"""When a GPU is taken out of service, and when it returns."""

from typing import Literal, Self

from bot.model import Event, Subject, Value
from bot.protocol import GpuHealth

CLEAN_PROBES = 3
WITNESSES = 3
FIRST_BENCH_SECONDS = 3600
LONGEST_BENCH_SECONDS = 24 * 3600


class Bench(Value):
    """Why a GPU is out of service."""

    by: Literal["probe", "jobs", "operator"]
    reason: str
    not_before: float = 0
    """Clean probes count only from then on."""
    clean_probes: int = 0


class GpuRecord(Value):
    bench: Bench | None = None
    witnesses: frozenset[str] = frozenset()
    """Whose jobs failed here and then passed elsewhere, since a job last passed here."""
    relapses: int = 0
    """How often jobs have benched it, since a job last passed here."""

    def probed(self, health: GpuHealth, now: float) -> Self:
        bench = self.bench
        if bench and (bench.by == "operator" or now < bench.not_before):
            return self
        if health.state == "sick":
            return self._on(Bench(by="probe", reason=health.detail or "it failed its probe"))
        if bench is None or health.state == "occupied":
            return self
        clean = bench.clean_probes + 1
        counted = bench.model_copy(update={"clean_probes": clean})
        return self._on(counted if clean < CLEAN_PROBES else None)

    def passed_a_job(self) -> Self:
        return type(self)(bench=self.bench)

    def accused(self, witness: str) -> Self:
        witnesses = self.witnesses if self.bench else self.witnesses | {witness}
        return self.model_copy(update={"witnesses": witnesses})

    @property
    def is_convicted(self) -> bool:
        return self.bench is None and len(self.witnesses) >= WITNESSES

    def benched_by_jobs(self, now: float) -> Self:
        """Its probes were clean all along, so they prove nothing until it has served its time."""
        seconds = min(FIRST_BENCH_SECONDS * 2**self.relapses, LONGEST_BENCH_SECONDS)
        reason = "jobs kept failing on it that then passed elsewhere"
        bench = Bench(by="jobs", reason=reason, not_before=now + seconds)
        return type(self)(bench=bench, relapses=self.relapses + 1)

    def _on(self, bench: Bench | None) -> Self:
        return self.model_copy(update={"bench": bench})


def witness_of(subject: Subject, *, fork: bool) -> str | None:
    """One name for all that a single pull request can cause, however often it is pushed to.

    Anybody can open more pull requests from forks, so all forks share a name. Branches and merge
    groups have none, because they repeat a pull request's code.
    """
    if fork:
        return "forks"
    if subject.event is Event.PULL_REQUEST:
        return f"{subject.repository.id}#{subject.key}"
    if subject.origin and subject.origin.branch == subject.repository.default_branch:
        return subject.origin.sha
    return None
