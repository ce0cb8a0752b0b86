"""Which jobs a run wants, going by triggers, paths, gates and trust."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from bot.model import EventKind, Inputs, JobState, JobStatus, PullRequest
from bot.pipeline.expressions import ExpressionError, Scope, condition_references, holds
from bot.pipeline.globs import admits
from bot.pipeline.job import Job
from bot.pipeline.load import job_order
from bot.pipeline.schema import Gate, Trigger
from bot.policy.github_context import Context
from bot.policy.run_state import RunState
from bot.render import wording


def blockers(
    state: RunState, inputs: Inputs, opened: Collection[str | None]
) -> dict[str, JobStatus | None]:
    """For each job, what keeps it from running whatever its needs do; None if nothing does.

    The gates of the jobs in `opened` count as open.
    """
    found: dict[str, JobStatus | None] = {}
    pulled_in: set[str] = set()
    for job_id in reversed(job_order(state.pipeline)):
        job = state.pipeline.jobs[job_id]
        blocker = (
            (None if job_id in pulled_in else _filtered_out(job_id, job, state))
            or _ruled_out(job, state, inputs)
            or (None if job_id in opened else _closed_gate(job, state))
        )
        if blocker is None:
            pulled_in.update(job.needs)
        found[job_id] = blocker or missing_approval(state)
    return found


def missing_approval(state: RunState) -> JobStatus | None:
    if state.snapshot.trusted:
        return None
    return JobStatus(JobState.HELD, wording("not_approved"))


def _filtered_out(job_id: str, job: Job, state: RunState) -> JobStatus | None:
    ref_event, changed = state.snapshot.ref_event, state.run.spec.changed
    wanted = (ref_event and ref_event.jobs) or state.trigger.jobs
    if wanted and not any(fnmatchcase(job_id, pattern) for pattern in wanted):
        return JobStatus(JobState.SKIPPED, wording("not_asked_for"))
    if changed is not None and not (_touches(state.trigger, changed) and _touches(job, changed)):
        return JobStatus(JobState.SKIPPED, wording("paths_unchanged"))
    return None


def _touches(watcher: Job | Trigger, changed: list[str]) -> bool:
    if watcher.paths is None and watcher.paths_ignore is None:
        return True
    return any(admits(watcher.paths, watcher.paths_ignore, path) for path in changed)


def _ruled_out(job: Job, state: RunState, inputs: Inputs) -> JobStatus | None:
    """An `if` that is false however the job's needs end, so that no gate need hold the job."""
    if not all(_is_known_early(path, state) for path in condition_references(job.if_)):
        return None
    contexts: Context = {"github": state.github, "inputs": dict(inputs)}
    try:
        possible = any(
            holds(job.if_, Scope(contexts, status))
            for status in ("success", "failure", "cancelled", "skipped")
        )
    except ExpressionError:
        return None  # The job fails with this error when it is due to start.
    return None if possible else JobStatus(JobState.SKIPPED, wording("condition_false"))


def _is_known_early(path: tuple[str, ...], state: RunState) -> bool:
    """Not so `github.job` and `github.run_attempt`, which each instance has for itself."""
    context, *keys = path
    return context == "inputs" or (context == "github" and bool(keys) and keys[0] in state.github)


def _closed_gate(job: Job, state: RunState) -> JobStatus | None:
    if job.gate is None:
        return None
    gate, pull = state.pipeline.gates[job.gate], state.snapshot.pull
    if pull is None:
        manual = state.snapshot.subject.event is EventKind.MANUAL
        if manual or gate.required or job.gate in state.trigger.gates:
            return None
        return JobStatus(JobState.GATED_OFF, wording("event_opens_no_gate", gate=job.gate))
    return closed_on(pull, gate)


def closed_on(pull: PullRequest, gate: Gate) -> JobStatus | None:
    """The status of a job behind the gate; None while the gate is open."""
    closed = JobState.HELD if gate.required else JobState.GATED_OFF
    missing = tuple(label for label in gate.labels if label.casefold() not in pull.state.labels)
    if missing:
        return JobStatus(closed, wording("labels_missing", labels=missing), missing_labels=missing)
    if pull.state.draft and not gate.drafts:
        return JobStatus(closed, wording("draft"))
    return None
