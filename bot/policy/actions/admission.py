"""Admission: whether a job in Actions may run on Flopgate's machines.

A job that is about a pull request needs that pull request to be open at the job's commit, the
commit to be trusted, and its gate to be open. Any other job runs the repository's own code.
"""

from dataclasses import dataclass

from bot.model import JobState, JobStatus, LabelSet, LivePull, PullRequest, WorkflowRun
from bot.pipeline.command_names import gate_command_name
from bot.policy.jobs.filters import closed_on
from bot.protocol import JobOrigin
from bot.render import wording

PULL_EVENTS = ("pull_request", "pull_request_target")
_REVIEW_EVENTS = ("pull_request_review", "pull_request_review_comment")
# What these were about is not in the event of a `workflow_run` that follows them.
_UNTRACEABLE = (None, "workflow_run", "issue_comment")


@dataclass(frozen=True)
class RunCause:
    """What started a run in Actions. Until a hook has seen the event, some of it is unknown."""

    run: WorkflowRun
    origin: JobOrigin | None

    @property
    def is_about_a_pull(self) -> bool:
        event = self.run.event
        if event == "issue_comment":
            return bool(self.origin and self.origin.pull_number)
        if event == "workflow_run":
            event = (self.origin and self.origin.source_event) or event
            return event in PULL_EVENTS or event in _REVIEW_EVENTS
        return event in PULL_EVENTS or event in _REVIEW_EVENTS or self.run.fork

    @property
    def sha(self) -> str | None:
        """The pull request's commit. A comment names none, and so means the present head."""
        if self.origin and self.origin.sha:
            return self.origin.sha
        return None if self.run.event == "issue_comment" else self.run.head_sha

    @property
    def is_untraceable(self) -> bool:
        follows_a_run = self.run.event == "workflow_run"
        return bool(follows_a_run and self.origin and self.origin.source_event in _UNTRACEABLE)

    def outdated_by(self, pull: PullRequest) -> str | None:
        if self.sha not in (None, pull.state.head_sha):
            return wording("new_commit")
        on_closing = self.origin is not None and self.origin.action == "closed"
        return None if pull.state.open or on_closing else wording("pull_request_closed")


def blocker_of(cause: RunCause, live: LivePull | None, label_set: LabelSet) -> JobStatus | None:
    """What keeps the job from running; None if it is admitted."""
    if cause.is_untraceable:
        return JobStatus(JobState.CANCELLED, wording("cause_unknown"))
    if not cause.is_about_a_pull:
        return None
    if live is None or live.pull is None:
        return JobStatus(JobState.HELD, wording("no_pull_request"))
    if outdated := cause.outdated_by(live.pull):
        return JobStatus(JobState.CANCELLED, outdated)
    return held_on(live.pull, label_set, trusted=live.trusted)


def held_on(pull: PullRequest, label_set: LabelSet, *, trusted: bool) -> JobStatus | None:
    if label_set.gate and (closed := closed_on(pull, label_set.gate)):
        return closed
    return None if trusted else JobStatus(JobState.HELD, wording("not_approved"))


def refusal_text(blocker: JobStatus, live: LivePull | None) -> str:
    """For the job's log: why it did not run, and what to comment."""
    if blocker.state is JobState.CANCELLED or live is None or live.pull is None:
        return blocker.reason
    commands = [gate_command_name(label) for label in blocker.missing_labels]
    if not live.trusted:
        commands = [f"{each} {live.pull.state.head_sha}" for each in commands or ["ok-to-test"]]
    if not (live.trusted or live.takes_forks):
        return wording("forks_never_run")
    return wording("refusal_advice", reason=blocker.reason, commands=commands)
