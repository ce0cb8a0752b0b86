"""Reads the pull request that a run in Actions is about."""

from bot.engine.live_state import StaleReadError
from bot.engine.permissions import PermissionResolver
from bot.engine.services import ReconcileContext
from bot.model import LivePull, PullRequestSubject
from bot.policy.actions.admission import RunCause


async def read_live_pull(context: ReconcileContext, cause: RunCause, known: int | None) -> LivePull:
    """`known` is the number that it was last found under. A read that may lag is not believed."""
    repository_id, now = context.subject.repository.id, context.clock()
    live = LivePull(pull=None, generation=context.subject.generation, read_at=now)
    async with context.store.transaction() as tx:
        # A fork's run names no pull request, so its commit leads to one.
        number = (
            (cause.origin and cause.origin.pull_number)
            or (cause.sha and await tx.subjects.pull_with_head(repository_id, cause.sha))
            or known
            or (cause.sha and await tx.subjects.pull_that_had(repository_id, cause.sha))
        )
    if not number:
        return live
    pull = await context.api.pulls.get(number)
    async with context.store.without_lease.transaction() as tx:
        subject = await tx.subjects.get(await tx.subjects.pull_request(repository_id, number, now))
        assert isinstance(subject, PullRequestSubject)
        # Its own reconcile settles the matter.
        if (may_be_stale := subject.may_be_stale(pull)) and not subject.stale_since:
            await tx.subjects.wake(subject.id, now)
    if may_be_stale:
        context.wakeup.notify()
        raise StaleReadError(context)
    if not pull.fork:
        return live.model_copy(update={"pull": pull, "trusted": True})
    resolver = await PermissionResolver.of(context, pull.author, None)
    trusted, _ = await resolver.trust_in(pull, subject.id)
    takes_forks = resolver.permissions.forks != "never"
    return live.model_copy(update={"pull": pull, "trusted": trusted, "takes_forks": takes_forks})
