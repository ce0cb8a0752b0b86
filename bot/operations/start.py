"""Starts a manual run."""

from collections.abc import Sequence
from uuid import uuid4

from pydantic import BaseModel

from bot.engine.live_state import live_state_of
from bot.engine.pipeline_files import pipeline_at
from bot.engine.runs import fetch_run_spec, pin_test_times
from bot.engine.services import ReconcileContext, Services
from bot.github.client import GitHubError
from bot.github.contents import Contents
from bot.model import TAGS, EventKind, RefEvent, RefSubject
from bot.operations.base import (
    ForbiddenError,
    InvalidArgumentError,
    OperationError,
    Operator,
    audit,
    find_repository,
)
from bot.operations.endpoints import operation
from bot.pipeline.inputs import InputError, given_values
from bot.pipeline.schema import PIPELINE_PATH, Pipeline
from bot.policy.triggers import unmatched
from bot.store.queries.api_tokens import Role


class StartedRun(BaseModel):
    id: int
    sha: str
    url: str
    """Its page."""


@operation("POST /runs", Role.OPERATE)
async def start_run(
    services: Services,
    by: Operator,
    repo: str,
    ref: str | None = None,
    jobs: Sequence[str] = (),
    inputs: dict[str, str] | None = None,
) -> StartedRun:
    """Starts a run of a branch or a tag, with every gate open. `jobs` are globs of job ids.

    An admin may also name a commit.
    """
    async with services.store.transaction() as tx:
        found = await find_repository(tx, by, repo)
    contents, key, now = services.github.api(found).contents, uuid4().hex, services.clock()
    try:
        event = await _event(contents, by, ref or found.default_branch, jobs, inputs or {})
        subject = RefSubject(
            id=0, repository=found, key=key, created_at=now, event=EventKind.MANUAL, ref_event=event
        )
        context = ReconcileContext(**vars(services), subject=subject)
        spec = await fetch_run_spec(context, live_state_of(subject, None))
    except GitHubError as error:
        raise OperationError(f"GitHub is not answering: {error}") from error
    assert spec
    async with services.store.transaction() as tx:
        await tx.subjects.start(found.id, EventKind.MANUAL, key, event, now)
        subject_id = await tx.subjects.find(found.id, EventKind.MANUAL, key)
        assert subject_id
        run = await tx.runs.create(subject_id, spec, event.actor, now)
        await pin_test_times(tx, found.id, run)
        what, detail = " ".join(["start-run", *jobs]), f"{event.branch} at {event.sha}"
        await audit(tx, by, what, f"{EventKind.MANUAL} {key}", detail, found.id)
    return StartedRun(id=run.id, sha=event.sha, url=f"{services.settings.public_url}/runs/{run.id}")


async def _event(
    contents: Contents, by: Operator, ref: str, jobs: Sequence[str], inputs: dict[str, str]
) -> RefEvent:
    ref = ref.removeprefix("refs/heads/")
    tip = await contents.tip(ref)
    if not tip and ref in await contents.tags():
        ref = TAGS + ref
    # By its tip, since a branch may have the name of a fork's commit.
    sha, pipeline = await pipeline_of_ref(contents, ref, tip)
    if not (tip or ref.startswith(TAGS) or by.role is Role.ADMIN):
        raise ForbiddenError(
            f"{ref} is no branch or tag. Only an admin may start a commit, which may be a fork's."
        )
    try:
        given = given_values(pipeline.inputs, inputs)
    except InputError as error:
        raise InvalidArgumentError("inputs", str(error)) from error
    if globs := unmatched(list(jobs), pipeline):
        raise InvalidArgumentError("jobs", f"{globs[0]} matches none of {', '.join(pipeline.jobs)}")
    return RefEvent(branch=ref, sha=sha, actor=by.login, inputs=given, jobs=list(jobs) or None)


async def pipeline_of_ref(
    contents: Contents, ref: str, tip: str | None = None
) -> tuple[str, Pipeline]:
    """The commit that the ref names, and its pipeline."""
    name = ref.removeprefix("refs/") if ref.startswith(TAGS) else ref
    commit = await contents.commit(tip or name)
    if commit is None:
        raise InvalidArgumentError("ref", f"there is no branch, tag or commit {ref}")
    pipeline = await pipeline_at(contents, commit.sha)
    if pipeline is None:
        raise OperationError(f"{ref} has no {PIPELINE_PATH}.")
    if not isinstance(pipeline, Pipeline):
        lines = (f"{PIPELINE_PATH}:{each.line}: {each.message}" for each in pipeline.problems)
        raise OperationError("\n".join(lines))
    return commit.sha, pipeline
