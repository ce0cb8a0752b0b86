"""A bisection's reconcile: it runs one trial after another, and keeps the comment up to date."""

from bot.engine.apply import decide_and_apply
from bot.engine.bisection.starting import create_trial
from bot.engine.permissions import PermissionResolver
from bot.engine.pipeline_files import parse_in_thread
from bot.engine.publishing.comments import send_comment
from bot.engine.services import ReconcileContext
from bot.model import JobState, JobSummary, PlannedJob
from bot.model.bisections import Bisection, TrialResult
from bot.policy.bisection.findings import result_of
from bot.policy.bisection.search import step_of
from bot.policy.bisection.trials import UNWANTED, trial_state
from bot.policy.bisection.view import view_of
from bot.protocol import Purpose
from bot.render import MAX_COMMENT_BYTES, fitted, macro


async def reconcile_bisection(context: ReconcileContext) -> float | None:
    """Returns when to reconcile again, if only time has to pass."""
    changes_at = None
    while (bisection := await _load(context)).going:
        jobs = await _advance_trial(context, bisection)
        if any(job.state.pending for job in jobs):
            changes_at = min(filter(None, (job.status.changes_at for job in jobs)), default=None)
            break
        await _end_trial(context, bisection, jobs)
    if pull := bisection.plan.pull:
        values = {"view": view_of(bisection), "url": context.settings.public_url}
        text = fitted("bisection.md.j2", MAX_COMMENT_BYTES, **values)
        marker = f"<!-- flopgate:bisection:{context.subject.key} -->"
        await send_comment(context, pull.number, marker, text)
    return changes_at


async def _load(context: ReconcileContext) -> Bisection:
    async with context.store.transaction() as tx:
        return await tx.bisections.get(context.subject.id)


async def _advance_trial(context: ReconcileContext, bisection: Bisection) -> list[PlannedJob]:
    repository, spec, trial = context.subject.repository, bisection.plan.spec, bisection.trials[-1]
    await parse_in_thread(spec.base_file, spec.head_file)
    async with context.store.transaction() as tx:
        attempts, pause = await tx.attempts.of_run(trial.run_id), await tx.pauses.of(repository.id)
        test_times = await tx.shards.pinned(trial.run_id)
    state = trial_state(bisection, repository, attempts, pause, context.clock(), test_times)
    _, decision = await decide_and_apply(context, state, state.assumption)
    jobs = [job for job in decision.jobs if job.status != UNWANTED]
    summaries = [
        JobSummary.of(job).model_copy(update={"counted": job.purpose is not Purpose.BASELINE_BUILD})
        for job in jobs
    ]
    async with context.store.transaction() as tx:
        await tx.runs.report(trial.run_id, [], summaries)
    return jobs


async def _end_trial(
    context: ReconcileContext, bisection: Bisection, jobs: list[PlannedJob]
) -> None:
    """Stores its result and the next trial together, so that a restart repeats neither."""
    plan, (*earlier, trial) = bisection.plan, bisection.trials
    stopped = bisection.stopped or _why_not_run(jobs)
    if not stopped:
        ended = trial.model_copy(update={"result": _result(bisection, jobs)})
        bisection = bisection.model_copy(update={"trials": [*earlier, ended]})
        if isinstance(step_of(bisection), str):
            stopped = await _why_not_allowed(context, bisection)
    step, now = step_of(bisection), context.clock()
    async with context.store.transaction() as tx:
        if stopped:
            await tx.bisections.stop(bisection.subject_id, stopped, now)
        if stopped or not isinstance(step, str):
            await tx.bisections.save(bisection.model_copy(update={"going": False}))
            return
        following = await create_trial(tx, bisection.subject_id, plan, step, now)
        await tx.bisections.hand_on_images(trial.run_id, following.run_id)
        await tx.shards.hand_on_times(trial.run_id, following.run_id)
        trials = [*bisection.trials, following]
        await tx.bisections.save(bisection.model_copy(update={"trials": trials}))


def _result(bisection: Bisection, jobs: list[PlannedJob]) -> TrialResult:
    target = bisection.plan.target
    legs = [job for job in jobs if job.job_id == target.job_id]
    return result_of(target, legs, bisection.sought)


def _why_not_run(jobs: list[PlannedJob]) -> str | None:
    """A job that no runner would take says nothing of its commit, nor would it of the next."""
    stuck = (job.status for job in jobs if job.state is JobState.STUCK)
    return next((s.reason for s in stuck if s.attempt and not s.attempt.started_at), None)


async def _why_not_allowed(context: ReconcileContext, bisection: Bisection) -> str | None:
    if bisection.plan.rests_on_approval:
        resolver = await PermissionResolver.of(context, "", None)
        if resolver.permissions.forks == "never":
            return macro("bisection.txt.j2", "forks_closed")
    return None
