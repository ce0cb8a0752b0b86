"""The input of a decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import JsonValue

from bot.model import Attempt, EventKind, Inputs, PinnedTimes, Run, Snapshot
from bot.model.resources import Priority
from bot.pipeline.schema import Pipeline, Trigger
from bot.pipeline.spec import Capability, DefaultsSpec, JobSpec
from bot.policy.github_context import github_context
from bot.policy.jobs.keys import AttemptHistory
from bot.policy.pipeline_source import parse_cached
from bot.policy.triggers import EffectiveTrigger, effective_trigger, trigger_for


@dataclass(frozen=True)
class RunState:
    """A run with its pipeline, its attempts and the snapshot, at one moment."""

    snapshot: Snapshot
    pipeline: Pipeline
    run: Run
    attempts: Sequence[Attempt]
    """Oldest first."""
    now: float
    earlier: Sequence[Attempt] = ()
    """Those of earlier runs with the same commit, base branch and jobs. Their failures count."""
    test_times: Sequence[PinnedTimes] = ()

    @cached_property
    def effective_trigger(self) -> EffectiveTrigger:
        subject, head = self.snapshot.subject, parse_cached(self.run.spec.head_file)
        trigger = trigger_for(self.pipeline, subject.event, self.snapshot.ref_event) or Trigger()
        if not (subject.event.guards_merging and isinstance(head, Pipeline)):
            return EffectiveTrigger(trigger)
        return effective_trigger(
            trigger, trigger_for(head, subject.event, None), self.pipeline, subject.event
        )

    @property
    def trigger(self) -> Trigger:
        return self.effective_trigger.trigger

    @property
    def given_inputs(self) -> Inputs:
        """What the event itself sets, before any command."""
        ref_event = self.snapshot.ref_event
        return self.trigger.inputs | (ref_event.inputs if ref_event else {})

    @property
    def priority(self) -> Priority:
        if self.snapshot.subject.event is EventKind.MERGE_GROUP:
            return Priority.MERGE_QUEUE
        pull, urgent = self.snapshot.pull, self.pipeline.priority_labels
        if pull and any(label.casefold() in pull.state.labels for label in urgent):
            return Priority.LABELLED
        return Priority.NORMAL

    @cached_property
    def has_gated_jobs(self) -> bool:
        return any(job.gate for job in self.pipeline.jobs.values())

    @cached_property
    def job_specs(self) -> dict[str, tuple[JobSpec, tuple[Capability, ...]]]:
        """Each job's specification and what that requires, compiled once for all of its legs."""
        specs = {key: JobSpec.model_validate(job) for key, job in self.pipeline.jobs.items()}
        return {key: (spec, spec.required_capabilities) for key, spec in specs.items()}

    @cached_property
    def defaults_spec(self) -> DefaultsSpec:
        return DefaultsSpec.model_validate(self.pipeline.defaults)

    @cached_property
    def github(self) -> dict[str, JsonValue]:
        return github_context(self.snapshot, self.pipeline, self.run)

    @cached_property
    def history(self) -> AttemptHistory:
        return AttemptHistory(self.attempts)

    @cached_property
    def earlier_history(self) -> AttemptHistory:
        return AttemptHistory(self.earlier)

    @cached_property
    def by_id(self) -> dict[str, Attempt]:
        return {attempt.id: attempt for attempt in (*self.earlier, *self.attempts)}
