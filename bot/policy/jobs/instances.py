"""Job instances: the things that can be attempted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from pydantic import JsonValue

from bot.model import Attempt, Dependencies, Inputs, JobRef, JobStatus, NeedsStatus
from bot.pipeline.expressions import ExpressionError, Scope, evaluate, holds
from bot.pipeline.job import Job
from bot.pipeline.matrix import strategy_context
from bot.policy.github_context import Context, with_sorted_labels
from bot.policy.jobs.needs import Needs, digest
from bot.policy.jobs.references import JobReferences
from bot.policy.run_state import RunState
from bot.protocol import Outcome, Purpose, Shard, Side
from bot.render import wording


@dataclass(frozen=True)
class JobInstance:
    """One leg of a job, or one shard of that, for one set of inputs and one purpose."""

    state: RunState
    key: str
    name: str
    job_id: str
    job: Job
    references: JobReferences
    inputs: Inputs
    needs: Needs
    blocker: JobStatus | None = None
    leg: str = ""
    matrix: Mapping[str, JsonValue] = field(default_factory=dict)
    index: int = 0
    total: int = 1
    """How many legs the job has."""
    shard: Shard | None = None
    purpose: Purpose = Purpose.VERDICT
    baseline: Side | None = None
    """Set where it builds artifacts for a benchmark's baseline."""
    chosen_tests: tuple[str, ...] = ()
    added: bool = False
    """It is there only because of inputs in a command."""

    @property
    def counted(self) -> bool:
        return self.purpose is Purpose.VERDICT

    @property
    def ref(self) -> JobRef:
        return JobRef(self.key, self.name)

    @cached_property
    def history(self) -> list[Attempt]:
        """All of its attempts in this run, oldest first."""
        return self.state.history.of(self.ref)

    @property
    def whole_history(self) -> list[Attempt]:
        """With those of earlier runs of the commit."""
        return self.state.earlier_history.of(self.ref) + self.history

    @property
    def last_conclusive(self) -> Attempt | None:
        """Its latest pass or failure on this commit, whatever that was started with."""
        return next((each for each in reversed(self.whole_history) if each.conclusive), None)

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The attempts that count: those started with what it would be started with now.

        A pass does not return once the job has failed since, with whatever dependencies.
        """
        live = [each for each in reversed(self.history) if not each.is_reset]
        since = takewhile(lambda each: not each.failed or self._is_current(each), live)
        return [each for each in since if self._is_current(each)][::-1]

    @cached_property
    def dependencies(self) -> Dependencies:
        needs, place = (
            self.needs,
            [self.index, self.total] if self.references.reads_strategy else None,
        )
        return Dependencies(
            attempts=needs.attempts_digest,
            values=digest([needs.values_digest, self.matrix, place, self._label_values()]),
            status=needs.status,
            unsuccessful={job: end for job, end in needs.results.items() if end != "success"},
        )

    @cached_property
    def tries(self) -> list[Attempt]:
        """Its passes and failures with the values of now.

        Neither a machine's fault nor the order of labels may change what the job does.
        """
        ended = [each for each in self.history if each.conclusive]
        return [each for each in ended if each.has_values_of(self.dependencies)]

    @cached_property
    def contexts(self) -> Context:
        stopped = sum(map(_was_stopped_and_rerun, self.history))
        return self.contexts_with(self.needs.context, run_attempt=len(self.tries) + stopped + 1)

    def contexts_with(self, needs: Context, run_attempt: int) -> Context:
        own: Context = {"job": self.job_id, "run_attempt": str(run_attempt)}
        if self.baseline:
            own["sha"] = self.baseline.sha
        return {
            "github": self.state.github | own,
            "inputs": dict(self.inputs),
            "matrix": dict(self.matrix),
            "needs": needs,
            "strategy": strategy_context(self.job, self.index, self.total),
        }

    def condition_holds(self, needs: Context, status: NeedsStatus) -> bool:
        """Its `if`, for which only a rerun that somebody asked for is another `run_attempt`."""
        if not self.job.if_:
            return status == "success"
        reruns = sum(each.is_reset for each in self.tries)
        return holds(self.job.if_, Scope(self.contexts_with(needs, reruns + 1), status))

    def _is_current(self, attempt: Attempt) -> bool:
        if self.purpose is Purpose.CHOSEN_TESTS:  # They were asked for once, and are run once.
            return True
        return self.needs.settled and self._ran_as_now(attempt)

    def _ran_as_now(self, attempt: Attempt) -> bool:
        if attempt.dependencies is None:  # It is older than they are.
            return not attempt.task or attempt.task.contexts.get("needs") == self.needs.context
        return attempt.dependencies == self.dependencies

    def _label_values(self) -> list[JsonValue]:
        """Only a label that changes what an expression gives makes the job run again."""
        if not self.references.label_parts:
            return []
        scope = Scope(with_sorted_labels(self.contexts_with(self.needs.context, run_attempt=1)))
        values: list[JsonValue] = []
        for part in self.references.label_parts:
            try:
                values.append(evaluate(part, scope))
            except ExpressionError as error:
                values.append(str(error))
        return values


def _was_stopped_and_rerun(attempt: Attempt) -> bool:
    stopped = attempt.outcome is Outcome.CANCELLED and attempt.is_reset
    return bool(stopped and attempt.result and attempt.result.reason != wording("unwanted"))
