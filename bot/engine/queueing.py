"""Turns an order to run a task into an attempt: a queued one, or one that is over already."""

from dataclasses import dataclass

from bot.engine.parts import Work
from bot.engine.reuse import ARTIFACT_MARGIN_SECONDS, earlier_pass, fingerprint_of
from bot.fleet.admission import ticket_for
from bot.model import Attempt, Decision, Phase, Start
from bot.policy.facts import Facts
from bot.policy.shapes import priority_of
from bot.protocol import Task
from bot.store.database import Transaction


@dataclass(frozen=True)
class Precedent:
    fingerprint: str | None = None
    source: Attempt | None = None
    """An earlier attempt whose result stands in for this one's."""
    reason: str = ""


async def precedents(work: Work, facts: Facts, decision: Decision) -> dict[str, Precedent]:
    """By job. This may ask GitHub, so it comes before the transaction."""
    return {
        job.name: await _precedent(order.task, work, facts)
        for job in decision.jobs
        if isinstance(order := job.standing.order, Start) and order.task
    }


async def enqueue(
    tx: Transaction, work: Work, facts: Facts, order: Start, precedent: Precedent
) -> None:
    task, source, now = order.task, precedent.source, work.clock()
    assert task
    if source and source.result:
        result = source.result.model_copy(update={"reason": precedent.reason})
        reused = {"result": result, "artifact": source.artifact, "reused_from": source.id}
        await tx.attempts.add(facts.run.id, task.name, Phase.DONE, now, **reused)
        return
    history = facts.history[task.name]
    ticket = await ticket_for(
        tx,
        task,
        work.subject.repository,
        author=str(facts.github.get("actor", "")),
        priority=priority_of(facts),
        previous=history[-1] if history else None,
        now=now,
    )
    await tx.attempts.add(
        facts.run.id,
        task.name,
        Phase.QUEUED,
        now,
        task=task,
        metered=order.metered,
        fingerprint=precedent.fingerprint,
        **ticket,
    )


async def reprioritise(work: Work, facts: Facts) -> None:
    """A priority label moves the jobs that are queued already, and restarts nothing."""
    if any(attempt.phase is Phase.QUEUED for attempt in facts.attempts):
        async with work.store.transaction() as tx:
            moved = await tx.queue.prioritise(facts.run.id, priority_of(facts))
        if moved:
            work.fleet.news.ring()


async def _precedent(task: Task, work: Work, facts: Facts) -> Precedent:
    fingerprint = await fingerprint_of(task, work, facts)
    if fingerprint is None:
        return Precedent()
    if task.side.name != "head":
        usable_until = work.clock() + ARTIFACT_MARGIN_SECONDS
        async with work.store.transaction() as tx:
            built = await tx.attempts.built_before(fingerprint, usable_until)
        return Precedent(fingerprint, built, "Already built for this commit.")
    if passed := await earlier_pass(task, fingerprint, work, facts):
        reason = f"Reused from {passed.sha[:7]}, where it passed. Nothing it rests on has changed."
        return Precedent(fingerprint, passed, reason)
    return Precedent(fingerprint)
