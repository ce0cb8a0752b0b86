"""State changes of a pull request, and the pushes that cause them.

Callers of a coroutine here hold `ref_lock`.
"""

from dataclasses import replace
from itertools import pairwise

from bot.devtools.fake_github import merge_queue, triggers
from bot.devtools.fake_github.errors import invalid
from bot.devtools.fake_github.git import NO_COMMIT
from bot.devtools.fake_github.git_output import GitComparison
from bot.devtools.fake_github.model import (
    Account,
    BranchTip,
    FakePull,
    FakeRepo,
    Json,
    RefUpdate,
    Stack,
    describe_update,
    now,
)
from bot.devtools.fake_github.payloads.commits import push_json
from bot.devtools.fake_github.payloads.pulls import pull_json, stack_json
from bot.devtools.fake_github.state import GitHubState


def emit(state: GitHubState, pull: FakePull, action: str, sender: Account, **more: object) -> Json:
    pull.updated_at = now()
    payload = {"action": action, "number": pull.number, "pull_request": pull_json(pull), **more}
    state.emit("pull_request", pull.repository, sender, payload)
    return payload


def tip_of(repository: FakeRepo, branch: str, field: str) -> BranchTip:
    sha = repository.git.branch(branch)
    if sha is None:
        raise invalid(field, f"There is no branch {branch} in {repository.full_name}")
    return BranchTip(repository, branch, sha)


async def compare(base: BranchTip, head: BranchTip) -> GitComparison | None:
    await base.repository.git.copy_commit(head.repository.git, head.sha)
    return await base.repository.git.compare(base.sha, head.sha)


async def validate_branches(base: BranchTip, head: BranchTip) -> GitComparison:
    """What a pull request between these would hold; refused if GitHub would not open one."""
    for other in base.repository.open_pulls:
        same_head = other.head.follows(head.repository, f"refs/heads/{head.branch}")
        if same_head and other.base.branch == base.branch:
            raise invalid("head", f"A pull request already exists for {head.branch}.")
    comparison = await compare(base, head)
    if comparison is None:
        raise invalid("head", f"{head.branch} has no history in common with {base.branch}")
    if not comparison.commits:
        raise invalid("head", f"No commits between {base.branch} and {head.branch}")
    return comparison


async def publish(state: GitHubState, pull: FakePull) -> None:
    _set_tips(pull, pull.base, pull.head, pull.comparison)
    pull.repository.pulls[pull.number] = pull
    await triggers.on_pull(state, pull, pull.author, emit(state, pull, "opened", pull.author))


async def synchronize(state: GitHubState, pull: FakePull, sha: str, sender: Account) -> None:
    before = pull.head.sha
    base, head = tip_of(pull.repository, pull.base.branch, "base"), replace(pull.head, sha=sha)
    comparison = await compare(base, head)
    if comparison is None:
        await close(state, pull, sender)
        return
    await merge_queue.dequeue(state, pull)
    _set_tips(pull, base, head, comparison)
    payload = emit(state, pull, "synchronize", sender, before=before, after=sha)
    await triggers.on_pull(state, pull, sender, payload)


async def retarget(state: GitHubState, pull: FakePull, branch: str) -> Json:
    """Changes the base branch, and returns the change as an `edited` webhook words it."""
    if pull.state == "closed":
        raise invalid("base", "Cannot change the base branch of a closed pull request.")
    change = {"ref": {"from": pull.base.branch}, "sha": {"from": pull.base.sha}}
    base = tip_of(pull.repository, branch, "base")
    comparison = await validate_branches(base, pull.head)
    await merge_queue.dequeue(state, pull)
    _set_tips(pull, base, pull.head, comparison)
    return change


async def close(state: GitHubState, pull: FakePull, sender: Account) -> None:
    await merge_queue.dequeue(state, pull)
    pull.closed_at = now()
    emit(state, pull, "closed", sender)


async def reopen(state: GitHubState, pull: FakePull, sender: Account) -> None:
    if pull.merged_by:
        raise invalid("state", "A merged pull request cannot be reopened.")
    base = tip_of(pull.repository, pull.base.branch, "state")
    head = tip_of(pull.head.repository, pull.head.branch, "state")
    _set_tips(pull, base, head, await validate_branches(base, head))
    pull.closed_at = None
    await triggers.on_pull(state, pull, sender, emit(state, pull, "reopened", sender))


def set_draft(state: GitHubState, pull: FakePull, draft: bool, sender: Account) -> None:
    if pull.draft != draft:
        pull.draft = draft
        emit(state, pull, "converted_to_draft" if draft else "ready_for_review", sender)


def stack(state: GitHubState, pulls: list[FakePull], sender: Account) -> None:
    """From the bottom. As on GitHub, they are open before they join a stack."""
    for lower, upper in pairwise(pulls):
        if not upper.base.follows(lower.head.repository, f"refs/heads/{lower.head.branch}"):
            raise invalid("pull_requests", f"#{upper.number} does not target #{lower.number}")
    if any(pull.stack or pull.head.repository is not pull.repository for pull in pulls):
        raise invalid("pull_requests", "One is in a stack already, or comes from a fork")
    others = {pull.stack for pull in pulls[0].repository.pulls.values()} - {None}
    made = Stack(len(others) + 1, pulls)
    for pull in pulls:
        pull.stack = made
        emit(state, pull, "stacked", sender, stack=stack_json(pull))


async def try_merge(pull: FakePull) -> None:
    """Settles `mergeable`. After a conflict, refs/pull/N/merge stays where it was."""
    git, base_sha = pull.repository.git, pull.base.current_sha
    if pull.mergeable is not None or pull.state == "closed" or base_sha is None:
        return
    sha = await git.merge(base_sha, pull.head.sha, f"Merge {pull.head.sha} into {base_sha}")
    if sha:
        git.set_ref(f"refs/pull/{pull.number}/merge", sha)
    pull.mergeable, pull.merge_commit_sha = sha is not None, sha


def _set_tips(pull: FakePull, base: BranchTip, head: BranchTip, comparison: GitComparison) -> None:
    pull.repository.git.set_ref(f"refs/pull/{pull.number}/head", head.sha)
    pull.base, pull.head, pull.comparison, pull.mergeable = base, head, comparison, None


async def detect_pushes(state: GitHubState, repository: FakeRepo, pusher: Account) -> None:
    """Follows up every ref that git has moved since the last look."""
    old = repository.git.refs
    await repository.git.reload_refs()
    new = dict(repository.git.refs)
    for ref in sorted(old.keys() | new.keys()):
        before, after = old.get(ref, NO_COMMIT), new.get(ref, NO_COMMIT)
        if before != after:
            await after_push(state, await describe_update(repository, ref, before, after), pusher)


async def after_push(state: GitHubState, update: RefUpdate, pusher: Account) -> None:
    update.repository.pushed_at = now()
    payload = push_json(update, pusher)
    state.emit("push", update.repository, pusher, payload)
    for pull in [pull for each in state.repositories for pull in each.open_pulls]:
        is_head = pull.head.follows(update.repository, update.ref)
        if not is_head and not pull.base.follows(update.repository, update.ref):
            continue
        if pull.head.current_sha is None or pull.base.current_sha is None:
            await close(state, pull, pusher)
        elif is_head:
            await synchronize(state, pull, update.after, pusher)
        else:
            await _base_moved(state, pull, update, pusher)
    await triggers.on_push(state, update, pusher, payload)


async def _base_moved(
    state: GitHubState, pull: FakePull, update: RefUpdate, pusher: Account
) -> None:
    # No webhook and no new `base.sha`: as on GitHub, that trails until the head moves.
    pull.mergeable = None
    if any(commit.sha == pull.head.sha for commit in update.commits):
        pull.merged_by, pull.merge_commit_sha = pusher, update.after
        await close(state, pull, pusher)
