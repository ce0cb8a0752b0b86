"""What a commit's other checks, and its runs in Actions, say of one `wait-for` pattern.

A job in Actions has no check until its needs have ended, and is skipped if one of them fails.
So the checks that are there do not prove a pass by themselves.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from bot.model import OtherCheck, Snapshot, WorkflowRun
from bot.render import wording

START_GRACE_SECONDS = 60
"""How long after the rest has ended a new run still counts as started by the same change."""
STAMP_SLACK_SECONDS = 5
"""GitHub's times for a skipped job are not exact."""

# Runs of other events, such as a comment, are on the default branch's tip without testing it.
_TESTING_EVENTS = (
    "push",
    "pull_request",
    "pull_request_review",
    "pull_request_target",
    "merge_group",
    "workflow_dispatch",
)
_NOT_BEGUN_OR_ENDED = (None, "action_required")
_WITHOUT_FAILURE = (*_NOT_BEGUN_OR_ENDED, "success", "skipped", "neutral")


@dataclass(frozen=True)
class AwaitedCheck:
    """One name or glob of a `wait-for` job."""

    pattern: str
    snapshot: Snapshot
    workflows: list[str]
    """The files that the job says its checks come from, if it says."""
    since: float
    """When the job began to wait."""

    @cached_property
    def checks(self) -> list[OtherCheck]:
        return [
            check
            for check in self.snapshot.other_checks
            if check.name == self.pattern or fnmatchcase(check.name, self.pattern)
        ]

    @property
    def is_pending(self) -> bool:
        return not self.checks or any(check.state == "pending" for check in self.checks)

    def failure(self) -> str | None:
        states = {check.state for check in self.checks}
        if "failed" in states:
            return wording("check_failed", name=self.pattern)
        if states == {"skipped"} and not any(map(self._is_source, self.unfinished_runs())):
            return wording("check_skipped", name=self.pattern)
        needs_runs = self.workflows or (self._is_glob and any(c.suite_id for c in self.checks))
        if needs_runs and self.snapshot.runs_forbidden:
            return wording("runs_forbidden", name=self.pattern)
        for run in self.snapshot.other_runs:
            if run.conclusion in _WITHOUT_FAILURE or self._is_replaced(run):
                continue
            if cause := self._left_out_by(run):
                return cause
        return None

    def unfinished_runs(self) -> list[WorkflowRun]:
        """The runs that may yet add a matching check."""
        runs = [run for run in self.snapshot.other_runs if run.conclusion in _NOT_BEGUN_OR_ENDED]
        if not self._is_glob:
            return [run for run in runs if self._is_source(run) and not self._has_reported(run)]
        possible = [] if self.workflows else self._runs_of_the_change()
        return [run for run in runs if self._is_source(run) or run in possible]

    @property
    def _is_glob(self) -> bool:
        has_wildcard = any(character in self.pattern for character in "*?[")
        return has_wildcard and all(check.name != self.pattern for check in self.checks)

    @cached_property
    def _sources(self) -> set[str]:
        return {run.workflow for run in self.snapshot.other_runs if self._checks_of(run)}

    def _is_source(self, run: WorkflowRun) -> bool:
        """Whether its workflow has made a matching check on this commit, in any run."""
        return run.workflow in self._sources

    def _checks_of(self, run: WorkflowRun) -> list[OtherCheck]:
        return in_run(self.checks, run)

    def _has_reported(self, run: WorkflowRun) -> bool:
        """During a rerun, a skipped check may still be that of the attempt before."""
        return any(check.state != "skipped" for check in self._checks_of(run))

    def _runs_of_the_change(self) -> list[WorkflowRun]:
        """Not one that began after all had ended: a label's workflow must not undo a pass."""
        busy_until = max([self.since, *(check.ended_at for check in self.checks)])
        runs = [run for run in self.snapshot.other_runs if run.event in _TESTING_EVENTS]
        counted = []
        for run in sorted(runs, key=lambda run: run.started_at):
            if run.started_at > busy_until + START_GRACE_SECONDS:
                break
            counted.append(run)
            ended = run.conclusion not in _NOT_BEGUN_OR_ENDED
            busy_until = max(busy_until, run.updated_at if ended else float("inf"))
        return counted

    def _is_replaced(self, run: WorkflowRun) -> bool:
        """Whether a newer run of its workflow has reported the check, or is about to."""
        return any(
            newer.conclusion in _NOT_BEGUN_OR_ENDED or self._has_reported(newer)
            for newer in self.snapshot.other_runs
            if (newer.workflow, newer.event) == (run.workflow, run.event)
            and newer.number > run.number
        )

    def _left_out_by(self, run: WorkflowRun) -> str | None:
        """What this unsuccessful run kept from running. A job's own `if` is no such cause."""
        failures = [
            each for each in in_run(self.snapshot.other_checks, run) if each.state == "failed"
        ]
        for check in self._checks_of(run):
            if check.state == "skipped" and (
                not failures or any(may_have_needed(check, failed) for failed in failures)
            ):
                return wording("check_skipped_by", name=check.name, run=run)
        expected = self._checks_of(run) or run.workflow in self.workflows
        if self._is_glob and expected and not failures:
            return wording("workflow_ended_early", run=run)
        return None


def in_run(checks: list[OtherCheck], run: WorkflowRun) -> list[OtherCheck]:
    return [check for check in checks if check.suite_id and check.suite_id == run.check_suite_id]


def may_have_needed(skipped: OtherCheck, failed: OtherCheck) -> bool:
    """A job's check is made only after the checks of its needs have ended."""
    return skipped.id > failed.id and skipped.ended_at + STAMP_SLACK_SECONDS >= failed.ended_at
