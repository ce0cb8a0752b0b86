"""A GPU's health record: the rules for its strikes, its quarantine and its return."""

from typing import Literal, Self

from bot.model import PullRequestSubject, Subject, Value
from bot.model.base import renamed
from bot.protocol import GpuHealth
from bot.render import wording

CLEAN_SECONDS = 30
STRIKE_LIMIT = 3
FIRST_QUARANTINE_SECONDS = 3600
LONGEST_QUARANTINE_SECONDS = 24 * 3600


class Quarantine(Value):
    """Why a GPU is out of service."""

    by: Literal["probe", "jobs", "operator"]
    reason: str
    not_before: float = 0
    """Clean probes count only from then on."""
    clean_since: float | None = None


class GpuRecord(Value):
    """One GPU's strikes and quarantine. Each method returns the record after an event."""

    quarantine: Quarantine | None = renamed("quarantine", "bench", None)
    cleared_at: float = 0
    """When a job last passed here, or an operator restored it. What came before is forgotten."""
    strikes: frozenset[str] = renamed("strikes", "witnesses", frozenset())
    """The sources whose jobs failed here and then passed elsewhere."""
    quarantine_count: int = renamed("quarantine_count", "relapses", 0)
    """How often jobs have had it quarantined."""

    def probed(self, health: GpuHealth, now: float) -> Self:
        quarantine = self.quarantine
        if quarantine and (quarantine.by == "operator" or now < quarantine.not_before):
            return self
        if health.state == "sick":
            reason = health.detail or wording("probe_failed")
            return self._with(Quarantine(by="probe", reason=reason))
        if quarantine is None:
            return self
        clean_since = (quarantine.clean_since or now) if health.state == "ready" else None
        if clean_since and now >= clean_since + CLEAN_SECONDS:
            return self._with(None)
        return self._with(quarantine.model_copy(update={"clean_since": clean_since}))

    def passed_a_job(self, now: float) -> Self:
        return type(self)(quarantine=self.quarantine, cleared_at=now)

    def with_strike(self, source: str, failed_at: float) -> Self:
        if self.quarantine or failed_at < self.cleared_at:
            return self
        return self.model_copy(update={"strikes": self.strikes | {source}})

    @property
    def is_over_limit(self) -> bool:
        return self.quarantine is None and len(self.strikes) >= STRIKE_LIMIT

    @property
    def is_quarantined_by_jobs(self) -> bool:
        return self.quarantine is not None and self.quarantine.by == "jobs"

    def quarantined_by_jobs(self, now: float) -> Self:
        """Its probes were clean all along, so they count only after a fixed time."""
        seconds = min(
            FIRST_QUARANTINE_SECONDS * 2**self.quarantine_count, LONGEST_QUARANTINE_SECONDS
        )
        reason = wording("too_many_strikes")
        quarantine = Quarantine(by="jobs", reason=reason, not_before=now + seconds)
        return type(self)(
            quarantine=quarantine,
            cleared_at=self.cleared_at,
            quarantine_count=self.quarantine_count + 1,
        )

    def _with(self, quarantine: Quarantine | None) -> Self:
        return self.model_copy(update={"quarantine": quarantine})


def strike_source(subject: Subject, *, fork: bool, pull_number: int | None = None) -> str | None:
    """One name for all that a single pull request can cause, however often it is pushed to.

    Anybody can open more pull requests from forks, so all forks share a name. Branches and merge
    groups have none, because they repeat a pull request's code.
    """
    if fork:
        return "forks"
    if pull_number:  # Of a run in Actions.
        return f"{subject.repository.id}#{pull_number}"
    if isinstance(subject, PullRequestSubject):
        return f"{subject.repository.id}#{subject.number}"
    on_default_branch = subject.ref_event.branch == subject.repository.default_branch
    return subject.ref_event.sha if on_default_branch else None


class AvoidedNode(Value):
    """A cluster's node that gets no jobs for a while, since a probe failed there."""

    reason: str
    until: float
