"""What a pull request's reconcile does for its bisections: it plans them, and stops them."""

from dataclasses import replace

from bot.engine.bisection.starting import fetch_range
from bot.engine.diffs import DIFF_TRIES
from bot.engine.live_state import LiveState
from bot.engine.pipeline_files import parse_in_thread
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import PullRequest, RunSpec
from bot.model.bisections import CommitRange, ref_of_pull
from bot.policy.bisection.targets import CannotBisectError, closed_gate, require_room
from bot.policy.bisection.trials import pipeline_for
from bot.policy.commands.bisect_commands import plan_of
from bot.policy.commands.effects import CommandEffect, CommandRequest, RefusalError
from bot.store.database import Transaction


async def with_plan(
    effect: CommandEffect, context: ReconcileContext, request: CommandRequest
) -> CommandEffect:
    """The effect of `/bisect` with its commits, or its refusal. Any other stays as it is."""
    target, pull = effect.bisect, request.state.snapshot.pull
    if not (target and pull):
        return effect
    async with context.store.transaction() as tx:
        approvals = await tx.command_events.approvals(context.subject.id)
        going = await tx.bisections.going_on(
            context.subject.repository.id, ref_of_pull(pull.number)
        )
    try:
        require_room(target, going)
        commits = await _own_commits(context, request.state.run.spec)
        return replace(effect, bisection=plan_of(request, target, commits, approvals))
    except CannotBisectError as error:
        return RefusalError("cannot_bisect", problem=error).effect
    except RefusalError as refusal:
        return refusal.effect


async def stop_bisections(
    tx: Transaction, context: ReconcileContext, pull: PullRequest, reason: str
) -> None:
    ref = ref_of_pull(pull.number)
    for each in await tx.bisections.going_on(context.subject.repository.id, ref):
        await tx.bisections.stop(each.subject_id, reason, context.clock())


async def stop_unwanted_bisections(context: ReconcileContext, live: LiveState) -> None:
    """A push stops none, but closing the pull request or one of the job's gates does."""
    if live.pull is None:
        return
    ref = ref_of_pull(live.pull.number)
    async with context.store.transaction() as tx:
        going = await tx.bisections.going_on(context.subject.repository.id, ref)
    for each in going:
        await parse_in_thread(each.plan.spec.base_file, each.plan.spec.head_file)
        closed = closed_gate(each.plan.target, pipeline_for(each.plan), live.pull)
        if reason := live.ended or (closed and closed.reason):
            async with context.store.transaction() as tx:
                await tx.bisections.stop(each.subject_id, reason, context.clock())


async def _own_commits(context: ReconcileContext, spec: RunSpec) -> CommitRange:
    """The check waits for its commands, so a list that GitHub keeps failing to give is refused."""
    try:
        return await fetch_range(context.api.contents, spec.base_tip, spec.head_sha)
    except GitHubError as error:
        if error.retry_after or not (error.is_final or context.subject.failures + 1 >= DIFF_TRIES):
            raise
        raise CannotBisectError("commits_unlisted") from error
