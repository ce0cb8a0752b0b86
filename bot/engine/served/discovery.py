"""Finds the runs in Actions that are to be served, from events, the sweep and pull requests."""

from bot.engine.live_state import LiveState
from bot.engine.pipeline_files import pipeline_at
from bot.engine.services import ReconcileContext, Services
from bot.model import ActionsConfig, EventKind, RefEvent, RefSubject, Repository, WorkflowRun
from bot.pipeline.load import PipelineError
from bot.pipeline.schema import Pipeline
from bot.store.database import Transaction
from bot.store.queries.repositories import SWEEP_TIMER


async def track_run(tx: Transaction, repository_id: int, run: WorkflowRun, now: float) -> int:
    """Returns its subject, which is locked, and due if the run is news."""
    head = RefEvent(branch=run.head_branch, sha=run.head_sha)
    subject_id = await tx.served_runs.track(repository_id, run.id, head, now)
    if await tx.served_runs.note_run(subject_id, run):
        await tx.subjects.wake(subject_id, now, github_changed=False)
    return subject_id


def config_in(
    pipeline: Pipeline | PipelineError | None, stored: ActionsConfig | None
) -> ActionsConfig | None:
    """An invalid file keeps the label sets that were there, so that jobs go on being served."""
    if isinstance(pipeline, PipelineError):
        return stored
    return ActionsConfig.of(pipeline) if pipeline else None


async def store_config(
    services: Services,
    repository: Repository,
    config: ActionsConfig | None,
    stored: ActionsConfig | None,
) -> None:
    if config != stored:
        async with services.store.transaction() as tx:
            await tx.repositories.mark(repository.id, actions_config=config)
            await tx.subjects.wake_unfinished_actions(repository.id, services.clock())


async def find_runs(services: Services, repository: Repository) -> None:
    """No route lists queued jobs, so the unfinished runs are listed, and read where need be."""
    for status in ("queued", "in_progress"):
        for run in await services.github.api(repository).actions.runs(status=status):
            async with services.store.transaction() as tx:
                now = services.clock()
                is_new = not await tx.subjects.find(repository.id, EventKind.ACTIONS, str(run.id))
                served = await tx.served_runs.get(await track_run(tx, repository.id, run, now))
                explained = any(not each.job.finished for each in served.jobs)
                if is_new or (status == "queued" and not explained):
                    await tx.served_runs.change(served.subject_id, read_wanted=True)
                    await tx.subjects.wake(served.subject_id, now, github_changed=False)


async def tell_served_runs(context: ReconcileContext, live: LiveState) -> None:
    """Passes on what a subject's live read may have changed: a gate, a head, or the label sets."""
    subject, repository = context.subject, context.subject.repository
    if live.pull:
        async with context.store.transaction() as tx:
            for each in await tx.served_runs.of_pull(
                repository.id, live.pull.number, live.head_sha
            ):
                await tx.subjects.wake(each, context.clock())
                context.wakeup.notify()
    elif isinstance(subject, RefSubject) and subject.ref_event.branch == repository.default_branch:
        pipeline = await pipeline_at(context.api.contents, live.head_sha)
        async with context.store.transaction() as tx:
            stored = await tx.served_runs.config(repository.id)
            # Pushes come in any order, so only the sweep, which reads the tip, stores them.
            if config_in(pipeline, stored) != stored:
                await tx.repositories.reset_timer(SWEEP_TIMER)
