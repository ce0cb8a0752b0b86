"""Applies commands to served runs. Their own reconciles then ask GitHub."""

from bot.policy.commands.effects import CommandEffect
from bot.policy.run_state import RunState
from bot.render import wording
from bot.store.database import Transaction


async def apply_to_served_runs(
    tx: Transaction, state: RunState, effect: CommandEffect, now: float
) -> None:
    """GitHub cancels only whole runs. A `wait-for` job stands for the workflows that it lists."""
    waiting = [state.pipeline.jobs.get(job.job_id) for job in effect.cancel if not job.served]
    workflows = {name for job in waiting if job for name in job.rerun_workflows}
    cancelled = {job.served.subject_id for job in effect.cancel if job.served}
    for served in state.snapshot.served_runs:
        assert served.run
        rows = [
            job for job in effect.rerun if job.served and job.served.subject_id == served.subject_id
        ]
        job_ids = [job.served.job_id for job in rows if job.served and job.served.job_id]
        is_listed = served.run.workflow in workflows and not served.has_ended
        is_cancelled = is_listed or served.subject_id in cancelled
        if not (job_ids or is_cancelled):
            continue
        await tx.subjects.wake(served.subject_id, now)  # First, since it locks the subject.
        if is_cancelled:
            await tx.served_runs.cancel(await tx.served_runs.get(served.subject_id))
        if job_ids:
            await tx.served_runs.request_reruns(served.subject_id, job_ids)
            keys = {job.key for job in rows}
            ended = [e.id for e in served.attempts if e.job_key in keys and not e.is_active]
            await tx.attempts.reset(ended, wording("need_rerun"), now)
