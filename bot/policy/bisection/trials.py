"""A trial as an ordinary run: the target's leg and what it needs, on one commit of the range."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.model import (
    Attempt,
    Inputs,
    JobState,
    JobStatus,
    Pause,
    PinnedTimes,
    RefSubject,
    Repository,
    Run,
    RunOptions,
    RunSpec,
    Snapshot,
)
from bot.model.bisections import Bisection, BisectionPlan, Target
from bot.model.resources import Priority
from bot.pipeline.job import Baseline, Job, JobKind
from bot.pipeline.schema import Pipeline, Trigger
from bot.policy.bisection.targets import with_needs
from bot.policy.jobs.instances import JobInstance
from bot.policy.pipeline_source import pipeline_of
from bot.policy.run_state import RunState
from bot.policy.triggers import EffectiveTrigger, trigger_for
from bot.protocol import Purpose
from bot.render import macro

UNWANTED = JobStatus(JobState.SKIPPED, "")
"""The status of a leg that is no part of the trial."""


@dataclass(frozen=True, kw_only=True)
class TrialState(RunState):
    """A trial's run state. It has the inputs of the leg that failed, and goes last in the queue."""

    bisection: Bisection

    @cached_property
    def effective_trigger(self) -> EffectiveTrigger:
        """Without its choice of jobs, which may have reached the target only as a need."""
        event, ref_event = self.snapshot.subject.event, self.snapshot.ref_event
        trigger = trigger_for(self.pipeline, event, ref_event) or Trigger()
        return EffectiveTrigger(trigger.model_copy(update={"jobs": None}))

    @property
    def given_inputs(self) -> Inputs:
        return self.bisection.plan.target.inputs

    @property
    def priority(self) -> Priority:
        return Priority.BISECTION

    def assumption(self, instance: JobInstance, status: JobStatus) -> JobStatus:
        """For `decide`. It leaves out other legs, and other checks, which old commits lack."""
        if instance.job.kind is JobKind.WAIT_FOR and not status.state.left_out:
            return JobStatus(JobState.PASSED, macro("bisection.txt.j2", "not_waited_for"))
        if not self._is_wanted(instance):
            return UNWANTED
        if self.bisection.stopped and status.state.pending:
            return JobStatus(JobState.CANCELLED, self.bisection.stopped)
        return status

    def _is_wanted(self, instance: JobInstance) -> bool:
        target, is_alone = self.bisection.plan.target, instance.purpose is Purpose.CHOSEN_TESTS
        if instance.job_id != target.job_id:
            return not is_alone
        # A matrix that is not known yet has no legs. Across commits either of the two may differ.
        is_leg = instance.leg in ("", target.leg) or instance.matrix == target.matrix
        return is_leg and is_alone == target.runs_alone


def spec_at(sha: str, plan: BisectionPlan) -> RunSpec:
    """With an unknown diff, so that no path filter leaves a job out."""
    start = plan.commits.shas[0]
    return plan.spec.model_copy(update={"head_sha": sha, "merge_base": start, "changed": None})


def pipeline_for(plan: BisectionPlan) -> Pipeline:
    """The bad end's, with only the target and its needs."""
    whole, target = pipeline_of(plan.spec), plan.target
    assert isinstance(whole, Pipeline)
    jobs = {
        job_id: whole.jobs[job_id].model_copy(update={"reuse": False})
        for job_id in with_needs(target.job_id, whole)
    }
    jobs[target.job_id] = _as_target(jobs[target.job_id], target)
    return whole.model_copy(update={"jobs": jobs, "env": whole.env | {"FLOPGATE_BISECT": "true"}})


def trial_state(
    bisection: Bisection,
    repository: Repository,
    attempts: Sequence[Attempt],
    pause: Pause,
    now: float,
    test_times: Sequence[PinnedTimes] = (),
) -> TrialState:
    """Of the latest trial. Its commit is trusted, since the plan holds no other."""
    plan, trial = bisection.plan, bisection.trials[-1]
    origin, test = plan.origin.model_copy(update={"repository": repository}), plan.target.test
    if isinstance(origin, RefSubject):
        moved = {"sha": trial.sha, "jobs": None}
        origin = origin.model_copy(update={"ref_event": origin.ref_event.model_copy(update=moved)})
    run = Run(
        id=trial.run_id,
        subject_id=bisection.subject_id,
        spec=spec_at(trial.sha, plan),
        options=RunOptions(chosen_tests=[[test]] if test and plan.target.runs_alone else []),
    )
    snapshot = Snapshot(origin, plan.pull, trusted=True, pause=pause)
    return TrialState(
        snapshot, pipeline_for(plan), run, attempts, now, test_times=test_times, bisection=bisection
    )


def _as_target(job: Job, target: Target) -> Job:
    if target.test:  # Another test's failure must not stop the shard that has this one.
        strategy = job.strategy.model_copy(update={"fail_fast": False})
        job = job.model_copy(update={"strategy": strategy})
    if job.benchmark:
        with_start = {"against": [Baseline(kind="base", value="")], "fail_on": ["base"]}
        job = job.model_copy(update={"benchmark": job.benchmark.model_copy(update=with_start)})
    return job
