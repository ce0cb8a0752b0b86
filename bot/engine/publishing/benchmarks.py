"""The benchmark comment, and the lasting steps that a push's check points out."""

from collections.abc import Iterable

from bot.engine.services import ReconcileContext
from bot.model import Attempt, EventKind, PlannedJob
from bot.policy.benchmark_tables import BenchmarkTable
from bot.policy.change_points import (
    HISTORY_LENGTH,
    ChangePoint,
    CommitMeasurements,
    find_change_points,
)
from bot.policy.run_state import RunState
from bot.render import MAX_COMMENT_BYTES, fitted

MARKER = "<!-- flopgate:benchmarks -->"


def tables_in(attempt: Attempt) -> list[BenchmarkTable]:
    return [
        BenchmarkTable.of(attempt, report)
        for report in (attempt.result.baselines if attempt.result else [])
    ]


def tables_of(jobs: Iterable[PlannedJob]) -> list[BenchmarkTable]:
    attempts = [job.status.attempt for job in jobs if job.status.attempt]
    tables = [table for attempt in attempts for table in tables_in(attempt)]
    return sorted(tables, key=lambda table: not table.attempt.failed)


def comment_for(tables: list[BenchmarkTable], state: RunState, url: str) -> str | None:
    if not tables:
        return None
    return fitted("benchmarks.md.j2", MAX_COMMENT_BYTES, tables=tables, state=state, url=url)


async def change_points(
    context: ReconcileContext, state: RunState, jobs: list[PlannedJob]
) -> list[ChangePoint]:
    subject, branch = context.subject, state.run.spec.base_branch
    if subject.event is not EventKind.PUSH or branch != subject.repository.default_branch:
        return []
    steps = []
    for attempt in filter(None, (job.status.attempt for job in jobs)):
        if attempt.result and attempt.result.measurements:
            async with context.store.transaction() as tx:
                past = await tx.attempts.on_branch(
                    subject.repository.id,
                    branch,
                    attempt.ref,
                    limit=HISTORY_LENGTH,
                    up_to_run=state.run.id,
                )
            points = [
                CommitMeasurements(each.sha, each.attempt.result.measurements)
                for each in past
                if each.attempt.result and each.attempt.gpu_models == attempt.gpu_models
            ]
            steps += find_change_points(attempt.job, points)
    return steps
