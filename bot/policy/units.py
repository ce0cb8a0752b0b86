"""A unit is one thing that can be attempted: a leg of a job, for one set of inputs and one side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from bot.model import Inputs, JobStatus, Standing
from bot.pipeline.job import Job
from bot.policy.context import Context, needs_context
from bot.policy.facts import Facts
from bot.protocol import ArtifactRef, Outcome, Side


@dataclass(frozen=True)
class Unit:
    name: str
    job_id: str
    job: Job
    inputs: Inputs
    needs: Mapping[str, Sequence[JobStatus]]
    obstacle: Standing | None = None
    leg: str = ""
    matrix: Mapping[str, JsonValue] = field(default_factory=dict)
    siblings: tuple[str, ...] = ()
    """The names of the job's legs, this one included."""
    index: int = 0
    baseline: Side | None = None
    """Set where the unit builds artifacts for a benchmark's baseline."""
    chosen_tests: tuple[str, ...] = ()

    @property
    def counted(self) -> bool:
        return self.baseline is None and not self.chosen_tests

    @property
    def needed(self) -> list[JobStatus]:
        return [leg for legs in self.needs.values() for leg in legs]

    def contexts(self, facts: Facts) -> Context:
        strategy = self.job.strategy
        # A machine's fault must not change what the job does, or whether it runs.
        tries = sum(each.outcome is not Outcome.MACHINE_FAULT for each in facts.history[self.name])
        own: Context = {"job": self.job_id, "run_attempt": str(tries + 1)}
        if self.baseline:
            own["sha"] = self.baseline.sha
        return {
            "github": facts.github | own,
            "inputs": dict(self.inputs),
            "matrix": dict(self.matrix),
            "needs": needs_context(self.needs),
            "strategy": {
                "fail-fast": strategy.fail_fast,
                "job-index": self.index,
                "job-total": len(self.siblings),
                "max-parallel": strategy.max_parallel or len(self.siblings),
            },
        }


def artifacts_of(statuses: Sequence[JobStatus]) -> list[ArtifactRef]:
    attempts = (status.standing.attempt for status in statuses)
    return [attempt.artifact for attempt in attempts if attempt and attempt.artifact]
