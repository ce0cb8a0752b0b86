"""Finds the current run of a subject's head, or creates a new one."""

from bot.engine.diffs import since_merge_base, since_previous
from bot.engine.live_state import LiveState
from bot.engine.pipeline_files import parse_in_thread
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import Commit, RefSubject, Run, RunSpec
from bot.pipeline.job import Baseline
from bot.pipeline.schema import PIPELINE_PATH, Pipeline
from bot.policy.jobs.baselines import latest_tag, named_baselines
from bot.policy.pipeline_source import pipeline_of
from bot.policy.triggers import is_covered
from bot.render import wording
from bot.store.database import Transaction


async def current_run(context: ReconcileContext, live: LiveState) -> Run | None:
    async with context.store.transaction() as tx:
        run = await tx.runs.latest(context.subject.id)
        same_head = run is not None and run.spec.head_sha == live.head_sha
        if run and same_head and run.spec.base_branch == live.base_branch and not live.ended:
            return run
        change = wording("new_base" if same_head else "new_commit")
        await supersede_runs(tx, context, live.ended or change)
    context.fleet.changed.notify()
    spec = None if live.ended else await fetch_run_spec(context, live)
    if spec is None:
        return None
    async with context.store.transaction() as tx:
        return await create_run(tx, context, live, spec)


async def supersede_runs(tx: Transaction, context: ReconcileContext, reason: str) -> None:
    superseded = await tx.runs.supersede(context.subject.id, reason)
    await tx.attempts.withdraw_all(superseded, reason, context.clock())


async def create_run(
    tx: Transaction, context: ReconcileContext, live: LiveState, spec: RunSpec
) -> Run:
    subject = context.subject
    author = subject.ref_event.actor if isinstance(subject, RefSubject) else live.author
    run = await tx.runs.create(subject.id, spec, author, context.clock())
    await pin_test_times(tx, subject.repository.id, run)
    return run


async def pin_test_times(tx: Transaction, repository_id: int, run: Run) -> None:
    """Fixes which tests each shard of a new run gets.

    Failures and overrides belong to the commit, so a new run of it keeps the split. A job with
    `reuse` keeps it across commits too, or no shard would ever be the same again.
    """
    pipeline = pipeline_of(run.spec)
    jobs = pipeline.jobs if isinstance(pipeline, Pipeline) else {}
    if not any(job.shards for job in jobs.values()):
        return
    *earlier, _ = await tx.runs.with_jobs_of(run.subject_id, run.spec)
    for job_id in (job_id for job_id, job in jobs.items() if job.shards):
        if earlier:
            await tx.shards.pin_again(run.id, job_id, earlier[-1].id)
        elif not (jobs[job_id].reuse and await tx.shards.pin_as_before(run, job_id)):
            await tx.shards.pin_newest(run.id, job_id, repository_id)


async def fetch_run_spec(context: ReconcileContext, live: LiveState) -> RunSpec | None:
    """None if there is no pipeline file, or it does not cover this subject."""
    contents, event, head = context.api.contents, context.subject.event, live.head_sha
    fork = live.pull is not None and live.pull.fork
    base_tip = await contents.tip(live.base_branch) if event.guards_merging else head
    if base_tip is None:
        raise GitHubError(f"the base branch {live.base_branch} cannot be read")
    base_file = await contents.file(base_tip, PIPELINE_PATH)
    head_file = None if fork else await contents.file(head, PIPELINE_PATH)
    await parse_in_thread(base_file, head_file)
    if not is_covered(base_file, head_file, event, live.base_branch):
        return None

    if isinstance(context.subject, RefSubject) and not event.guards_merging:
        merge_base, changed = await since_previous(context, context.subject.ref_event)
    else:
        merge_base, changed = await since_merge_base(context, live, base_tip)
    spec = RunSpec(
        head_sha=head,
        base_branch=live.base_branch,
        base_tip=base_tip,
        merge_base=merge_base,
        changed=changed,
        fork=fork,
        base_file=base_file,
        head_file=head_file,
    )
    return spec.model_copy(update={"baselines": await _named_baselines(context, spec)})


async def _named_baselines(context: ReconcileContext, spec: RunSpec) -> dict[str, Commit | None]:
    pipeline = pipeline_of(spec)
    named = named_baselines(pipeline) if isinstance(pipeline, Pipeline) else {}
    return {key: await _resolve(context, baseline) for key, baseline in named.items()}


async def _resolve(context: ReconcileContext, baseline: Baseline) -> Commit | None:
    name = ref = baseline.value
    own_tag = context.subject.ref_event.tag if isinstance(context.subject, RefSubject) else None
    if baseline.kind == "latest-tag":
        # A tag's own run would be compared with itself.
        others = [tag for tag in await context.api.contents.tags() if tag != own_tag]
        tag = latest_tag(others, baseline.value)
        if tag is None:
            return None
        name, ref = tag, f"tags/{tag}"
    commit = await context.api.contents.commit(ref)
    return Commit(sha=commit.sha, label=name) if commit else None
