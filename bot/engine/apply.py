"""Applies a decision: starts, stops and cancels attempts."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bot.engine.actions.reruns import sync_reruns
from bot.engine.actions.workflow_jobs import sync_workflow_runs
from bot.engine.reuse import ARTIFACT_MARGIN_SECONDS, earlier_pass, fingerprint_of
from bot.engine.services import ReconcileContext
from bot.fleet.fair_share import queue_columns
from bot.model import (
    Attempt,
    Decision,
    Enqueue,
    EventKind,
    Phase,
    PlannedJob,
    RecordResult,
    RefSubject,
    Start,
    StartWorkflow,
    Stop,
    Watch,
)
from bot.policy.jobs.decide import decide
from bot.policy.jobs.needs import without_outputs
from bot.policy.jobs.planner import Assumption
from bot.policy.run_state import RunState
from bot.protocol import Purpose, Task
from bot.render import wording
from bot.store.database import Transaction


@dataclass(frozen=True)
class ReuseMatch:
    """A task's fingerprint, and what was found under it."""

    fingerprint: str | None = None
    source: Attempt | None = None
    """An earlier attempt whose result is reused."""
    reason: str = ""


async def decide_and_apply(
    context: ReconcileContext, state: RunState, assume: Assumption | None = None
) -> tuple[RunState, Decision]:
    """Decides and applies until there is nothing left to do."""
    await reprioritise(context, state)
    seen: set[tuple[str, Phase]] = set()
    while True:
        decision = decide(state, assume)
        if decision.to_cancel or any(job.status.action for job in decision.jobs):
            found = await reuse_matches(context, state, decision)
            async with context.store.transaction() as tx:
                await _apply_decision(tx, context, state, decision, found)
            context.fleet.changed.notify()
        # Actions comes last, so that it is asked only for what is still wanted.
        elif not (
            await sync_workflow_runs(context, seen)
            or await sync_reruns(context, state, decision, seen)
        ):
            return state, decision
        async with context.store.transaction() as tx:
            state = replace(state, attempts=await tx.attempts.of_run(state.run.id))


async def _apply_decision(
    tx: Transaction,
    context: ReconcileContext,
    state: RunState,
    decision: Decision,
    found: dict[str, ReuseMatch],
) -> None:
    now, subject = context.clock(), context.subject
    unwanted = [attempt.id for attempt in decision.to_cancel]
    await tx.attempts.withdraw(unwanted, wording("unwanted"), now)
    for job in decision.jobs:
        action, attempt = job.status.action, job.status.attempt
        if isinstance(action, Start):
            await start(tx, context, state, job, found.get(job.key, ReuseMatch()))
        elif isinstance(action, Stop) and attempt:
            await tx.attempts.finish(attempt.id, action.result, now, fail_fast=action.fail_fast)
        elif isinstance(action, RecordResult):
            record = {"result": action.result, "is_reset": True}
            await tx.attempts.add(state.run.id, job.ref, Phase.DONE, now, **record)
    if isinstance(subject, RefSubject) and state.trigger.cancel_in_progress and not state.attempts:
        await tx.subjects.wake_unfinished(
            subject.repository.id, subject.event, subject.ref_event.branch, now, but=subject.id
        )


async def reuse_matches(
    context: ReconcileContext, state: RunState, decision: Decision
) -> dict[str, ReuseMatch]:
    """By key. This may ask GitHub, so it comes before the transaction."""
    return {
        job.key: await _reuse_match(job, action.task, context, state)
        for job in decision.jobs
        if isinstance(action := job.status.action, Enqueue)
    }


async def start(
    tx: Transaction, context: ReconcileContext, state: RunState, job: PlannedJob, match: ReuseMatch
) -> None:
    action, source, now = job.status.action, match.source, context.clock()
    assert isinstance(action, Start)
    add = partial(tx.attempts.add, state.run.id, job.ref, now=now, dependencies=action.dependencies)
    if isinstance(action, Watch):
        return await add(Phase.WATCHING)
    task: dict[str, Any] = {
        "task": without_outputs(action.task, action.outputs_from),
        "outputs_from": action.outputs_from or None,
        "uses_cooldown": action.uses_cooldown,
    }
    if isinstance(action, StartWorkflow):
        return await add(Phase.DISPATCHED, **task, dispatch=action.dispatch, in_actions=True)
    if source and source.result:
        result = source.result.model_copy(update={"reason": match.reason})
        return await add(Phase.DONE, result=result, artifact=source.artifact, reused_from=source.id)
    entry = await queue_columns(
        tx,
        job.ref,
        action.task,
        context.subject.repository,
        author=str(state.github.get("actor", "")),
        priority=state.priority,
        previous=job.history[-1] if job.history else None,
        now=now,
    )
    return await add(Phase.QUEUED, **task, fingerprint=match.fingerprint, **entry)


async def reprioritise(context: ReconcileContext, state: RunState) -> None:
    """A priority label moves the jobs that are queued already, and restarts nothing."""
    if any(attempt.phase is Phase.QUEUED for attempt in state.attempts):
        async with context.store.transaction() as tx:
            moved = await tx.queue.prioritise(state.run.id, state.priority)
        if moved:
            context.fleet.changed.notify()


async def _reuse_match(
    job: PlannedJob, task: Task, context: ReconcileContext, state: RunState
) -> ReuseMatch:
    fingerprint = await fingerprint_of(state.pipeline.jobs[job.job_id], task, context, state)
    if fingerprint is None:
        return ReuseMatch()
    if context.subject.event is EventKind.BISECT:  # Its trials share builds, but with nobody else.
        fingerprint += context.subject.key
    if task.purpose is Purpose.BASELINE_BUILD:
        usable_until = context.clock() + ARTIFACT_MARGIN_SECONDS
        async with context.store.transaction() as tx:
            built = await tx.attempts.built_before(fingerprint, usable_until)
        return ReuseMatch(fingerprint, built, wording("already_built"))
    if passed := await earlier_pass(job, task, fingerprint, context, state):
        return ReuseMatch(fingerprint, passed, wording("reused", sha=passed.sha))
    return ReuseMatch(fingerprint)
