"""Finds what webhooks did not bring, since GitHub never sends one again. Also starts schedules."""

from datetime import UTC, datetime

import structlog
from cronsim import CronSim

from bot.engine.parts import Parts
from bot.engine.pipelines import pipeline_at
from bot.engine.starts import branch_gone, branch_moved
from bot.github.wire import GitHubError
from bot.model import Event, Origin, Repository
from bot.pipeline.schema import Pipeline, Schedule
from bot.policy.comments import acts_in
from bot.store.repositories import SweepMarks

TIMER = "sweep"
# Lists can lag, so each sweep looks this far behind the newest thing that it has seen.
OVERLAP_SECONDS = 120

log = structlog.get_logger()


async def sweep_if_due(parts: Parts) -> None:
    async with parts.store.transaction() as tx:
        due = await tx.repositories.take_turn(TIMER, parts.clock(), parts.settings.sweep_seconds)
    if due:
        await sweep(parts)


async def sweep(parts: Parts) -> None:
    for repository in await _installed(parts):
        async with parts.store.transaction() as tx:
            marks = await tx.repositories.marks(repository.id)
        for look in (_pull_requests, _comments, _branches):
            try:
                await look(parts, repository, marks)
            except GitHubError as error:
                log.warning("sweep failed", repository=repository.full_name, error=str(error))
        parts.doorbell.ring()
    async with parts.store.transaction() as tx:
        expired = await tx.attempts.expire_artifacts(parts.clock())
    await parts.store.blobs.discard_archives(expired)


async def _installed(parts: Parts) -> list[Repository]:
    found: list[Repository] = []
    complete = True
    for installation in await parts.github.installations(parts.settings.serves):
        try:
            found += await parts.github.repositories(installation)
        except GitHubError as error:
            log.warning("sweep failed", installation=installation, error=str(error))
            complete = False
    async with parts.store.transaction() as tx:
        for repository in found:
            await tx.repositories.note(repository, parts.clock(), live=True)
        if complete:
            await tx.repositories.keep_only([repository.id for repository in found])
    return found


async def _pull_requests(parts: Parts, repository: Repository, marks: SweepMarks) -> None:
    since = max(marks.adopted_at, marks.pulls_until - OVERLAP_SECONDS)
    pulls, now = await parts.github.api(repository).pulls.updated_since(since), parts.clock()
    async with parts.store.transaction() as tx:
        known = await tx.subjects.hints(repository.id, [pull.number for pull in pulls])
        for pull in pulls:
            if pull.state != known.get(pull.number) and (pull.state.open or pull.number in known):
                subject_id = await tx.subjects.pull_request(repository.id, pull.number, now)
                await tx.subjects.wake(subject_id, now)
        until = max([marks.pulls_until, *(pull.updated_at for pull in pulls)])
        await tx.repositories.mark(repository.id, pulls_until=until)


async def _comments(parts: Parts, repository: Repository, marks: SweepMarks) -> None:
    since = max(marks.adopted_at, marks.comments_until - OVERLAP_SECONDS)
    comments = await parts.github.api(repository).conversation.pull_comments_since(since)
    now = parts.clock()
    # Others can edit a comment, so an edited one may not say what its author said.
    unedited = [comment for comment in comments if comment.updated_at == comment.created_at]
    async with parts.store.transaction() as tx:
        for comment in unedited:
            for act in acts_in(comment, now):
                subject_id = await tx.subjects.pull_request(repository.id, comment.issue, now)
                if await tx.acts.record(subject_id, act):
                    await tx.subjects.wake(subject_id, now)
        until = max([marks.comments_until, *(comment.updated_at for comment in comments)])
        await tx.repositories.mark(repository.id, comments_until=until)


async def _branches(parts: Parts, repository: Repository, marks: SweepMarks) -> None:
    tips, now = await parts.github.api(repository).code.tips(), parts.clock()
    earlier = tips if marks.tips is None else marks.tips
    async with parts.store.transaction() as tx:
        for branch, sha in tips.items() - earlier.items():
            origin = Origin(branch=branch, sha=sha, before=earlier.get(branch))
            await branch_moved(tx, repository.id, origin, now)
        for branch in earlier.keys() - tips.keys():
            await branch_gone(tx, repository.id, branch, now)
        await tx.repositories.mark(repository.id, tips=tips)
    api, tip = parts.github.api(repository), tips.get(repository.default_branch)
    pipeline = await pipeline_at(api.code, tip) if tip else None
    schedules = pipeline.on.schedule if isinstance(pipeline, Pipeline) else []
    await _start_schedules(parts, repository, tip or "", schedules, marks.schedules_until)
    if isinstance(pipeline, Pipeline) and pipeline.gates:
        labels = [label for gate in pipeline.gates.values() for label in gate.labels]
        await api.pulls.provide_labels(dict.fromkeys(labels, "Lets CI jobs start"))


async def _start_schedules(
    parts: Parts, repository: Repository, tip: str, schedules: list[Schedule], since: float
) -> None:
    """A schedule that fell due several times during an outage starts once."""
    now = parts.clock()
    async with parts.store.transaction() as tx:
        for place, schedule in enumerate(schedules):
            due = next(CronSim(schedule.cron, datetime.fromtimestamp(since, UTC)), None)
            if due and due.timestamp() <= now:
                origin = Origin(branch=repository.default_branch, sha=tip, schedule=place)
                key = f"{place}@{due.isoformat()}"
                await tx.subjects.start(repository.id, Event.SCHEDULE, key, origin, now)
        await tx.repositories.mark(repository.id, schedules_until=now)
