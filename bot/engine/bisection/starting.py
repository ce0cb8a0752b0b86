"""Lists a range's commits, and starts a bisection of them."""

from uuid import uuid4

from bot.engine.runs import pin_test_times
from bot.github.contents import Contents
from bot.model import EventKind, RefEvent
from bot.model.bisections import BisectionPlan, CommitRange, Trial, ref_of_pull
from bot.policy.bisection.targets import MAX_BISECTED_COMMITS, CannotBisectError
from bot.policy.bisection.trials import spec_at
from bot.store.database import Transaction


async def fetch_range(contents: Contents, base: str, head: str) -> CommitRange:
    """From the head down its first parents, to the first commit that the base has too."""
    parents = await contents.parents_between(base, head, MAX_BISECTED_COMMITS)
    if parents is None:
        raise CannotBisectError("too_many_commits", limit=MAX_BISECTED_COMMITS)
    shas = [head]
    while parents.get(shas[-1]):
        shas.append(parents[shas[-1]][0])
    if shas[-1] in parents or len(shas) == 1:
        raise CannotBisectError("no_commits", base=base, head=head)
    return CommitRange(shas=shas[::-1], merges=[sha for sha in shas[:-1] if parents[sha][1:]])


async def start_bisection(tx: Transaction, plan: BisectionPlan, now: float) -> Trial:
    """Returns its first trial, which is of the bad end."""
    repository, key, sha = plan.origin.repository, uuid4().hex, plan.commits.shas[-1]
    ref = ref_of_pull(plan.pull.number) if plan.pull else plan.spec.base_branch
    ref_event = RefEvent(branch=ref, sha=sha, actor=plan.started_by)
    await tx.subjects.start(repository.id, EventKind.BISECT, key, ref_event, now)
    subject_id = await tx.subjects.find(repository.id, EventKind.BISECT, key)
    assert subject_id
    first = await create_trial(tx, subject_id, plan, sha, now)
    if plan.run_id:
        await tx.shards.hand_on_times(plan.run_id, first.run_id)
    else:
        await pin_test_times(tx, repository.id, await tx.runs.get(first.run_id))
    await tx.bisections.add(subject_id, plan, first)
    return first


async def create_trial(
    tx: Transaction, subject_id: int, plan: BisectionPlan, sha: str, now: float
) -> Trial:
    run = await tx.runs.create(subject_id, spec_at(sha, plan), plan.started_by, now)
    return Trial(run_id=run.id, sha=sha)
