"""The fake's records: accounts, repositories, pull requests, checks and ref updates."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from bot.devtools.fake_github.errors import ApiError
from bot.devtools.fake_github.git import DEFAULT_BRANCH, NO_COMMIT, BareRepository
from bot.devtools.fake_github.git_output import GitCommit, GitComparison

Json = dict[str, Any]

ROLES = ("read", "triage", "write", "maintain", "admin")  # each includes those before it
LEVELS = ("read", "write", "admin")  # likewise, of an App's permissions

_ids = itertools.count(5_000_000_001)  # GitHub's have outgrown 32 bits too


def new_id() -> int:
    return next(_ids)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def reaches(scale: tuple[str, ...], held: str | None, needed: str) -> bool:
    return held in scale[scale.index(needed) :]


@dataclass(frozen=True)
class SiteUrls:
    web_url: str
    api_url: str


@dataclass
class FakeApp:
    """A GitHub App as its owner registered it."""

    id: int
    slug: str
    public_key: str = ""
    webhook_secret: str = ""
    permissions: dict[str, str] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)
    client_id: str = ""
    client_secret: str = ""
    callback_urls: list[str] = field(default_factory=list)

    @property
    def granted(self) -> dict[str, str]:
        return {"metadata": "read", **self.permissions}


@dataclass(eq=False, kw_only=True)
class Entity:
    """A record with an id and a time of creation."""

    id: int = field(default_factory=new_id)
    created_at: datetime = field(default_factory=now)


@dataclass(eq=False)
class Account(Entity):
    site: SiteUrls
    login: str
    type: Literal["User", "Organization", "Bot"]
    app: FakeApp | None = None  # the App that a bot account acts for
    teams: dict[str, set[str]] = field(default_factory=dict)  # an organisation's members, by slug


@dataclass(eq=False)
class Installation(Entity):
    app: FakeApp
    bot: Account
    account: Account
    repositories: list[FakeRepo]
    accepted: dict[str, str] | None = None  # its permissions, if they are not the App's

    @property
    def granted(self) -> dict[str, str]:
        granted = (
            self.app.granted if self.accepted is None else {"metadata": "read", **self.accepted}
        )
        if self.account.type == "User":  # Only an organisation can grant these.
            theirs = ("members", "organization_")
            return {name: level for name, level in granted.items() if not name.startswith(theirs)}
        return granted


@dataclass(eq=False)
class Label(Entity):
    name: str


@dataclass(eq=False)
class LabelEvent(Entity):
    event: str
    label: Label
    actor: Account


@dataclass(eq=False)
class Reaction(Entity):
    author: Account
    content: str


@dataclass(eq=False)
class IssueComment(Entity):
    pull: FakePull
    author: Account
    body: str
    reactions: list[Reaction] = field(default_factory=list)
    updated_at: datetime = field(default_factory=now)


@dataclass(eq=False)
class Review(Entity):
    pull: FakePull
    author: Account
    body: str
    sha: str
    state: str


@dataclass(frozen=True)
class BranchTip:
    """A branch, and where it stood when a pull request last looked."""

    repository: FakeRepo
    branch: str
    sha: str

    @property
    def current_sha(self) -> str | None:
        return self.repository.git.branch(self.branch)

    def follows(self, repository: FakeRepo, ref: str) -> bool:
        return repository is self.repository and ref == f"refs/heads/{self.branch}"


@dataclass(eq=False)
class Stack(Entity):
    """Pull requests that each target the branch of the one below."""

    number: int
    pulls: list[FakePull]  # from the bottom


@dataclass(eq=False)
class FakePull(Entity):
    number: int
    author: Account
    title: str
    body: str | None
    head: BranchTip
    base: BranchTip
    comparison: GitComparison
    draft: bool
    maintainer_can_modify: bool
    labels: list[Label] = field(default_factory=list)
    label_events: list[LabelEvent] = field(default_factory=list)
    mergeable: bool | None = None  # None until a trial merge of the present head and base
    merge_commit_sha: str | None = None
    merged_by: Account | None = None
    reviews: list[Review] = field(default_factory=list)
    stack: Stack | None = None
    closed_at: datetime | None = None
    updated_at: datetime = field(default_factory=now)

    @property
    def repository(self) -> FakeRepo:
        return self.base.repository

    @property
    def state(self) -> str:
        return "closed" if self.closed_at else "open"

    @property
    def comments(self) -> list[IssueComment]:
        return [comment for comment in self.repository.comments.values() if comment.pull is self]


@dataclass(eq=False)
class CheckSuite(Entity):
    """One App's check runs on one commit."""

    repository: FakeRepo
    bot: Account
    commit: GitCommit

    @property
    def runs(self) -> list[CheckRun]:
        return [run for run in self.repository.check_runs.values() if run.suite is self]

    @property
    def latest_runs(self) -> list[CheckRun]:
        return list({run.name: run for run in self.runs}.values())


@dataclass(eq=False)
class CheckRun(Entity):
    suite: CheckSuite
    name: str
    status: str = "queued"
    conclusion: str | None = None
    external_id: str = ""
    details_url: str | None = None
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations: list[Json] = field(default_factory=list)
    actions: list[Json] = field(default_factory=list)
    started_at: datetime = field(default_factory=now)
    completed_at: datetime | None = None


@dataclass(eq=False)
class Status(Entity):
    sha: str
    creator: Account
    state: str
    context: str
    description: str | None
    target_url: str | None


@dataclass(frozen=True)
class MergeQueueGroup:
    pull: FakePull
    base_sha: str
    commit: GitCommit

    @property
    def ref(self) -> str:
        queue = f"refs/heads/gh-readonly-queue/{self.pull.base.branch}"
        return f"{queue}/pr-{self.pull.number}-{self.base_sha}"


@dataclass(eq=False, repr=False)
class FakeRepo(Entity):
    owner: Account
    name: str
    git: BareRepository
    private: bool
    parent: FakeRepo | None = None
    roles: dict[Account, str] = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)  # by lower-case name
    pulls: dict[int, FakePull] = field(default_factory=dict)  # by number
    comments: dict[int, IssueComment] = field(default_factory=dict)
    check_suites: dict[int, CheckSuite] = field(default_factory=dict)
    check_runs: dict[int, CheckRun] = field(default_factory=dict)
    statuses: list[Status] = field(default_factory=list)
    merge_queue: list[MergeQueueGroup] = field(default_factory=list)
    pushed_at: datetime = field(default_factory=now)

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def url(self) -> str:
        return f"{self.owner.site.api_url}/repos/{self.full_name}"

    @property
    def html_url(self) -> str:
        return f"{self.owner.site.web_url}/{self.full_name}"

    @property
    def open_pulls(self) -> list[FakePull]:
        return [pull for pull in self.pulls.values() if pull.state == "open"]

    async def commit(self, name: str, *, only_sha: bool = False) -> GitCommit:
        """Where GitHub asks for a SHA, neither a branch nor an abbreviation will do."""
        commit = await self.git.resolve(name)
        if commit is None or (only_sha and commit.sha != name):
            raise ApiError(422, f"No commit found for SHA: {name}")
        return commit

    def role_of(self, account: Account | None) -> str | None:
        if account is self.owner:
            return "admin"
        if account is not None and account in self.roles:
            return self.roles[account]
        return None if self.private else "read"


@dataclass(frozen=True)
class RefUpdate:
    """The move of a ref from one commit to another."""

    repository: FakeRepo
    ref: str
    before: str
    after: str
    head: GitCommit | None  # None if the ref was deleted
    commits: list[GitCommit]
    forced: bool


async def describe_update(repository: FakeRepo, ref: str, before: str, after: str) -> RefUpdate:
    git = repository.git
    if after == NO_COMMIT or not ref.startswith("refs/heads/"):
        head = None if after == NO_COMMIT else await git.resolve(after)
        return RefUpdate(repository, ref, before, after, head, [], forced=False)
    created = before == NO_COMMIT
    known = git.refs[f"refs/heads/{DEFAULT_BRANCH}"] if created else before
    commits = await git.commits_between(known, after)
    forced = not created and not any(before in commit.parents for commit in commits)
    return RefUpdate(repository, ref, before, after, await git.commit(after), commits, forced)


async def move_ref(repository: FakeRepo, ref: str, sha: str) -> RefUpdate:
    before = repository.git.refs.get(ref, NO_COMMIT)
    repository.git.set_ref(ref, sha)
    return await describe_update(repository, ref, before, sha)
