"""Whether a commit may run, and whether an act speaks of the present head."""

from collections.abc import Mapping

from bot.model import Act, PullRequest, Subject
from bot.pipeline.schema import Permissions
from bot.policy.rights import Person, Right


def is_authors_own(pull: PullRequest, author: Person) -> bool:
    """A fork needs no approval when its owner opened the pull request and may open gates."""
    owner = (pull.head_repository or "").partition("/")[0]
    return owner.casefold() == author.login.casefold() and author.may(Right.OPEN_GATES)


def approver(head_sha: str, approvals: Mapping[str, str], permissions: Permissions) -> str | None:
    """`approvals` maps commits of this pull request to who approved them, oldest first."""
    if permissions.forks == "never":
        return None
    if permissions.forks == "label" and approvals:
        return approvals.get(head_sha) or list(approvals.values())[-1]
    return approvals.get(head_sha)


def head_stood_before(act: Act, subject: Subject, quiet_seconds: float) -> bool:
    """Whether the head was already in view, without a break, that long before the act."""
    if subject.head_since is None:
        return False
    if quiet_seconds:
        return subject.head_since + quiet_seconds <= act.stamped_at
    # GitHub's stamp drops the fraction of a second. The act's arrival narrows it down.
    return subject.head_since <= min(act.received_at, act.stamped_at + 1)
