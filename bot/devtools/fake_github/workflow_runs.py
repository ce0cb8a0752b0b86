"""State changes of a workflow run. A runner, or whoever plays one, updates each job."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from bot.devtools.fake_github import legs
from bot.devtools.fake_github.contexts import job_contexts, result_of
from bot.devtools.fake_github.errors import ApiError
from bot.devtools.fake_github.expressions import bare
from bot.devtools.fake_github.filters import lets_through
from bot.devtools.fake_github.git import DEFAULT_BRANCH
from bot.devtools.fake_github.model import (
    Account,
    CheckRun,
    CheckSuite,
    FakeApp,
    FakeRepo,
    Json,
    new_id,
    now,
)
from bot.devtools.fake_github.payloads.accounts import envelope_json
from bot.devtools.fake_github.payloads.actions import job_json, run_json, workflow_json
from bot.devtools.fake_github.payloads.checks import check_run_event_json
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.workflows import FakeJob, FakeRun, FakeWorkflow, Trigger, WorkflowFile

RERUN_WINDOW = timedelta(days=30)
MAX_RERUNS = 50
MAX_CHAINED_RUNS = 3  # that start one another by `workflow_run`

ACTIONS_APP = FakeApp(15368, "github-actions", permissions={"checks": "write"})
_UNSUCCESSFUL = ("failure", "timed_out", "cancelled")


def workflow_at(state: GitHubState, repository: FakeRepo, path: str, name: str) -> FakeWorkflow:
    new = FakeWorkflow(repository, path, name)
    return state.actions.workflows.setdefault((repository, path), new)


def start(
    state: GitHubState, repository: FakeRepo, definition: WorkflowFile, trigger: Trigger
) -> FakeRun:
    workflow = workflow_at(state, repository, definition.path, definition.name)
    suite = CheckSuite(repository, state.register(ACTIONS_APP), trigger.commit)
    repository.check_suites[suite.id] = suite
    number = 1 + sum(run.workflow is workflow for run in state.actions.runs.values())
    trigger = replace(trigger, payload=envelope_json(repository, trigger.actor) | trigger.payload)
    run = FakeRun(workflow, definition, number, trigger, suite, trigger.actor)
    state.actions.runs[run.id] = run
    _emit(state, run, "requested")
    _advance(state, run)
    return run


def rerun_all(state: GitHubState, run: FakeRun, actor: Account) -> None:
    _rerun(state, run, run.jobs.values(), actor)


def rerun_failed(state: GitHubState, run: FakeRun, actor: Account) -> None:
    failed = [job for job in run.jobs.values() if job.check.conclusion in _UNSUCCESSFUL]
    _rerun(state, run, failed, actor)


def rerun_job(state: GitHubState, job: FakeJob, actor: Account) -> None:
    if job.run_attempt != len(job.run.attempts):
        raise ApiError(403, "Only jobs from the current attempt can be re-run")
    _rerun(state, job.run, [job], actor)


def _rerun(state: GitHubState, run: FakeRun, jobs: Iterable[FakeJob], actor: Account) -> None:
    """The jobs that need these run again too. The others are copied into the new attempt."""
    again = set(jobs)
    if run.status != "completed":
        raise ApiError(403, "This workflow is already running")
    if run.created_at + RERUN_WINDOW < now():
        reason = "it was created over a month ago"
        raise ApiError(403, f"Unable to retry this workflow run because {reason}")
    if not again or len(run.attempts) > MAX_RERUNS:
        raise ApiError(403, "This workflow run cannot be retried")
    keys = {job.leg.job_key for job in again}
    dependants: set[str] = set()
    for _ in run.definition.needs:
        changing = keys | dependants
        dependants |= {key for key, needs in run.definition.needs.items() if changing & set(needs)}
    kept = [j for j in run.jobs.values() if j not in again and j.leg.job_key not in dependants]
    run.attempts.append({})
    for job in kept:
        _add(
            state,
            replace(job, check=replace(job.check, id=new_id()), run_attempt=len(run.attempts)),
        )
    run.expanded -= keys | dependants
    # No `requested` event: GitHub sends none for a rerun.
    run.status, run.conclusion, run.started_at = "queued", None, now()
    run.cancelling, run.forced, run.triggering_actor = False, False, actor
    _advance(state, run)


def cancel(state: GitHubState, run: FakeRun, *, force: bool) -> None:
    """A job that has begun goes on until its runner ends it, or until it is forced to."""
    if run.status == "completed":
        raise ApiError(409, "Cannot cancel a workflow run that is completed.")
    run.cancelling, run.forced = True, force or run.forced
    for job in run.jobs.values():
        if job.check.status != "completed" and _is_cancelled(run, job.leg.job_key):
            job.cancelling = True
            if force or job.check.status == "queued":
                _end(state, job, "cancelled")
    state.runners.wake_polls()
    _advance(state, run)


def update_job(state: GitHubState, job: FakeJob, status: str) -> None:
    """`status` is `in_progress` or a conclusion."""
    if job.check.status == "completed":
        raise ApiError(409, "The job has ended")
    _mark_started(state, job.run)
    if status == "in_progress":
        state.actions.queue.pop(job.id, None)
        job.check.status, job.check.started_at = status, now()
        _emit_job(state, job)
    else:
        _end(state, job, status)
        _advance(state, job.run)


def _mark_started(state: GitHubState, run: FakeRun) -> None:
    if run.status == "queued":
        run.status = "in_progress"
        _emit(state, run, "in_progress")


def _advance(state: GitHubState, run: FakeRun) -> None:
    """A job, and so its check, only comes to exist once its needs have ended."""
    while job_key := _next_job(run):
        _expand(state, run, job_key)
    ends = {job.check.conclusion for job in run.jobs.values()}
    if None not in ends:
        failed = "failure" if ends & {"failure", "timed_out"} else None
        passed = "success" if "success" in ends else "skipped"
        cancelled = run.cancelling or (not failed and "cancelled" in ends)
        run.status, run.conclusion = "completed", "cancelled" if cancelled else failed or passed
        _start_followers(state, run, _emit(state, run, "completed"))


def _next_job(run: FakeRun) -> str | None:
    going = {job.leg.job_key for job in run.jobs.values() if not job.check.conclusion}
    ended = run.expanded - going
    ready = (key for key, needs in run.definition.needs.items() if ended.issuperset(needs))
    return next((key for key in ready if key not in run.expanded), None)


def _expand(state: GitHubState, run: FakeRun, job_key: str) -> None:
    source, contexts = run.definition.jobs[job_key], job_contexts(run, job_key)
    unrun = "cancelled" if _is_cancelled(run, job_key) else None
    unrun = unrun or (None if _condition_holds(run, job_key) else "skipped")
    if unrun:
        planned = [legs.unexpanded(job_key, source, contexts)]
    else:
        planned = legs.expand(job_key, source, contexts)
    copied = {job.leg.index for job in run.jobs_of(job_key)}
    run.expanded.add(job_key)
    for leg in (each for each in planned if each.index not in copied):
        job = _add(state, FakeJob(run, leg, CheckRun(run.suite, leg.name), len(run.attempts)))
        _emit_job(state, job)
        if unrun:
            _end(state, job, unrun)
        elif leg.is_hosted and state.actions.pass_hosted_jobs:
            _mark_started(state, run)
            _end(state, job, "success")
        else:
            state.actions.queue[job.id] = job
    state.runners.wake_polls()


def _condition(run: FakeRun, job_key: str) -> str:
    return bare(run.definition.jobs[job_key].get("if")).replace(" ", "").lower()


def _is_cancelled(run: FakeRun, job_key: str) -> bool:
    return run.forced or (run.cancelling and "always()" not in _condition(run, job_key))


def _condition_holds(run: FakeRun, job_key: str) -> bool:
    """Reads only `false` and the status functions. Whatever else it says counts as true."""
    condition = _condition(run, job_key)
    results = {result_of(run, need) for need in run.definition.needs[job_key]}
    if condition == "failure()":
        return "failure" in results
    if "always()" in condition or "!cancelled()" in condition:
        return True
    return condition != "false" and results <= {"success"}


def _start_followers(state: GitHubState, run: FakeRun, payload: Json) -> None:
    """Starts the default branch's workflows that have this one in their `workflow_run`."""
    repository, default = run.repository, state.actions.default_branches.get(run.repository)
    if default is None or run.trigger.depth >= MAX_CHAINED_RUNS:
        return
    for definition, filters in default.listening_to("workflow_run", "completed"):
        followed = filters.get("workflows") or []
        named = run.definition.name in ([followed] if isinstance(followed, str) else followed)
        if named and lets_through(filters, "branches", [run.trigger.branch]):
            ref, actor = f"refs/heads/{DEFAULT_BRANCH}", run.trigger.actor
            trigger = Trigger.at(repository, ref, default.commit, "workflow_run", actor, payload)
            start(state, repository, definition, replace(trigger, depth=run.trigger.depth + 1))


def _add(state: GitHubState, job: FakeJob) -> FakeJob:
    run, check = job.run, job.check
    check.details_url = f"{run.html_url}/job/{check.id}"
    run.repository.check_runs[check.id] = check
    state.actions.jobs[job.id] = job
    run.jobs[f"{check.name} #{job.id}" if check.name in run.jobs else check.name] = job
    return job


def _end(state: GitHubState, job: FakeJob, conclusion: str) -> None:
    job.check.status, job.check.conclusion, job.check.completed_at = "completed", conclusion, now()
    state.actions.queue.pop(job.id, None)
    if job.runner and job.runner.ephemeral:
        state.runners.remove(job.runner)
    _emit_job(state, job)


def _emit(state: GitHubState, run: FakeRun, action: str) -> Json:
    run.updated_at = now()
    about = {"workflow": workflow_json(run.workflow), "workflow_run": run_json(run)}
    payload = {"action": action, **about}
    state.emit("workflow_run", run.repository, run.trigger.actor, payload)
    return payload


def _emit_job(state: GitHubState, job: FakeJob) -> None:
    status, repository, actor = job.check.status, job.run.repository, job.run.trigger.actor
    state.emit("workflow_job", repository, actor, {"action": status, "workflow_job": job_json(job)})
    if action := {"queued": "created", "completed": "completed"}.get(status):
        state.emit("check_run", repository, actor, check_run_event_json(job.check, action))
