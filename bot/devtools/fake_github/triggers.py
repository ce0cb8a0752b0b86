"""Starts the workflows that an event sets off."""

from dataclasses import replace

from bot.devtools.fake_github import workflow_runs
from bot.devtools.fake_github.filters import lets_ref_through, lets_through
from bot.devtools.fake_github.git import DEFAULT_BRANCH
from bot.devtools.fake_github.model import Account, FakePull, FakeRepo, Json, RefUpdate
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.workflows import CommitWorkflows, Trigger, WorkflowFile, workflows_at

DEFAULT_REF = f"refs/heads/{DEFAULT_BRANCH}"


async def default_workflows(state: GitHubState, repository: FakeRepo) -> CommitWorkflows | None:
    """Also keeps them for `workflow_run`, which starts where nothing can wait for git."""
    known, tip = state.actions.default_branches, repository.git.branch(DEFAULT_BRANCH)
    if tip and (repository not in known or known[repository].commit.sha != tip):
        known[repository] = await workflows_at(repository, tip)
    return known.get(repository)


async def on_pull(state: GitHubState, pull: FakePull, sender: Account, payload: Json) -> None:
    """Takes the head's files, where GitHub takes the trial merge's. Callers hold `ref_lock`."""
    repository, head, action = pull.repository, pull.head, payload["action"]
    default = await default_workflows(state, repository)
    own = await workflows_at(repository, head.sha)
    ref = f"refs/pull/{pull.number}/merge"
    trigger = Trigger(
        "pull_request", sender, payload, head.repository, head.branch, own.commit, ref, head.sha
    )
    if started := _for_pull(own, "pull_request", action, pull):
        merged = replace(trigger, sha=await _merge_commit(pull, ref))
        for definition in started:
            workflow_runs.start(state, repository, definition, merged)
    if default:
        # The run is listed under the pull request's head, but its jobs get the default branch.
        target = replace(
            trigger, event="pull_request_target", ref=DEFAULT_REF, sha=default.commit.sha
        )
        for definition in _for_pull(default, target.event, action, pull):
            workflow_runs.start(state, repository, definition, target)


async def on_push(state: GitHubState, update: RefUpdate, pusher: Account, payload: Json) -> None:
    repository, ref = update.repository, update.ref
    is_branch_or_tag = ref.startswith(("refs/heads/", "refs/tags/"))
    if update.head is None or not is_branch_or_tag or repository.parent:  # forks have Actions off
        return
    await default_workflows(state, repository)
    pushed = await workflows_at(repository, update.head.sha)
    trigger = Trigger.at(repository, ref, update.head, "push", pusher, payload)
    for definition, filters in pushed.listening_to("push"):
        if lets_ref_through(filters, ref):
            workflow_runs.start(state, repository, definition, trigger)


async def on_comment(
    state: GitHubState, repository: FakeRepo, sender: Account, payload: Json
) -> None:
    if default := await default_workflows(state, repository):
        event = "issue_comment"
        trigger = Trigger.at(repository, DEFAULT_REF, default.commit, event, sender, payload)
        for definition, _ in default.listening_to(event, payload["action"]):
            workflow_runs.start(state, repository, definition, trigger)


def _for_pull(
    workflows: CommitWorkflows, event: str, action: str, pull: FakePull
) -> list[WorkflowFile]:
    return [
        definition
        for definition, filters in workflows.listening_to(event, action)
        if lets_through(filters, "branches", [pull.base.branch])
        if lets_through(filters, "paths", (change.path for change in pull.comparison.changes))
    ]


async def _merge_commit(pull: FakePull, ref: str) -> str:
    """The head itself after a conflict, where GitHub would start nothing."""
    git, base = pull.repository.git, pull.base.current_sha or pull.base.sha
    sha = await git.merge(base, pull.head.sha, f"Merge {pull.head.sha} into {base}")
    if sha:
        git.set_ref(ref, sha)
    return sha or pull.head.sha
