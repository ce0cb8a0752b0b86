"""Subjects, which are pull requests and events on refs, and what GitHub says of them."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from bot.model.actions import CommitChecks
from bot.model.base import Inputs, Value

TAGS = "refs/tags/"
"""The prefix of a tag's name in `RefEvent.branch`."""


class Repository(Value):
    id: int
    full_name: str
    installation_id: int
    default_branch: str
    clone_url: str
    private: bool = True

    @property
    def owner(self) -> str:
        return self.full_name.partition("/")[0]


class RateLimit(Value):
    """An installation's hourly allowance of requests, as GitHub last stated it."""

    limit: int
    remaining: int
    resets_at: float

    def share_left(self, now: float) -> float:
        return 1 if now >= self.resets_at else self.remaining / max(1, self.limit)


class EventKind(StrEnum):
    """The kinds of subject, named as `github.event_name` names them."""

    PULL_REQUEST = "pull_request"
    MERGE_GROUP = "merge_group"
    PUSH = "push"
    SCHEDULE = "schedule"
    MANUAL = "workflow_dispatch"
    ACTIONS = "actions"
    """A run in Actions, whose jobs Flopgate's machines serve. It writes no check of its own."""
    BISECT = "bisect"
    """A bisection, whose runs are its trials. It writes no check."""

    @property
    def guards_merging(self) -> bool:
        return self in (EventKind.PULL_REQUEST, EventKind.MERGE_GROUP)


class PullState(Value):
    """The fields of a pull request that decide which jobs run."""

    head_sha: str
    base_branch: str
    """In a stack, the branch that the whole stack lands on."""
    open: bool
    draft: bool
    labels: frozenset[str]
    """Case-folded, as GitHub compares them."""

    def falls_short_of(self, last_seen: "PullState") -> bool:
        """Whether believing this read rather than `last_seen` could cancel or skip work."""
        return (
            (self.head_sha, self.base_branch) != (last_seen.head_sha, last_seen.base_branch)
            or (last_seen.open and not self.open)
            or (self.draft and not last_seen.draft)
            or not self.labels >= last_seen.labels
        )


class PullRequest(Value):
    number: int
    state: PullState
    title: str
    body: str
    author: str
    label_names: list[str]
    head_branch: str
    head_repository: str | None
    """None once a fork is deleted."""
    fork: bool
    """The head is in another repository than the base."""
    head_repository_is_fork: bool = False
    """GitHub's flag, for expressions. It says nothing of trust: the base may be a fork too."""
    updated_at: float


class Comment(Value):
    id: int
    issue: int
    author: str
    by_bot: bool
    body: str
    created_at: float
    updated_at: float
    reviewed_sha: str | None = None
    """Set if it is the text of a review: the commit that the reviewer had before them."""


class RefEvent(Value):
    """The details of a push, a merge group, a schedule or a manual start."""

    branch: str
    """A branch's name, or a tag's whole ref, so that the two never share history or caches."""
    sha: str
    before: str | None = None
    base_branch: str | None = None
    actor: str = ""
    title: str = ""
    """The first line of the commit's message, if a push's event brought it."""
    schedule: int | None = None
    """The place of its entry in `on.schedule`."""
    inputs: Inputs = Field(default_factory=dict)
    jobs: list[str] | None = None
    tag_object: str | None = None
    """What a pushed tag's ref points at: the commit, or for an annotated tag its own object."""

    @property
    def tag(self) -> str | None:
        return self.branch.removeprefix(TAGS) if self.branch.startswith(TAGS) else None


class Role(Value):
    """A person's rights in a repository."""

    writes: bool
    maintains: bool


class CachedRead(Value):
    """A reconcile's reads from GitHub, which later ones reuse while only jobs change."""

    generation: int
    read_at: float
    pull: PullRequest | None
    default_tip: str | None
    roles: dict[str, Role]
    next_decision_at: float = 0
    """Until then, a large run is not decided again."""
    commit_checks: CommitChecks | None = None
    """Reused only while served jobs are going."""


class _BaseSubject(Value):
    id: int
    repository: Repository
    key: str
    """What tells it from the repository's other subjects of the same event."""
    created_at: float
    failures: int = 0
    """How many reconciles in a row have ended in an error."""
    generation: int = 0
    """How often something other than its own jobs has woken it. That outdates `cached_read`."""
    cached_read: CachedRead | None = None


class PullRequestSubject(_BaseSubject):
    """A pull request. Its head moves, so it has a run for each commit."""

    event: Literal[EventKind.PULL_REQUEST] = EventKind.PULL_REQUEST
    last_seen: PullState | None = None
    """Its state in the latest event or read."""
    last_seen_at: float = 0
    """Its `updated_at` there."""
    head_since: float | None = None
    """Since when every event and every read has named that head."""
    stale_since: float | None = None
    stale_reads: int = 0
    """How many reads in a row have looked stale."""

    @property
    def number(self) -> int:
        return int(self.key)

    def may_be_stale(self, pull: PullRequest) -> bool:
        """Whether a read may lag: it is not provably newer than `last_seen`, or could undo work."""
        if self.last_seen is None or pull.state == self.last_seen:
            return False
        return pull.updated_at <= self.last_seen_at or pull.state.falls_short_of(self.last_seen)


class RefSubject(_BaseSubject):
    """A push, a merge group, a schedule, a manual start, a run in Actions or a bisection."""

    event: Literal[
        EventKind.PUSH,
        EventKind.MERGE_GROUP,
        EventKind.SCHEDULE,
        EventKind.MANUAL,
        EventKind.ACTIONS,
        EventKind.BISECT,
    ]
    ref_event: RefEvent

    @property
    def pushed_tag(self) -> str | None:
        return self.ref_event.tag if self.event is EventKind.PUSH else None


Subject = PullRequestSubject | RefSubject
"""What has runs and is reconciled. `event` says which kind it is."""
