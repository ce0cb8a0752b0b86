"""Finds an earlier result that can be reused in place of running a job. In doubt there is none."""

import json
import re
from hashlib import sha256

from pydantic import JsonValue

from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.github.contents import Contents
from bot.model import PlannedJob
from bot.pipeline.expressions import ExpressionError, Scope, references, render
from bot.pipeline.globs import admits
from bot.pipeline.job import Job
from bot.policy.run_state import RunState
from bot.protocol import Purpose, Task
from bot.store.queries.attempts import EarlierAttempt
from bot.store.queries.secrets import EncryptedSecret

# What is reused must outlast the wait, in the queue, of the jobs that need its artifacts.
ARTIFACT_MARGIN_SECONDS = 6 * 3600

_BY_DIGEST = re.compile(r".+@sha256:[0-9a-f]{64}")


async def fingerprint_of(
    job: Job, task: Task, context: ReconcileContext, state: RunState
) -> str | None:
    """The same for two attempts that rest on the same things, their files apart."""
    if task.purpose is Purpose.BASELINE_BUILD:
        return _hashed(_baseline_inputs(job, task))
    if state.snapshot.pull is None or not may_be_reused(job, task):
        return None
    async with context.store.transaction() as tx:
        secrets = await tx.secrets.all(task.repository_id)
    return _hashed(_head_inputs(job, task, state, secrets))


async def earlier_pass(
    job: PlannedJob, task: Task, fingerprint: str, context: ReconcileContext, state: RunState
) -> EarlierAttempt | None:
    """The attempt that really ran, on an earlier commit of this pull request."""
    if job.history:
        return None  # This is a rerun, and whoever asks for one wants it run.
    async with context.store.transaction() as tx:
        earlier = await tx.attempts.on_subject(context.subject.id, job.ref)
    if any(each.sha == task.side.sha for each in earlier):
        return None  # So is a new run of the same commit.
    source = _latest_clean_pass(earlier)
    if source is None or source.fingerprint != fingerprint:
        return None
    usable_until = context.clock() + ARTIFACT_MARGIN_SECONDS
    if source.artifact and (source.artifact_expires_at or 0) <= usable_until:
        return None
    try:
        definition = state.pipeline.jobs[job.job_id]
        return source if await _files_are_the_same(definition, source.sha, context, state) else None
    except GitHubError:
        return None


def may_be_reused(job: Job, task: Task) -> bool:
    is_plain = job.benchmark is None and task.purpose is Purpose.VERDICT
    return job.reuse and is_plain and _image_cannot_move(task)


def _image_cannot_move(task: Task) -> bool:
    """Only a runner can ask a registry what a tag means today, and by then the job is running."""
    container = task.job.container
    if container is None:
        return True
    try:
        image = render(container.image, Scope(task.contexts))
    except ExpressionError:
        return False
    return container.dockerfile is None and _BY_DIGEST.fullmatch(image) is not None


def _latest_clean_pass(newest_first: list[EarlierAttempt]) -> EarlierAttempt | None:
    """The job's last result must be a pass that was neither flaky nor reset."""
    judged = [each for each in newest_first if each.conclusive]
    if not judged or judged[0].failed or judged[0].is_reset:
        return None
    source_id = judged[0].reused_from or judged[0].id
    source = next((each for each in judged if each.id == source_id), None)
    if source is None or any(each.failed and each.run_id >= source.run_id for each in judged):
        return None
    return source


async def _files_are_the_same(
    job: Job, earlier_sha: str, context: ReconcileContext, state: RunState
) -> bool:
    spec, contents = state.run.spec, context.api.contents
    changed = await _differences(contents, earlier_sha, spec.head_sha)
    filtered = [need for need in _needs_of(job, state).values() if need.paths or need.paths_ignore]
    if changed is None or any(
        admits(each.paths, each.paths_ignore, path) for each in [job, *filtered] for path in changed
    ):
        return False
    if not (job.checkout.merge and changed and spec.base_tip != spec.merge_base):
        return True
    # A file that the job ignores can still make its merge conflict.
    on_base = await contents.diff(spec.merge_base, spec.base_tip)
    return on_base is not None and on_base.paths is not None and changed.isdisjoint(on_base.paths)


async def _differences(contents: Contents, old: str, new: str) -> set[str] | None:
    """At least every path in which two commits differ; None if that is unknown."""
    forward = await contents.diff(old, new)
    if forward and forward.paths is not None and forward.merge_base == old:
        return set(forward.paths)
    one, other = await contents.commit(old), await contents.commit(new)
    if one and other and one.tree == other.tree:
        return set()
    # GitHub compares from the merge base, so after a forced push it tells only half.
    back = await contents.diff(new, old)
    if forward is None or back is None or forward.merge_base != back.merge_base:
        return None
    return None if forward.paths is None or back.paths is None else {*forward.paths, *back.paths}


def _baseline_inputs(job: Job, task: Task) -> JsonValue:
    """The same for two builds of one baseline commit, by one definition, under one trust."""
    return _definition(job, task) | task.model_dump(
        mode="json",
        include={
            **dict.fromkeys(("repository_id", "fork", "env", "defaults", "runs_on"), True),
            "contexts": {"matrix", "inputs", "needs"},
            "side": {"sha", "artifacts"},
            "shard": True,
        },
    )


def _head_inputs(
    job: Job, task: Task, state: RunState, secrets: list[EncryptedSecret]
) -> JsonValue:
    spec, named, needs = state.run.spec, task.secret_names, _needs_of(job, state)
    return _definition(job, task) | {
        "task": task.model_dump(
            mode="json", exclude={"contexts": {"github"}, "side": True, "base_sha": True}
        ),
        "base": spec.base_branch,
        "merged": [spec.merge_base, spec.base_tip] if job.checkout.merge else None,
        "needs": {job_id: need.model_dump(mode="json") for job_id, need in needs.items()},
        "artifacts": {artifact.job: artifact.sha256 for artifact in task.side.artifacts},
        "secrets": {secret.name: secret.sealed.hex() for secret in secrets if secret.name in named},
    }


def _needs_of(job: Job, state: RunState) -> dict[str, Job]:
    """With their own needs, and so on."""
    found: dict[str, Job] = {}
    pending = list(job.needs)
    while pending:
        if (job_id := pending.pop()) not in found:
            found[job_id] = state.pipeline.jobs[job_id]
            pending += found[job_id].needs
    return found


def _definition(job: Job, task: Task) -> dict[str, JsonValue]:
    """The job as the file has it, and the values of `github` that it reads."""
    paths = [path for path in references(job) | task.references if path[0] == "github"]
    return {
        "job": job.model_dump(mode="json", exclude_defaults=True, exclude={"strategy"}),
        "github": {".".join(path): _looked_up(task.contexts, path) for path in paths},
    }


def _looked_up(value: JsonValue, path: tuple[str, ...]) -> JsonValue:
    return _looked_up(value.get(path[0]), path[1:]) if path and isinstance(value, dict) else value


def _hashed(inputs: JsonValue) -> str:
    return sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
