"""Carries out a decision: starts, stops and withdraws attempts."""

from dataclasses import replace
from hashlib import sha256

from bot.engine.parts import Work
from bot.model import Decision, Phase, Start, Stop
from bot.policy.decide import decide
from bot.policy.facts import Facts
from bot.protocol import Task
from bot.store.database import Transaction

# A reused build must outlast the benchmark's wait in the queue.
REUSE_MARGIN_SECONDS = 6 * 3600


async def settle(work: Work, facts: Facts) -> tuple[Facts, Decision]:
    """Decides and acts until there is nothing left to do."""
    while True:
        decision = decide(facts)
        if not decision.withdrawn and not any(job.standing.order for job in decision.jobs):
            return facts, decision
        async with work.store.transaction() as tx:
            await _carry_out(tx, work, facts, decision)
            facts = replace(facts, attempts=await tx.attempts.of_run(facts.run.id))
        work.fleet.news.ring()


async def _carry_out(tx: Transaction, work: Work, facts: Facts, decision: Decision) -> None:
    now, subject = work.clock(), work.subject
    unwanted = [attempt.id for attempt in decision.withdrawn]
    await tx.attempts.withdraw(unwanted, "The job is no longer wanted.", now)
    for job in decision.jobs:
        order, attempt = job.standing.order, job.standing.attempt
        if isinstance(order, Start):
            await _start(tx, facts.run.id, job.name, order, now)
        elif isinstance(order, Stop) and attempt:
            await tx.attempts.finish(attempt.id, order.result, now)
    if subject.origin and facts.trigger.cancel_in_progress and not facts.attempts:
        await tx.subjects.wake_unfinished(
            subject.repository.id, subject.event, subject.origin.branch, now, but=subject.id
        )


async def _start(tx: Transaction, run_id: int, name: str, order: Start, now: float) -> None:
    task = order.task
    if task is None:
        await tx.attempts.add(run_id, name, Phase.WATCHING, now)
        return
    fingerprint = _fingerprint(task)
    if fingerprint and (
        built := await tx.attempts.built_before(fingerprint, now + REUSE_MARGIN_SECONDS)
    ):
        assert built.result
        reused = built.result.model_copy(update={"reason": "Already built for this commit."})
        await tx.attempts.add(run_id, name, Phase.DONE, now, result=reused, artifact=built.artifact)
        return
    await tx.attempts.add(
        run_id,
        name,
        Phase.QUEUED,
        now,
        task=task,
        metered=order.metered,
        avoid_runner=order.avoid_runner,
        fingerprint=fingerprint,
    )


def _fingerprint(task: Task) -> str | None:
    """The same for two builds of one baseline commit, by one definition, under one trust."""
    if task.side.name == "head":
        return None
    essence = task.model_dump_json(
        include={
            "repository_id": True,
            "fork": True,
            "job": True,
            "env": True,
            "defaults": True,
            "runs_on": True,
            "contexts": {"matrix", "inputs", "needs"},
            "side": {"sha", "artifacts"},
        }
    )
    return sha256(essence.encode()).hexdigest()
