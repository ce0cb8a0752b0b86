"""The state of a served job, from what GitHub says of it and from its runner's attempt."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from bot.model import (
    ActionsConfig,
    ActionsJob,
    Attempt,
    JobRef,
    JobState,
    JobStatus,
    LabelSet,
    Phase,
    ServedJob,
    ServedRun,
)
from bot.model.runs import MACHINE_RETRIES
from bot.protocol import Outcome
from bot.render import wording

FIRST_PAUSE_SECONDS = 10
LONGEST_PAUSE_SECONDS = 1800


class ServedState(Enum):
    """What is to become of a served job."""

    QUEUED = auto()
    """It wants a runner."""
    WAITING = auto()
    """GitHub holds it back: for an environment, a `concurrency` group, or its needs' rerun."""
    RUNNING = auto()
    RERUN_DUE = auto()
    """It was refused, its machine failed, or somebody asked. It runs again once it may."""
    ENDED = auto()


@dataclass(frozen=True)
class ServedJobView:
    """The latest try of a served job, with all that is known of it."""

    served: ServedRun
    record: ServedJob
    label_sets: list[LabelSet]
    attempts: list[Attempt]
    """Those of every job of this name in the run, oldest first."""

    @property
    def job(self) -> ActionsJob:
        return self.record.job

    @property
    def ref(self) -> JobRef:
        return job_ref(self.served, self.job.name)

    @cached_property
    def attempt(self) -> Attempt | None:
        """The one whose runner took it."""
        return next((each for each in self.attempts if each.id == self.record.attempt_id), None)

    @cached_property
    def untaken(self) -> list[Attempt]:
        """Those that are or were meant for it, and have taken no job."""
        runners = ((each, each.jit_runner) for each in self.attempts)
        return [
            each for each, jit in runners if jit and jit.job_id == self.job.id and not jit.taken
        ]

    @cached_property
    def misses(self) -> list[Attempt]:
        """Those that had a machine, and ended by themselves without the job."""
        ended = (each for each in self.untaken if each.started_at and each.result)
        return [each for each in ended if not (each.is_reset or each.declined)]

    @property
    def label_set(self) -> LabelSet:
        """GitHub does not say which group a job asked for, so each is tried in turn."""
        task = self.attempt and self.attempt.task
        if task and task.actions:
            return self.label_set_in(task.actions.group)
        groups = {each.group: each for each in reversed(self.label_sets)}
        candidates = [each for each in self.label_sets if groups[each.group] is each]
        return candidates[len(self.misses) % len(candidates)]

    def label_set_in(self, group: str | None) -> LabelSet:
        return next((each for each in self.label_sets if each.group == group), self.label_sets[0])

    @property
    def next_try_at(self) -> float:
        """A runner that cannot register, or gets no job, must not hold GPUs again and again."""
        extra = len(self.misses) - len(self.label_sets) - 1
        if extra < 0:
            return 0
        pause: float = min(FIRST_PAUSE_SECONDS * 2 ** min(extra, 20), LONGEST_PAUSE_SECONDS)
        return (self.misses[-1].finished_at or 0) + pause

    @property
    def state(self) -> ServedState:
        return self._judged[0]

    @property
    def status(self) -> JobStatus:
        """Whatever its gate says."""
        return self._judged[1]

    @property
    def was_refused(self) -> bool:
        jit = self.attempt.jit_runner if self.attempt else None
        return jit is not None and jit.state == "refused"

    @cached_property
    def _judged(self) -> tuple[ServedState, JobStatus]:
        job, served, attempt = self.job, self.served, self.attempt
        is_rerun = job.run_attempt < served.attempt
        if self.record.rerun_requested and not is_rerun:
            return self._rerun_due(wording("served_rerun_requested"))
        if self._has_passed and not self.record.rerun_requested:
            return _ended(JobState.PASSED, wording("passed", reason="", fault=self._last_fault))
        if is_rerun and not served.has_ended and served.cancelled_attempt < served.attempt:
            return ServedState.WAITING, JobStatus(JobState.WAITING, wording("served_rerunning"))
        cancelled = served.cancelled_attempt >= job.run_attempt
        if not job.finished:
            if cancelled or served.has_ended:
                return _ended(JobState.CANCELLED, wording("served_cancelled"))
            return self._unfinished()
        if attempt and attempt.phase is not Phase.DONE:  # Its GPUs are still to be probed.
            return _running(attempt, self._last_fault)
        if self._was_not_its_fault:
            if cancelled or is_rerun:
                return _ended(JobState.CANCELLED, wording("served_cancelled"))
            return self._after_refusal_or_fault()
        if not job.failed:
            return _ended(JobState.CANCELLED, wording("served_ended", conclusion=job.state))
        reason = wording("served_failed", attempt=attempt)
        if served.has_ended and not is_rerun and served.run and served.run.conclusion == "success":
            return _ended(JobState.ALLOWED_FAILURE, wording("allowed_to_fail", reason=reason))
        return _ended(JobState.FAILED, reason)

    @property
    def _has_passed(self) -> bool:
        """A cluster's signal can make a step exit with 0, so there its runner has to agree."""
        attempt = self.attempt
        is_confirmed = attempt is None or not attempt.node or attempt.outcome is Outcome.PASSED
        return self.job.state == "success" and self._was_admitted and is_confirmed

    @property
    def _was_admitted(self) -> bool:
        """Or it ran on a runner that is not Flopgate's."""
        jit = self.attempt.jit_runner if self.attempt else None
        return jit is None or jit.state == "admitted" or jit.stopped

    @property
    def _was_not_its_fault(self) -> bool:
        # GitHub's program also reports `cancelled` when it is stopped before the hook.
        jit = self.attempt.jit_runner if self.attempt else None
        if self.attempt is None or (self.job.state == "cancelled" and jit and jit.admission):
            return False
        return self.was_refused or self.attempt.outcome is Outcome.MACHINE_FAULT

    @cached_property
    def _faults(self) -> list[Attempt]:
        taken = (each for each in self.attempts if each.jit_runner and each.jit_runner.taken)
        return [each for each in taken if each.outcome is Outcome.MACHINE_FAULT]

    @property
    def _last_fault(self) -> Attempt | None:
        return self._faults[-1] if self._faults else None

    def _unfinished(self) -> tuple[ServedState, JobStatus]:
        if self.job.state == "in_progress":
            return _running(self.attempt, self._last_fault)
        if self.job.state != "queued":
            return ServedState.WAITING, JobStatus(JobState.WAITING, wording("served_waiting"))
        reason = wording(
            "served_queued",
            labels=self.job.labels or [self.label_set.group],
            estimate=next((each.estimate for each in self.untaken if each.is_active), None),
            miss=self.misses[-1] if self.misses else None,
        )
        return ServedState.QUEUED, JobStatus(JobState.QUEUED, reason)

    def _after_refusal_or_fault(self) -> tuple[ServedState, JobStatus]:
        assert self.attempt and self.attempt.result
        if self.was_refused:
            return self._rerun_due(wording("served_refused"))
        reason = wording("machine_fault", reason=self.attempt.result.reason, attempt=self.attempt)
        if sum(not each.is_reset for each in self._faults) > MACHINE_RETRIES:
            return _ended(JobState.STUCK, reason)
        return self._rerun_due(reason)

    def _rerun_due(self, reason: str) -> tuple[ServedState, JobStatus]:
        if problem := self.served.rerun_problem:
            return _ended(JobState.STUCK, f"{reason} {problem}")
        reason = wording("served_rerun_due", reason=reason)
        return ServedState.RERUN_DUE, JobStatus(JobState.WAITING, reason)


def job_ref(served: ServedRun, name: str) -> JobRef:
    """No id of a job in the pipeline file has the dot of a workflow's file name."""
    return JobRef(f"{served.run.workflow if served.run else '.'}\t{name}", name)


def views_of(served: ServedRun, config: ActionsConfig | None) -> list[ServedJobView]:
    """The jobs that the label sets fit now. Of each name, the latest try that was not skipped."""
    attempts = defaultdict(list)
    for attempt in served.attempts:
        attempts[attempt.job].append(attempt)
    records = [each for each in served.jobs if each.job.state != "skipped"]
    by_age = sorted((each.job for each in records), key=lambda job: job.run_attempt)
    latest = {job.name: job.run_attempt for job in by_age}
    return [
        ServedJobView(served, record, label_sets, attempts[record.job.name])
        for record in records
        if config and record.job.run_attempt == latest[record.job.name]
        if (label_sets := config.matching(record.job.labels))
    ]


def _ended(state: JobState, reason: str) -> tuple[ServedState, JobStatus]:
    return ServedState.ENDED, JobStatus(state, reason)


def _running(attempt: Attempt | None, fault: Attempt | None) -> tuple[ServedState, JobStatus]:
    reason = wording("running", attempt=attempt, fault=fault) if attempt else None
    return ServedState.RUNNING, JobStatus(JobState.RUNNING, reason or wording("served_running"))
