"""When a GPU is taken out of service, and when it returns."""

from typing import Literal, Self

from bot.model import Event, Subject, Value
from bot.protocol import GpuHealth

CLEAN_SECONDS = 30
WITNESSES = 3
FIRST_BENCH_SECONDS = 3600
LONGEST_BENCH_SECONDS = 24 * 3600


class Bench(Value):
    """Why a GPU is out of service."""

    by: Literal["probe", "jobs", "operator"]
    reason: str
    not_before: float = 0
    """Clean probes count only from then on."""
    clean_since: float | None = None


class GpuRecord(Value):
    bench: Bench | None = None
    cleared_at: float = 0
    """When a job last passed here, or an operator restored it. What came before is forgotten."""
    witnesses: frozenset[str] = frozenset()
    """Whose jobs failed here and then passed elsewhere."""
    relapses: int = 0
    """How often jobs have benched it."""

    def probed(self, health: GpuHealth, now: float) -> Self:
        bench = self.bench
        if bench and (bench.by == "operator" or now < bench.not_before):
            return self
        if health.state == "sick":
            return self._on(Bench(by="probe", reason=health.detail or "it failed its probe"))
        if bench is None:
            return self
        clean_since = (bench.clean_since or now) if health.state == "ready" else None
        if clean_since and now >= clean_since + CLEAN_SECONDS:
            return self._on(None)
        return self._on(bench.model_copy(update={"clean_since": clean_since}))

    def passed_a_job(self, now: float) -> Self:
        return type(self)(bench=self.bench, cleared_at=now)

    def accused(self, witness: str, failed_at: float) -> Self:
        if self.bench or failed_at < self.cleared_at:
            return self
        return self.model_copy(update={"witnesses": self.witnesses | {witness}})

    @property
    def is_convicted(self) -> bool:
        return self.bench is None and len(self.witnesses) >= WITNESSES

    @property
    def is_benched_by_jobs(self) -> bool:
        return self.bench is not None and self.bench.by == "jobs"

    def benched_by_jobs(self, now: float) -> Self:
        """Its probes were clean all along, so they prove nothing until it has served its time."""
        seconds = min(FIRST_BENCH_SECONDS * 2**self.relapses, LONGEST_BENCH_SECONDS)
        reason = "jobs kept failing on it that then passed elsewhere"
        bench = Bench(by="jobs", reason=reason, not_before=now + seconds)
        return type(self)(bench=bench, cleared_at=self.cleared_at, relapses=self.relapses + 1)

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
