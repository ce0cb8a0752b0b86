"""Answers the job-started hook: finds the job that a runner took, and admits or refuses it."""

import asyncio

from bot.engine.pipeline_files import pipeline_at
from bot.engine.served.discovery import config_in, track_run
from bot.engine.served.live_pull import read_live_pull
from bot.engine.served.queue import take
from bot.engine.services import ReconcileContext, Services
from bot.fleet.hosts import serves
from bot.model import RUNNER_PREFIX, ActionsConfig, Attempt, LabelSet, Repository, Runner, ServedRun
from bot.policy.actions.admission import RunCause, blocker_of, refusal_text
from bot.policy.actions.served_jobs import ServedJobView, views_of
from bot.protocol import Admission, JobOrigin
from bot.render import wording

EVENT_WAITS, EVENT_WAIT_SECONDS = 20, 0.05
"""The event that names the runner is usually on its way, and saves two requests."""


class JobUnknownError(Exception):
    """GitHub does not yet say which job the runner has."""


async def admit(services: Services, attempt: Attempt, origin: JobOrigin) -> Admission:
    """Raises JobUnknownError, StaleReadError or GitHubError where asking again may help."""
    assert attempt.jit_runner
    if attempt.jit_runner.admission:
        return attempt.jit_runner.admission
    repository, config = await _served_repository(services, origin.repository_id)
    subject_id = served = view = None
    if repository and config:
        subject_id = await _subject_of_job(services, repository, config, attempt, origin)
    async with services.store.transaction() as tx:
        if subject_id:
            await tx.subjects.wake(subject_id, services.clock(), github_changed=False)
            await tx.served_runs.note_origin(subject_id, origin)
            served = await tx.served_runs.get(subject_id)
            views = views_of(served, config)
            view = next((each for each in views if each.record.attempt_id == attempt.id), None)
        attempt = await take(tx, attempt.id, served, view.job if view else None, services.clock())
    admission = _refusal(wording("labels_not_served" if repository else "app_not_installed"))
    if view and served:
        admission = await _judge(services, attempt, served, view)
    async with services.store.transaction() as tx:
        attempt = await tx.attempts.locked(attempt.id)
        assert attempt.jit_runner
        admission = attempt.jit_runner.admission or admission
        answer = {"admission": admission, "answered_at": services.clock()}
        await tx.attempts.set_jit_runner(attempt.id, attempt.jit_runner.model_copy(update=answer))
        # A rerun must not go by a read of the pull request that is older than this refusal.
        refused = admission.state == "refused"
        await tx.subjects.wake_run(attempt.run_id, services.clock(), github_changed=refused)
    services.wakeup.notify()
    services.fleet.changed.notify()
    return admission


async def _served_repository(
    services: Services, repository_id: int
) -> tuple[Repository | None, ActionsConfig | None]:
    async with services.store.transaction() as tx:
        repository = await tx.repositories.installed(repository_id)
        stored = await tx.served_runs.config(repository_id)
    if repository is None:
        return None, None
    contents = services.github.api(repository).contents
    tip = await contents.tip(repository.default_branch)
    return repository, config_in(await pipeline_at(contents, tip) if tip else None, stored)


async def _subject_of_job(
    services: Services,
    repository: Repository,
    config: ActionsConfig,
    attempt: Attempt,
    origin: JobOrigin,
) -> int:
    """The hook is told the run, but not which job of it this is."""
    name = RUNNER_PREFIX + attempt.id
    for _ in range(EVENT_WAITS):
        async with services.store.transaction() as tx:
            if subject_id := await tx.served_runs.subject_on_runner(origin.run_id, name):
                return subject_id
        await asyncio.sleep(EVENT_WAIT_SECONDS)
    actions = services.github.api(repository).actions
    run = await actions.run(origin.run_id)
    jobs = await actions.jobs(run.model_copy(update={"attempt": origin.run_attempt}))
    if not any(job.runner_name == name for job in jobs):
        raise JobUnknownError
    async with services.store.transaction() as tx:
        subject_id = await track_run(tx, repository.id, run, services.clock())
        for job in jobs:
            await tx.served_runs.note_job(subject_id, job, config, services.clock())
    return subject_id


async def _judge(
    services: Services, attempt: Attempt, served: ServedRun, view: ServedJobView
) -> Admission:
    assert served.run and attempt.task and attempt.task.actions and attempt.runner
    if served.cancelled_attempt >= view.job.run_attempt:
        return _refusal(wording("served_cancelled"))
    async with services.store.transaction() as tx:
        context = ReconcileContext(
            **vars(services), subject=await tx.subjects.get(served.subject_id)
        )
        runner = await tx.runners.lock(attempt.runner)
    cause, label_set = (
        RunCause(served.run, served.origin),
        view.label_set_in(attempt.task.actions.group),
    )
    live = (
        await read_live_pull(context, cause, served.pull_number) if cause.is_about_a_pull else None
    )
    if live and live.pull and served.origin and not served.origin.sha:
        # A comment names no commit. No rerun of it may take a later one.
        origin = served.origin.model_copy(update={"sha": live.pull.state.head_sha})
        async with services.store.transaction() as tx:
            await tx.served_runs.change(served.subject_id, origin=origin)
    if blocker := blocker_of(cause, live, label_set):
        return _refusal(refusal_text(blocker, live))
    if attempt.task.actions.to_refuse:
        return _refusal(wording("released_meanwhile"))
    is_fork = bool(live and live.pull and live.pull.fork)
    if code := _obstacle(runner, attempt, label_set, context.subject.repository, is_fork):
        return Admission(state="machine_fault", reason=wording(code))
    return Admission(state="admitted")


def _obstacle(
    runner: Runner, attempt: Attempt, label_set: LabelSet, repository: Repository, is_fork: bool
) -> str | None:
    """A runner also takes jobs that ask for only some of its labels, and other repositories'."""
    assert runner.offer and attempt.task
    if not serves(runner.repositories, repository.full_name):
        return "misplaced_repository"
    if is_fork and not runner.offer.fork_host_jobs:
        return "misplaced_fork"
    if not {*map(str.casefold, label_set.runs_on)} <= {*map(str.casefold, runner.offer.labels)}:
        return "misplaced_labels"
    fits = (
        attempt.task.gpus == "all"
        if label_set.gpus == "all"
        else len(attempt.gpus) >= label_set.gpus
    )
    return None if fits else "misplaced_gpus"


def _refusal(reason: str) -> Admission:
    return Admission(state="refused", reason=reason)
