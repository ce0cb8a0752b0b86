"""Cancels a run of any kind."""

import time
from uuid import uuid4

from bot.model import CommandEvent
from bot.operations.base import NotFoundError, OperationError, Operator, audit
from bot.store.database import Transaction


async def cancel_run(tx: Transaction, by: Operator, run_id: int) -> None:
    """Stores the command of the Cancel button, which the subject's next reconcile applies."""
    run = await tx.pages.run(run_id) if 0 < run_id < 2**63 else None
    if run is None or run.repository_id not in [each.id for each in await tx.pages.repositories()]:
        raise NotFoundError(f"There is no run {run_id}. Its page's address ends in its id.")
    if run.superseded:
        raise OperationError(f"Run {run_id} has ended: it was superseded. {run.superseded}")
    going = any(each.is_active for each in await tx.attempts.of_run(run_id))
    if (run.reports or run.jobs) and not (going or any(job.state.pending for job in run.jobs)):
        raise OperationError(f"Run {run_id} has no jobs left to cancel.")
    now = time.time()
    command = CommandEvent(
        key=f"operator:{uuid4().hex}",
        source="operator",
        actor="an operator",  # The check shows it, and a name there would pass for a GitHub login.
        words=["cancel-ci"],
        stamped_at=now,
        received_at=now,
        sha=run.head_sha,
        run_id=run_id,
    )
    await tx.subjects.wake(run.subject_id, now)
    await tx.command_events.record(run.subject_id, command)
    await audit(tx, by, "cancel-run", f"run {run_id}", run.head_sha, run.repository_id)
