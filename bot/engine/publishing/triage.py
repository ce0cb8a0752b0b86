"""Loads what failure triage needs, and records flaky tests."""

from dataclasses import dataclass, field

from bot.engine.services import ReconcileContext
from bot.model import Attempt, JobRef, Phase, PlannedJob
from bot.pipeline.job import JobKind
from bot.pipeline.shards import without_shard
from bot.policy.jobs.keys import AttemptHistory, counted_key, is_counted, job_id_of, unsharded_key
from bot.policy.run_state import RunState
from bot.policy.triage import (
    FLAKE_DAYS,
    FailureTriage,
    findings_of,
    flaky_tests,
    is_judged,
    reproduce_line,
    shard_findings,
)
from bot.protocol import Purpose
from bot.store.database import Transaction
from bot.store.queries.attempts import LAST_RUN, PastAttempt
from bot.store.queries.pages import BRANCH_EVENTS

MAX_EXPLAINED_JOBS = 20
BASE_RUNS_SEARCHED = 5


@dataclass(frozen=True)
class RunTriage:
    """The triage of a run's failures and its flaky tests, by job name."""

    failures: dict[str, FailureTriage] = field(default_factory=dict)
    flaky: dict[str, list[str]] = field(default_factory=dict)


async def triage_run(
    context: ReconcileContext, state: RunState, jobs: list[PlannedJob]
) -> RunTriage:
    triage, spec, repository_id = RunTriage(), state.run.spec, context.subject.repository.id
    async with context.store.transaction() as tx:
        earlier = AttemptHistory(await tx.attempts.before_on_commit(state.run))
        for job in (job for job in jobs if job.kind is not JobKind.WAIT_FOR):
            attempt = job.status.attempt
            tries = [
                each
                for each in (*earlier.of(job.ref), *job.history)
                if attempt and each.has_values_of(attempt.dependencies)
            ]
            if flaky := flaky_tests(tries):
                triage.flaky[job.name] = flaky
            if flaky and job.counted and not spec.fork:
                await tx.flakes.note(repository_id, spec.head_sha, _leg_of(job), flaky, state.now)
            of_head = job.purpose is not Purpose.BASELINE_BUILD
            failed = attempt and attempt.failed and is_judged(attempt) and of_head
            if attempt and failed and len(triage.failures) < MAX_EXPLAINED_JOBS:
                triage.failures[job.name] = await _triage_failure(tx, state, job, attempt, tries)
    return triage


def _leg_of(job: PlannedJob) -> JobRef:
    """Shards have one history between them, since a test moves from one to another."""
    key, name = counted_key(job.key), job.name if job.counted else job.leg
    return JobRef(key, name) if job.served else JobRef(unsharded_key(key), without_shard(name))


async def _triage_failure(
    tx: Transaction, state: RunState, job: PlannedJob, failure: Attempt, tries: list[Attempt]
) -> FailureTriage:
    repository_id, leg = state.snapshot.subject.repository.id, _leg_of(job)
    flakes = await tx.flakes.commits(repository_id, state.now - FLAKE_DAYS * 86400, leg)
    reproduce = reproduce_line(job, state.pipeline)
    if state.pipeline.jobs[job.job_id].shards:
        sha, shards = await _shards_on_base(tx, state, job, leg)
        return FailureTriage(shard_findings(failure, tries, shards, flakes), sha, reproduce)
    own = await _latest_on_base(tx, state, leg, any_leg=False)
    base = own or await _latest_on_base(tx, state, leg, any_leg=True)
    ran = await tx.attempts.of_run(base.attempt.run_id) if base and job.name != job.job_id else []
    legs = {
        each.ref.key: each
        for each in ran
        if job_id_of(each) == job.job_id and is_counted(each) and is_judged(each)
    }
    others = [each for each in legs.values() if not (own and each.ref == own.attempt.ref)]
    return FailureTriage(
        findings_of(failure, tries, own.attempt if own else None, flakes, others),
        base_sha=base.sha if base else None,
        reproduce=reproduce,
    )


async def _shards_on_base(
    tx: Transaction, state: RunState, job: PlannedJob, leg: JobRef
) -> tuple[str | None, list[Attempt]]:
    """The last commit of the base branch on which the leg has ended, and its shards' last tries."""
    up_to_run = LAST_RUN if state.snapshot.subject.event.guards_merging else state.run.id - 1
    found: tuple[str | None, list[Attempt]] = None, []
    for _ in range(BASE_RUNS_SEARCHED):
        base = await _latest_on_base(tx, state, leg, any_leg=True, up_to_run=up_to_run)
        if base is None:
            break
        ran = await tx.attempts.of_run(base.attempt.run_id)
        shards = list({each.ref.key: each for each in ran if _is_of_leg(each, job, leg)}.values())
        if shards and all(each.phase is Phase.DONE for each in shards):
            return base.sha, shards
        found, up_to_run = found if found[1] else (base.sha, shards), base.attempt.run_id - 1
    return found


def _is_of_leg(attempt: Attempt, job: PlannedJob, leg: JobRef) -> bool:
    """Across commits a matrix value may differ under one name."""
    same = unsharded_key(attempt.ref.key) == leg.key or without_shard(attempt.job) == leg.name
    return same and job_id_of(attempt) == job.job_id and is_counted(attempt)


async def _latest_on_base(
    tx: Transaction, state: RunState, leg: JobRef, *, any_leg: bool, up_to_run: int = LAST_RUN
) -> PastAttempt | None:
    repository_id, spec = state.snapshot.subject.repository.id, state.run.spec
    past = await tx.attempts.on_branch(
        repository_id,
        spec.base_branch,
        leg,
        limit=10,
        events=BRANCH_EVENTS,
        up_to_run=up_to_run,
        any_leg=any_leg,
    )
    others = (each for each in reversed(past) if each.sha != spec.head_sha)
    return next((each for each in others if is_judged(each.attempt)), None)
