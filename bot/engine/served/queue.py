"""Keeps one attempt in the queue for each queued job of a served run."""

from bot.engine.services import ReconcileContext
from bot.fleet.fair_share import queue_columns
from bot.model import (
    ActionsConfig,
    ActionsJob,
    Attempt,
    EventKind,
    JitRunner,
    JobStatus,
    Phase,
    RunSpec,
    ServedRun,
)
from bot.model.resources import Priority
from bot.pipeline.spec import SERVES_ACTIONS, DefaultsSpec, JobSpec
from bot.policy.actions.served_jobs import ServedJobView, ServedState, job_ref
from bot.protocol import ActionsTask, Side, Task
from bot.render import wording
from bot.store.database import Transaction

LONGEST_JOB_SECONDS = 5 * 86400
"""GitHub's own limit. It also applies the job's `timeout-minutes`."""

REFUSAL_RECHECKS = 6
"""Times `settle_seconds`: how often a refusal that must wait for other jobs looks again."""

Blockers = dict[int, JobStatus | None]
"""By job id."""


async def sync_queue(
    tx: Transaction,
    context: ReconcileContext,
    served: ServedRun,
    views: list[ServedJobView],
    blockers: Blockers,
    config: ActionsConfig | None,
) -> list[float]:
    """Returns when to look again. An attempt that has a machine is left to its registration."""
    now, wanted, moments = context.clock(), {}, []
    going = (ServedState.QUEUED, ServedState.RUNNING)
    # A refusal is a failure, for which `fail-fast` would cancel the admitted legs of its matrix.
    has_admitted = any(each.state in going and not blockers[each.job.id] for each in views)
    for view in (each for each in views if each.state is ServedState.QUEUED):
        task, at = _task(context, view, to_refuse=bool(blockers[view.job.id])), view.next_try_at
        if blockers[view.job.id]:
            # The gate often opens soon, and a refused job has to wait for the end of its whole run.
            at = max(at, view.record.seen_at + context.settings.actions_hold_seconds)
            if at <= now and (has_admitted or await could_take_another(tx, task)):
                at = now + context.settings.settle_seconds * REFUSAL_RECHECKS
        if at > now:
            moments.append(at)
        else:
            wanted[view.job.id] = view, task
    unwanted = []
    for attempt in sorted(filter(is_untaken, served.attempts), key=_furthest_first):
        assert attempt.jit_runner and attempt.jit_runner.job_id
        job_id = attempt.jit_runner.job_id
        is_wanted = job_id in wanted and _is_same(attempt.task, wanted[job_id][1])
        if is_wanted or attempt.phase is Phase.RUNNING:
            wanted.pop(job_id, None)
        else:
            unwanted.append(attempt.id)
    await tx.attempts.withdraw(unwanted, wording("unwanted"), now)
    if not (config and views):
        return moments
    run_id, priority = await run_for(tx, served, now), _priority(served, config)
    await tx.queue.prioritise(run_id, priority)
    for view, task in wanted.values():
        assert served.run
        entry = await queue_columns(
            tx,
            view.ref,
            task,
            context.subject.repository,
            author=served.run.actor,
            priority=priority,
            previous=next((each for each in reversed(view.attempts) if each.runner), None),
            now=now,
        )
        runner = JitRunner(job_id=view.job.id)
        await tx.attempts.add(
            run_id, view.ref, Phase.QUEUED, now, task=task, jit_runner=runner, **entry
        )
    return moments


async def could_take_another(tx: Transaction, task: Task) -> bool:
    """Whether a job that may run is waiting, and fits the labels of this runner without GPUs."""
    assert task.actions
    labels = {label.casefold() for label in task.actions.labels}
    return any(
        labels.issuperset(map(str.casefold, other.actions.labels))
        for other in await tx.queue.first_actions_tasks(task.repository_id)
        if other.actions and not other.actions.to_refuse
    )


async def take(
    tx: Transaction, attempt_id: str, served: ServedRun | None, job: ActionsJob | None, now: float
) -> Attempt:
    """Moves an attempt to the job that its runner has taken; None for one that is not served.

    The job that it was meant for gets the other job's idle runner, or else keeps its place.
    """
    attempt = await tx.attempts.locked(attempt_id)
    assert attempt.jit_runner and attempt.task
    if attempt.jit_runner.taken:
        return attempt
    job_id, meant_for = job.id if job else None, attempt.jit_runner.job_id
    if job_id != meant_for:
        idle = served and _idle_runner(served, job_id, attempt.task)
        if idle and idle.jit_runner:
            runner = idle.jit_runner.model_copy(update={"job_id": meant_for})
            await tx.attempts.move(idle.id, attempt.run_id, attempt.ref, runner)
        else:
            await tx.attempts.queue_again(attempt, JitRunner(job_id=meant_for))
        await tx.subjects.wake_run(attempt.run_id, now)
    taken = attempt.jit_runner.model_copy(update={"job_id": job_id, "taken": True})
    if served and job and job_id != meant_for:
        run_id = await run_for(tx, served, now)
        await tx.attempts.move(attempt.id, run_id, job_ref(served, job.name), taken)
    else:
        await tx.attempts.set_jit_runner(attempt.id, taken)
    return await tx.attempts.locked(attempt_id)


async def run_for(tx: Transaction, served: ServedRun, now: float) -> int:
    """The id of the one run that holds the attempts of a run in Actions."""
    assert served.run
    if not (run := await tx.runs.latest(served.subject_id)):
        sha, branch = served.head_sha, served.run.head_branch
        spec = RunSpec(head_sha=sha, base_branch=branch, base_tip=sha, merge_base=sha, changed=None)
        run = await tx.runs.create(served.subject_id, spec, served.run.actor, now)
    return run.id


def is_untaken(attempt: Attempt) -> bool:
    return attempt.is_active and attempt.jit_runner is not None and not attempt.jit_runner.taken


def _furthest_first(attempt: Attempt) -> tuple[bool, bool]:
    return attempt.phase is not Phase.RUNNING, not attempt.runner


def _idle_runner(served: ServedRun, job_id: int | None, like: Task) -> Attempt | None:
    """The attempt that has a machine for that job, if it can take the jobs of the other task."""
    for attempt in filter(is_untaken, served.attempts):
        jit, task = attempt.jit_runner, attempt.task
        is_its = jit and jit.job_id == job_id and attempt.runner
        if is_its and task and _registration(task) == _registration(like):
            return attempt
    return None


def _registration(task: Task) -> object:
    assert task.actions
    labels = set(map(str.casefold, task.actions.labels))
    return task.repository_id, task.actions.group, labels, task.actions.to_refuse


def _is_same(one: Task | None, other: Task) -> bool:
    keys = ("actions", "runs_on", "gpus", "fork")
    return one is not None and all(getattr(one, key) == getattr(other, key) for key in keys)


def _priority(served: ServedRun, config: ActionsConfig) -> Priority:
    if served.run and served.run.event == EventKind.MERGE_GROUP:
        return Priority.MERGE_QUEUE
    pull = served.live_pull and served.live_pull.pull
    if pull and any(label.casefold() in pull.state.labels for label in config.priority_labels):
        return Priority.LABELLED
    return Priority.NORMAL


def _task(context: ReconcileContext, view: ServedJobView, *, to_refuse: bool) -> Task:
    """The runner gets exactly the job's labels, so that as few other jobs as possible fit it."""
    repository, label_set, served = context.subject.repository, view.label_set, view.served
    labels = view.job.labels or [label_set.group or ""]
    pull = served.live_pull and served.live_pull.pull
    return Task(
        requires=(SERVES_ACTIONS,),
        name=view.job.name,
        job=JobSpec(exclusive=label_set.gpus == "all" and not to_refuse),
        env={},
        defaults=DefaultsSpec(),
        contexts={},
        repository_id=repository.id,
        clone_url=repository.clone_url,
        fork=bool(pull and pull.fork and not to_refuse),
        side=Side(name="head", label="head", sha=served.head_sha),
        base_sha="",
        runs_on=[] if to_refuse else label_set.runs_on,
        gpus=0 if to_refuse else label_set.gpus,
        timeout_seconds=LONGEST_JOB_SECONDS,
        actions=ActionsTask(labels=labels, group=label_set.group, to_refuse=to_refuse),
    )
