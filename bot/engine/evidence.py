"""Looks up what bears on a run's failures, and keeps the record of flaky tests."""

from dataclasses import dataclass, field

from bot.engine.parts import Work
from bot.model import Attempt, Event, JobStatus
from bot.policy.evidence import (
    FLAKE_DAYS,
    Evidence,
    findings_of,
    flaky_tests,
    is_judged,
    reproduce_line,
)
from bot.policy.facts import Facts
from bot.store.database import Transaction

MAX_EXPLAINED_JOBS = 20


@dataclass(frozen=True)
class Dossier:
    """Both by the job's name."""

    failures: dict[str, Evidence] = field(default_factory=dict)
    flaky: dict[str, list[str]] = field(default_factory=dict)


async def dossier_of(work: Work, facts: Facts, jobs: list[JobStatus]) -> Dossier:
    dossier, pins, repository_id = Dossier(), facts.run.pins, work.subject.repository.id
    async with work.store.transaction() as tx:
        earlier = await tx.attempts.before_on_commit(facts.run)
        for job in jobs:
            tries = [each for each in earlier if each.job == job.name] + facts.history[job.name]
            if flaky := flaky_tests(tries):
                dossier.flaky[job.name] = flaky
            if flaky and job.counted and not pins.fork:
                await tx.flakes.note(repository_id, pins.head_sha, job.name, flaky, facts.now)
            attempt = job.standing.attempt
            failed = attempt and attempt.failed and is_judged(attempt) and not job.builds_baseline
            if attempt and failed and len(dossier.failures) < MAX_EXPLAINED_JOBS:
                dossier.failures[job.name] = await _evidence(tx, facts, job, attempt, tries)
    return dossier


async def _evidence(
    tx: Transaction, facts: Facts, job: JobStatus, failure: Attempt, tries: list[Attempt]
) -> Evidence:
    repository_id, pins = facts.snapshot.subject.repository.id, facts.run.pins
    name, events = job.name if job.counted else job.leg, (Event.PUSH, Event.SCHEDULE)
    past = await tx.attempts.on_branch(
        repository_id, pins.base_branch, name, limit=10, events=events
    )
    others = [each for each in past if is_judged(each.attempt) and each.sha != pins.head_sha]
    base = others[-1] if others else None
    flakes = await tx.flakes.since(repository_id, facts.now - FLAKE_DAYS * 86400, job.name)
    counts = {flake.test: flake.commits for flake in flakes}
    return Evidence(
        findings_of(failure, tries, base.attempt if base else None, counts),
        base_sha=base.sha if base else None,
        reproduce=reproduce_line(job, facts.pipeline),
    )
