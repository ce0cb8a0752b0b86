"""A job instance's status, going by its own attempts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from bot.model import Attempt, JobRef, JobState, JobStatus, Phase, RecordResult, Stop
from bot.model.runs import MACHINE_RETRIES
from bot.pipeline.expressions import ExpressionError, Scope, as_flag, resolve
from bot.policy.actions.reruns import read_checks
from bot.policy.actions.workflow_jobs import following
from bot.policy.jobs.instances import JobInstance
from bot.policy.jobs.needs import whole_task
from bot.policy.jobs.tasks import names, timeout_seconds
from bot.policy.run_state import RunState
from bot.protocol import Outcome, Result
from bot.render import wording

QUEUE_HOURS = 24
WATCH_POLL_SECONDS = 60


def blocked_status(instance: JobInstance, blocker: JobStatus) -> JobStatus:
    """A failure that nobody has accepted shows through a blocker. Nothing else does."""
    last = instance.last_conclusive
    if last is None or not last.failed or _is_moot(last, instance):
        return blocker
    status = unless_overridden(_finished(last, instance), instance.ref, instance.state)
    if status.state is JobState.FAILED:
        return replace(status, reason=f"{status.reason} {blocker.reason}")
    reason = wording("left_out_after_failure", left_out=blocker.reason, failure=status.reason)
    return replace(blocker, reason=reason)


def _is_moot(attempt: Attempt, instance: JobInstance) -> bool:
    """Whether the attempt was there only for a failure of its needs, and they have passed."""
    needs, then = instance.needs, attempt.dependencies
    if not (needs.settled and needs.status == "success") or (then and then.status == "success"):
        return False
    status, results = (then.status, then.unsuccessful) if then else ("failure", {})
    if status == "skipped" or instance.condition_holds(needs.context, "success"):
        return False
    return instance.condition_holds(needs.context_with(results), status)


def cancelled(instance: JobInstance) -> JobStatus | None:
    """What somebody has cancelled stays so until it is asked for again."""
    last = next((each for each in reversed(instance.history) if not each.is_reset), None)
    if last and last.outcome is Outcome.CANCELLED and not last.fail_fast:
        return _finished(last, instance)
    return None


def attempted(instance: JobInstance) -> JobStatus | None:
    """The status that its attempts give it; None if it is due a first one, or another."""
    attempts = instance.attempts
    if not attempts or attempts[-1].fail_fast or is_due_a_retry(instance):
        return None
    last = attempts[-1]
    if last.phase is Phase.DONE:
        return _finished(last, instance)
    if last.phase is Phase.WATCHING:
        return watching(instance, last)
    if last.phase is Phase.DISPATCHED:
        return following(last)
    if last.phase is Phase.RUNNING:
        reason = wording("running", attempt=last, fault=_last_machine_fault(attempts))
        return JobStatus(JobState.RUNNING, reason, last)
    return paused(instance.state, last) or _queued(attempts, instance.state)


def paused(state: RunState, attempt: Attempt | None = None) -> JobStatus | None:
    reason = state.snapshot.pause.reason
    if reason is None:
        return None
    return JobStatus(
        JobState.QUEUED if attempt else JobState.WAITING,
        wording("paused", reason=reason),
        attempt,
        changes_at=state.now + QUEUE_HOURS * 3600,
    )


def _queued(attempts: list[Attempt], state: RunState) -> JobStatus:
    """Being turned down does not renew the deadline; the end of a pause does."""
    *earlier, last = attempts
    waits = [last, *takewhile(lambda each: each.declined, reversed(earlier))]
    deadline = max(waits[-1].created_at, state.snapshot.pause.since) + QUEUE_HOURS * 3600
    if state.now >= deadline:
        reason = wording("queue_timeout", hours=QUEUE_HOURS, attempt=last)
        return stopping(JobState.STUCK, Outcome.MACHINE_FAULT, reason, last)
    if last.task is None:
        return stopping(JobState.STUCK, Outcome.MACHINE_FAULT, wording("unreadable"), last)
    fault = _last_machine_fault(earlier)
    if last.phase is Phase.PENDING:
        reason = wording("pending", attempt=last, fault=fault)
    else:
        reason = wording("queued", labels=last.task.runs_on, estimate=last.estimate, fault=fault)
    return JobStatus(JobState.QUEUED, reason, last, changes_at=deadline)


def watching(instance: JobInstance, attempt: Attempt | None) -> JobStatus:
    """A `wait-for` job follows the other checks for good, so it follows their reruns too."""
    state, scope = instance.state, Scope(instance.contexts)
    deadline = (attempt.created_at if attempt else state.now) + timeout_seconds(instance, scope)
    patterns = names("wait-for", instance.job.wait_for, scope)
    watched = read_checks(instance.job, patterns, attempt, state.snapshot)
    if watched.failure:
        return _watched(Outcome.FAILED, watched.failure, attempt, instance)
    if not watched.awaited:
        return _watched(Outcome.PASSED, wording("checks_passed", names=patterns), attempt, instance)
    if state.now >= deadline:
        reason = wording("checks_timed_out", names=watched.awaited)
        return _watched(Outcome.FAILED, reason, attempt, instance)
    reruns = (attempt and attempt.reruns) or []
    sends = [rerun.not_before for rerun in reruns if rerun.not_before > state.now]
    return JobStatus(
        JobState.WAITING,
        wording(watched.code, names=watched.awaited),
        attempt,
        changes_at=min(deadline, state.now + WATCH_POLL_SECONDS, *sends),
    )


def _watched(
    outcome: Outcome, reason: str, attempt: Attempt | None, instance: JobInstance
) -> JobStatus:
    """A failure is recorded, and so is the pass that ends it, to count behind a closed gate too."""
    failed, last = outcome is Outcome.FAILED, instance.last_conclusive
    status = (
        failure(reason, attempt, instance)
        if failed
        else JobStatus(JobState.PASSED, reason, attempt)
    )
    if failed == bool(last and last.failed):
        return status
    return replace(status, action=RecordResult(Result(outcome=outcome, reason=reason)))


def is_due_a_retry(instance: JobInstance) -> bool:
    attempts = instance.attempts
    last = attempts[-1]
    if last.outcome is Outcome.MACHINE_FAULT:
        begun = [attempt for attempt in attempts if not attempt.declined]
        faults = sum(attempt.outcome is Outcome.MACHINE_FAULT for attempt in begun)
        return last.started_at is not None and faults <= MACHINE_RETRIES
    # A regression has been measured many times over, and a conflict or a diff would only recur.
    if last.outcome in (Outcome.FAILED, Outcome.TIMED_OUT) and last.result:
        failures = sum(attempt.failed for attempt in attempts)
        return last.result.changes is None and failures <= instance.job.retries
    return False


def stopping(
    state: JobState, outcome: Outcome, reason: str, attempt: Attempt, *, fail_fast: bool = False
) -> JobStatus:
    return JobStatus(
        state, reason, attempt, Stop(Result(outcome=outcome, reason=reason), fail_fast)
    )


def _finished(attempt: Attempt, instance: JobInstance) -> JobStatus:
    assert attempt.result
    reason = attempt.result.reason
    if may_blame_its_gpus(attempt):
        reason = wording("failed_on_gpus", reason=reason, attempt=attempt)
    if attempt.failed:
        return failure(reason, attempt, instance)
    if attempt.outcome is Outcome.CANCELLED:
        return JobStatus(JobState.CANCELLED, reason, attempt)
    if attempt.outcome is Outcome.MACHINE_FAULT:
        reason = wording("machine_fault", reason=reason, attempt=attempt)
        return JobStatus(JobState.STUCK, reason, attempt)
    if failures := [each for each in instance.tries if each.failed and not each.startup_failed]:
        reason = wording("flaky", failure=failures[-1], attempt=attempt)
    fault = _last_machine_fault(instance.history)
    return JobStatus(JobState.PASSED, wording("passed", reason=reason, fault=fault), attempt)


def failure(reason: str, attempt: Attempt | None, instance: JobInstance) -> JobStatus:
    if _may_fail(attempt, instance):
        return JobStatus(
            JobState.ALLOWED_FAILURE, wording("allowed_to_fail", reason=reason), attempt
        )
    return JobStatus(JobState.FAILED, reason, attempt)


def mistake(error: Exception) -> JobStatus:
    return JobStatus(JobState.FAILED, wording("mistake", error=error))


def unless_overridden(status: JobStatus, job: JobRef, state: RunState) -> JobStatus:
    override = status.state is JobState.FAILED and state.run.options.override_of(job)
    if not override:
        return status
    reason = wording("overridden", reason=status.reason, override=override)
    return replace(status, state=JobState.ALLOWED_FAILURE, reason=reason)


def is_allowed_failure(attempt: Attempt, instance: JobInstance) -> bool:
    with suppress(ExpressionError):
        return bool(instance.state.run.options.override_of(instance.ref)) or _may_fail(
            attempt, instance
        )
    return False


def _may_fail(attempt: Attempt | None, instance: JobInstance) -> bool:
    """By the values that the attempt ran with, and the labels of now."""
    if isinstance(flag := instance.job.continue_on_error, bool):
        return flag
    contexts = instance.contexts
    if attempt and attempt.task:
        contexts = whole_task(attempt, instance.state.by_id).contexts
        github = contexts["github"]
        assert isinstance(github, dict)
        contexts = contexts | {"github": github | {"event": instance.state.github["event"]}}
    return as_flag("continue-on-error", resolve(flag, Scope(contexts)))


def may_blame_its_gpus(attempt: Attempt) -> bool:
    """A diff that a formatter made says nothing of the GPUs."""
    broke = attempt.outcome in (Outcome.FAILED, Outcome.TIMED_OUT)
    return bool(broke and attempt.gpus and attempt.result and attempt.result.changes is None)


def _last_machine_fault(attempts: Sequence[Attempt]) -> Attempt | None:
    faults = (each for each in reversed(attempts) if each.outcome is Outcome.MACHINE_FAULT)
    return next((fault for fault in faults if fault.runner), None)
