"""The sweep: it polls GitHub for what lost webhooks did not bring, and starts schedules."""

import asyncio
from datetime import UTC, datetime

import structlog
from cronsim import CronSim

from bot.engine.pipeline_files import pipeline_at
from bot.engine.served.discovery import config_in, find_runs, store_config
from bot.engine.services import Services
from bot.engine.triggers import branch_gone, branch_moved, tag_left, tag_pushed
from bot.github.client import GitHubError
from bot.github.contents import Contents
from bot.model import TAGS, EventKind, RefEvent, Repository
from bot.pipeline.load import PipelineError
from bot.pipeline.schema import Pipeline, Schedule
from bot.policy.commands.parser import parse_commands
from bot.store.queries.repositories import SWEEP_TIMER, SweepMarks

# Lists can lag, so each sweep looks this far behind the newest thing that it has seen.
OVERLAP_SECONDS = 120
MAX_NEW_TAGS = 20
"""More at once are an imported history, not releases."""

# One entry for each repository, so that no number of them makes an idle sweep read files.
_defaults: dict[str, tuple[str, Pipeline | PipelineError | None]] = {}

log = structlog.get_logger()


async def sweep_if_due(services: Services) -> None:
    async with services.store.transaction() as tx:
        due = await tx.repositories.claim_timer(
            SWEEP_TIMER, services.clock(), services.settings.sweep_seconds
        )
    if due:
        await sweep(services)


async def sweep(services: Services) -> None:
    """Installations are swept side by side, so that one that hangs holds up no other."""
    async with services.store.transaction() as tx:  # One that is added meanwhile is not gone.
        known = await tx.repositories.installed_ids()
    installations = await services.github.installations(services.settings.serves)
    found = await asyncio.gather(*(_installation(services, each) for each in installations))
    if None not in found and (gone := known - {each.id for some in found for each in some or []}):
        async with services.store.transaction() as tx:
            await tx.repositories.uninstall(gone)


async def _installation(services: Services, installation: int) -> list[Repository] | None:
    """Returns its repositories; None if GitHub is not answering."""
    try:
        repositories = await services.github.repositories(installation)
        for repository in repositories:
            await _repository(services, repository)
    except GitHubError as error:
        log.warning("sweep failed", installation=installation, error=str(error))
        return None
    return repositories


async def _repository(services: Services, repository: Repository) -> None:
    async with services.store.transaction() as tx:
        await tx.repositories.note(repository, services.clock(), live=True)
        await tx.repositories.mark(
            repository.id, rate_limit=services.github.rate_limit(repository.installation_id)
        )
        marks = await tx.repositories.marks(repository.id)
    for look in (_pull_requests, _comments, _refs):
        try:
            await look(services, repository, marks)
        except GitHubError as error:
            if error.status is None:  # No answer at all, so the next look would only wait too.
                raise
            log.warning("sweep failed", repository=repository.full_name, error=str(error))
        services.wakeup.notify()


async def _pull_requests(services: Services, repository: Repository, marks: SweepMarks) -> None:
    since = max(marks.adopted_at, marks.pulls_until - OVERLAP_SECONDS)
    pulls, now = await services.github.api(repository).pulls.updated_since(since), services.clock()
    async with services.store.transaction() as tx:
        known = await tx.subjects.last_seen_states(repository.id, [pull.number for pull in pulls])
        changed = [
            (repository.id, pull)
            for pull in pulls
            if pull.state != known.get(pull.number) and (pull.state.open or pull.number in known)
        ]
        await tx.subjects.record_events(changed, now)
        until = max([marks.pulls_until, *(pull.updated_at for pull in pulls)])
        await tx.repositories.mark(repository.id, pulls_until=until)


async def _comments(services: Services, repository: Repository, marks: SweepMarks) -> None:
    since = max(marks.adopted_at, marks.comments_until - OVERLAP_SECONDS)
    comments = await services.github.api(repository).comments.pull_comments_since(since)
    now = services.clock()
    # Others can edit a comment, so an edited one may not say what its author said.
    unedited = [comment for comment in comments if comment.updated_at == comment.created_at]
    # Older commands have left the store, and would be taken for new.
    oldest = now - services.settings.retention_days * 86400
    async with services.store.transaction() as tx:
        for comment in (each for each in unedited if each.created_at > oldest):
            for command_event in parse_commands(comment, now):
                subject_id = await tx.subjects.pull_request(repository.id, comment.issue, now)
                if await tx.command_events.record(subject_id, command_event):
                    await tx.subjects.wake(subject_id, now)
        until = max([marks.comments_until, *(comment.updated_at for comment in comments)])
        await tx.repositories.mark(repository.id, comments_until=until)


async def _refs(services: Services, repository: Repository, marks: SweepMarks) -> None:
    contents = services.github.api(repository).contents
    tips = {name: sha for name, sha in (await contents.tips()).items() if not name.startswith(TAGS)}
    stored = tips if marks.tips is None else marks.tips
    earlier = {name: sha for name, sha in stored.items() if not name.startswith(TAGS)}
    earlier_tags = {name: sha for name, sha in stored.items() if name.startswith(TAGS)}
    try:
        tags = await _tags(services, repository, earlier_tags)
    except GitHubError as error:  # Branches and schedules need not wait for the tags.
        log.warning("sweep failed", repository=repository.full_name, error=str(error))
        tags = earlier_tags
    now = services.clock()
    async with services.store.transaction() as tx:
        for branch, sha in tips.items() - earlier.items():
            ref_event = RefEvent(branch=branch, sha=sha, before=earlier.get(branch))
            await branch_moved(tx, repository.id, ref_event, now)
        for branch in earlier.keys() - tips.keys():
            await branch_gone(tx, repository.id, branch, now)
        if tips | tags != marks.tips:
            await tx.repositories.mark(repository.id, tips=tips | tags)
    tip = tips.get(repository.default_branch)
    pipeline = await _default_pipeline(contents, repository, tip) if tip else None
    schedules, labels = [], []
    if isinstance(pipeline, Pipeline):
        schedules = pipeline.on.schedule
        labels = [label for gate in pipeline.gates.values() for label in gate.labels]
    await _start_schedules(services, repository, tip or "", schedules, marks.schedules_until)
    config = config_in(pipeline, marks.actions_config)
    await store_config(services, repository, config, marks.actions_config)
    if labels and (marks.tips is None or tip != marks.tips.get(repository.default_branch)):
        pulls = services.github.api(repository).pulls
        await pulls.provide_labels(dict.fromkeys(labels, "Lets CI jobs start"))
    if config:
        await find_runs(services, repository)


async def _tags(
    services: Services, repository: Repository, earlier: dict[str, str]
) -> dict[str, str]:
    """Returns the tags by their refs. The bare prefix says that they have been listed before."""
    contents = services.github.api(repository).contents
    tags = {TAGS + name: target for name, target in (await contents.tags()).items()} | {TAGS: ""}
    new = dict(tags.items() - earlier.items()) if earlier else {}
    if len(new) > MAX_NEW_TAGS:
        log.warning("too many new tags to start runs", repository=repository.full_name)
        new = {}
    commits = {ref: await contents.commit(ref.removeprefix("refs/")) for ref in sorted(new)}
    now = services.clock()
    async with services.store.transaction() as tx:
        for ref, target in earlier.items() - tags.items():
            await tag_left(tx, repository.id, ref, target, now)
        for ref, commit in commits.items():
            if commit:
                before = earlier.get(ref)
                ref_event = RefEvent(branch=ref, sha=commit.sha, before=before, tag_object=new[ref])
                await tag_pushed(tx, repository.id, ref_event, now)
    return tags


async def _default_pipeline(
    contents: Contents, repository: Repository, tip: str
) -> Pipeline | PipelineError | None:
    """The default branch's file, read only when the branch has moved."""
    known = _defaults.get(repository.clone_url)
    if known is None or known[0] != tip:
        known = _defaults[repository.clone_url] = tip, await pipeline_at(contents, tip)
    return known[1]


async def _start_schedules(
    services: Services, repository: Repository, tip: str, schedules: list[Schedule], since: float
) -> None:
    """A schedule that fell due several times during an outage starts once."""
    now = services.clock()
    async with services.store.transaction() as tx:
        for place, schedule in enumerate(schedules):
            due = next(CronSim(schedule.cron, datetime.fromtimestamp(since, UTC)), None)
            if due and due.timestamp() <= now:
                ref_event = RefEvent(branch=repository.default_branch, sha=tip, schedule=place)
                key = f"{place}@{due.isoformat()}"
                await tx.subjects.start(repository.id, EventKind.SCHEDULE, key, ref_event, now)
        await tx.repositories.mark(repository.id, schedules_until=now)
