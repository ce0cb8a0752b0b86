"""The few fields of GitHub's JSON that Flopgate reads, in answers and in webhooks alike."""

from typing import Annotated, Literal

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from bot import model

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
Id = Annotated[int, Field(ge=0, lt=2**63)]


class Identified(BaseModel):
    id: Id


class Named(BaseModel):
    name: str


class ErrorJson(BaseModel):
    message: str


class Hashed(BaseModel):
    sha: Sha


class UserJson(BaseModel):
    login: str
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot"


GHOST = UserJson(login="ghost")


class RepositoryNameJson(Identified):
    full_name: str
    fork: bool = False


class RepositoryJson(RepositoryNameJson):
    default_branch: str
    clone_url: str
    private: bool = True

    def installed_as(self, installation_id: int) -> model.Repository:
        return model.Repository(**dict(self), installation_id=installation_id)


class AppJson(BaseModel):
    slug: str


class InstallationJson(Identified):
    account: str = Field("", validation_alias=AliasPath("account", "login"))
    """Empty for an enterprise."""
    suspended_at: str | None = None


class TokenJson(BaseModel):
    token: str
    expires_at: AwareDatetime
    permissions: dict[str, str] = Field(default_factory=dict)


class BranchJson(Hashed):
    ref: str
    repo: RepositoryNameJson | None


class PullJson(BaseModel):
    number: Id
    state: str
    draft: bool = False
    title: str
    body: str | None
    user: UserJson | None
    labels: list[Named]
    head: BranchJson
    base: BranchJson
    updated_at: AwareDatetime
    changed_files: int | None = None
    stack_base: str | None = Field(None, validation_alias=AliasPath("stack", "base", "ref"))

    @property
    def target(self) -> str:
        """GitHub holds every pull request of a stack to the rules of the stack's base."""
        return self.stack_base or self.base.ref

    def as_model(self) -> model.PullRequest:
        head, base = self.head.repo, self.base.repo
        return model.PullRequest(
            number=self.number,
            state=model.PullState(
                head_sha=self.head.sha,
                base_branch=self.target,
                open=self.state == "open",
                draft=self.draft,
                labels=frozenset(label.name.casefold() for label in self.labels),
            ),
            title=self.title,
            body=self.body or "",
            author=(self.user or GHOST).login,
            label_names=[label.name for label in self.labels],
            head_branch=self.head.ref,
            head_repository=head.full_name if head else None,
            fork=not (head and base and head.id == base.id),
            head_repository_is_fork=head is None or head.fork,
            updated_at=self.updated_at.timestamp(),
        )


class CommentJson(Identified):
    issue_url: Annotated[str, Field(pattern=r"/\d{1,18}$")]
    html_url: str
    user: UserJson | None
    body: str | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime

    @property
    def is_on_pull_request(self) -> bool:
        return self.html_url.rsplit("/", 2)[-2:-1] == ["pull"]

    def as_model(self) -> model.Comment:
        return model.Comment(
            id=self.id,
            issue=int(self.issue_url.rpartition("/")[2]),
            author=(self.user or GHOST).login,
            by_bot=self.user is None or self.user.is_bot,
            body=self.body or "",
            created_at=self.created_at.timestamp(),
            updated_at=self.updated_at.timestamp(),
        )


class ReviewJson(Identified):
    user: UserJson | None
    body: str | None
    commit_id: Sha
    submitted_at: AwareDatetime | None = None

    def as_comment(self, number: int) -> model.Comment:
        submitted_at = self.submitted_at.timestamp() if self.submitted_at else 0
        return model.Comment(
            id=self.id,
            issue=number,
            author=(self.user or GHOST).login,
            by_bot=self.user is None or self.user.is_bot,
            body=self.body or "",
            created_at=submitted_at,
            updated_at=submitted_at,
            reviewed_sha=self.commit_id,
        )


class ChangedFileJson(BaseModel):
    filename: str
    previous_filename: str | None = None


class ComparisonJson(BaseModel):
    status: Literal["ahead", "behind", "diverged", "identical"]
    merge_base_commit: Hashed
    files: list[ChangedFileJson] | None = None


class RefJson(BaseModel):
    ref: str
    object: Hashed


class GitCommitJson(Hashed):
    parents: list[Hashed]


class ComparedCommitsJson(BaseModel):
    total_commits: int
    commits: list[GitCommitJson]


class CommitJson(GitCommitJson):
    message: str = Field(validation_alias=AliasPath("commit", "message"))
    tree: Sha = Field(validation_alias=AliasPath("commit", "tree", "sha"))


class PermissionJson(BaseModel):
    permission: str
    role_name: str


class MembershipJson(BaseModel):
    state: str


class CheckRunJson(Identified):
    name: str
    head_sha: Sha
    status: str
    conclusion: str | None = None
    external_id: str | None = None
    app: Identified | None = None
    check_suite: Identified | None = None
    completed_at: AwareDatetime | None = None


class StatusJson(BaseModel):
    context: str
    state: str
    updated_at: AwareDatetime
