"""The one path from any event to its consequences. It may run any number of times."""

from bot.engine import reports
from bot.engine.acts import apply_act, ignore_acts
from bot.engine.autofix import autofix
from bot.engine.facts import gather
from bot.engine.orders import settle
from bot.engine.parts import Parts, Work
from bot.engine.people import People
from bot.engine.publish import publish
from bot.engine.runs import current_run
from bot.engine.sighting import LookAgainError, Sighting, sight
from bot.github.wire import GitHubError
from bot.model import Act


async def reconcile(subject_id: int, parts: Parts) -> float | None:
    """Returns when to reconcile again, if only time has to pass."""
    async with parts.store.transaction() as tx:
        work = Work(**vars(parts), subject=await tx.subjects.get(subject_id))
        # Taken before the read, so that no act meets a state older than itself.
        acts = await tx.acts.pending(subject_id)
    try:
        sighting = await sight(work)
    except LookAgainError as doubt:
        return doubt.at

    run = await current_run(work, sighting)
    if run is None:
        await ignore_acts(acts, work, sighting.head_sha)
        return await publish(work, None)
    try:
        account = await _advance(work, sighting, acts)
    except GitHubError:
        raise
    except Exception:
        # Whatever the check said before may no longer be true.
        await publish(work, reports.internal_error(work, run))
        raise
    resend_at = await publish(work, account)
    return min(filter(None, [resend_at, account.changes_at]), default=None)


async def _advance(work: Work, sighting: Sighting, acts: list[Act]) -> reports.Account:
    people = await People.of(work, sighting.pull.author if sighting.pull else "")
    for act in acts:
        sighting = await apply_act(act, work, sighting, people)
    facts, decision = await settle(work, await gather(work, sighting.pull, people))
    facts = await autofix(work, facts, decision)
    return await reports.account_of(work, facts, decision, people.permissions)
