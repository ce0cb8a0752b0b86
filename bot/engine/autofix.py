"""Commits the changes that a job handed back."""

from dataclasses import replace

from bot.engine.parts import Work
from bot.github.wire import GitHubError
from bot.model import Decision, Event, JobStatus
from bot.policy.facts import Facts
from bot.protocol import Changes

TRAILER = "Flopgate-Autofix:"


async def autofix(work: Work, facts: Facts, decision: Decision) -> Facts:
    """At most once a run. The new commit starts a run of its own."""
    if facts.run.autofix_note:
        return facts
    for job in decision.jobs:
        attempt = job.standing.attempt
        if job.counted and attempt and attempt.result and attempt.result.changes:
            note = await _commit(work, facts, job, attempt.result.changes)
            async with work.store.transaction() as tx:
                await tx.runs.note_autofix(facts.run.id, note)
            return replace(facts, run=facts.run.model_copy(update={"autofix_note": note}))
    return facts


async def _commit(work: Work, facts: Facts, job: JobStatus, changes: Changes) -> str:
    pull, origin, head = facts.snapshot.pull, work.subject.origin, facts.run.pins.head_sha
    definition, code = facts.pipeline.jobs[job.job_id], work.api.code
    pushed = origin.branch if origin and work.subject.event is Event.PUSH else None
    branch = pull.head_branch if pull and not pull.fork else pushed
    if branch is None or definition.autofix is None:
        return "Flopgate cannot commit to this branch."
    if definition.checkout.merge:
        return "The changes were made to a merge, so they were not committed."
    parent = await code.commit(head)
    if parent is None or await code.tip(branch) != head:
        return "The branch has moved on, so the changes were not committed."
    if TRAILER in parent.message:
        return "This commit is an autofix already, and a second could loop for ever."
    message = f"{definition.autofix.message}\n\n{TRAILER} {job.job_id}"
    try:
        return f"Committed as {await code.commit_on(branch, parent, changes.files, message)}."
    except GitHubError as error:
        if not error.is_final:
            raise
        return "GitHub refused the commit: the branch moved or is protected, or a workflow changed."
