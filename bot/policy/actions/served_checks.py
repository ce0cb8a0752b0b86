"""What a commit's served jobs mean for its check: rows of their own, and what `wait-for` sees."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from bot.model import (
    ActionsConfig,
    CommitChecks,
    EventKind,
    JobState,
    JobStatus,
    PlannedJob,
    RefSubject,
    ServedRef,
    ServedRun,
    Snapshot,
    Subject,
)
from bot.pipeline.job import JobKind
from bot.policy.actions.admission import PULL_EVENTS, held_on
from bot.policy.actions.served_jobs import ServedJobView, ServedState, job_ref, views_of
from bot.policy.actions.wait_for import in_run, may_have_needed
from bot.render import wording


def counts_for(served: ServedRun, subject: Subject) -> bool:
    """Whether a run on the subject's head was started by the subject's own event."""
    if served.run is None:
        return False
    if isinstance(subject, RefSubject):
        ref = subject.ref_event.tag or subject.ref_event.branch
        is_tested = subject.event in (EventKind.PUSH, EventKind.MERGE_GROUP)
        return is_tested and (served.run.event, served.run.head_branch) == (subject.event, ref)
    return served.run.event in PULL_EVENTS and served.may_be_for(subject.number)


def served_rows(snapshot: Snapshot, taken_names: Collection[str]) -> list[PlannedJob]:
    views = current_views(snapshot)
    rows = [row_of(view, _blocker(view, snapshot)) for view in views]
    for served in snapshot.served_runs:
        own = [row for row in rows if row.served and row.served.subject_id == served.subject_id]
        rows += rest_of(served, own)
    names = Counter([*taken_names, *(row.name for row in rows)])
    return [
        replace(row, name=f"{row.name} in {row.key.split()[0]}") if names[row.name] > 1 else row
        for row in rows
    ]


def current_views(snapshot: Snapshot) -> list[ServedJobView]:
    """Where several runs of a workflow have a job, the newest counts."""
    views = [view for each in snapshot.served_runs for view in views_of(each, snapshot.actions)]
    newest = {_identity(view): view.served.id for view in views}
    return [view for view in views if newest[_identity(view)] == view.served.id]


def row_of(view: ServedJobView, blocker: JobStatus | None) -> PlannedJob:
    """As for any job, only a failure shows through a closed gate."""
    status = blocker if blocker and view.status.state is not JobState.FAILED else view.status
    place = ServedRef(view.served.subject_id, view.job.id, view.job.url)
    return PlannedJob(*view.ref, view.job.name, status, kind=JobKind.SERVED, served=place)


def rest_of(served: ServedRun, rows: list[PlannedJob]) -> list[PlannedJob]:
    """A row that waits for the run's end, since jobs appear only once their needs have ended."""
    says_so = any(row.state.pending or row.state is JobState.HELD for row in rows)
    if served.run is None or served.has_ended or says_so or not rows:
        return []
    name = served.run.workflow
    status = JobStatus(JobState.WAITING, wording("awaiting_workflows", names=[name]))
    if served.cancelled_attempt >= served.attempt:
        status = JobStatus(JobState.CANCELLED, wording("served_cancelled"))
    place = ServedRef(served.subject_id, None, served.run.url)
    key = job_ref(served, "").key
    return [PlannedJob(key, name, name, status, kind=JobKind.SERVED, served=place)]


def without_refusals(found: CommitChecks, snapshot: Snapshot) -> CommitChecks:
    """A job that Flopgate refused, or will run again, fails in Actions without being a failure."""
    current = {view.job.id for view in current_views(snapshot)}
    failed = {check.id for check in found.checks if check.state == "failed"}
    for served in snapshot.served_runs:
        views = views_of(served, snapshot.actions)
        # No command reaches a job that a newer run has too, so its failure would stay for ever.
        ended = {view.job.id for view in views if view.state is ServedState.ENDED}
        found = _without_checks(found, (ended & failed) - current)
        unsettled = [
            view
            for view in views
            if view.state is ServedState.RERUN_DUE
            or (view.state is not ServedState.ENDED and view.job.id in failed)
        ]
        blockers = [_blocker(view, snapshot) for view in unsettled]
        if served.jobs and served.attempt > 1 and not served.has_ended:
            found = _with_unfinished(found, served)  # Some checks are still the last attempt's.
        elif not unsettled:
            continue
        elif current.isdisjoint(view.job.id for view in unsettled):
            found = _without_replaced(found, served, {view.job.id for view in unsettled})
        elif all(each and each.state is JobState.GATED_OFF for each in blockers):
            found = _with_skipped(found, served, {view.job.id for view in unsettled})
        else:
            found = _with_unfinished(found, served)
    return found


def without_others_refusals(
    found: CommitChecks, others: Iterable[ServedRun], config: ActionsConfig | None
) -> CommitChecks:
    """Another pull request with the same head has its own gate, and its own refused runs."""
    for served in others:
        refused = {view.job.id for view in views_of(served, config) if view.was_refused}
        if refused and served.run and served.run.event in PULL_EVENTS:
            found = _without_replaced(found, served, refused)
    return found


def _without_checks(found: CommitChecks, ids: set[int]) -> CommitChecks:
    return found.model_copy(update={"checks": [c for c in found.checks if c.id not in ids]})


def _without_replaced(found: CommitChecks, served: ServedRun, job_ids: set[int]) -> CommitChecks:
    """Another run has these jobs, so this one is not run again. Its other failures still count."""
    assert served.run
    own = in_run(found.checks, served.run)
    reported = {
        check.name for check in found.checks if check not in own and check.state != "skipped"
    }
    kept = [
        c for c in own if c.state == "failed" and c.id not in job_ids and c.name not in reported
    ]
    checks = [check for check in found.checks if check not in own or check in kept]
    runs = [run for run in found.runs if run.id != served.id]
    return found.model_copy(update={"checks": checks, "runs": runs})


def _with_unfinished(found: CommitChecks, served: ServedRun) -> CommitChecks:
    """The rerun takes every failed job and what needs it, so none of those has a result yet."""
    assert served.run
    again = [check for check in in_run(found.checks, served.run) if check.state != "passed"]
    checks = [c.model_copy(update={"state": "pending"}) if c in again else c for c in found.checks]
    return _concluded(found.model_copy(update={"checks": checks}), served, None)


def _with_skipped(found: CommitChecks, served: ServedRun, job_ids: set[int]) -> CommitChecks:
    """Jobs behind a closed optional gate count as skipped, unless others were lost with them."""
    assert served.run
    own = in_run(found.checks, served.run)
    refused = [check for check in own if check.id in job_ids]
    others = [check for check in own if check not in refused]
    harmed = any(
        check.state == "failed"
        or (check.state == "skipped" and any(may_have_needed(check, each) for each in refused))
        for check in others
    )
    checks = [
        c.model_copy(update={"state": "skipped"}) if c in refused else c for c in found.checks
    ]
    found = found.model_copy(update={"checks": checks})
    has_failed = any(run.id == served.id and run.conclusion == "failure" for run in found.runs)
    return _concluded(found, served, "success") if has_failed and not harmed else found


def _concluded(found: CommitChecks, served: ServedRun, conclusion: str | None) -> CommitChecks:
    change = {"conclusion": conclusion}
    runs = [run.model_copy(update=change) if run.id == served.id else run for run in found.runs]
    return found.model_copy(update={"runs": runs})


def _identity(view: ServedJobView) -> tuple[str, str | None]:
    return view.ref.key, view.served.run.event if view.served.run else None


def _blocker(view: ServedJobView, snapshot: Snapshot) -> JobStatus | None:
    pull = snapshot.pull
    return held_on(pull, view.label_set, trusted=snapshot.trusted) if pull else None
