"""Authorization: who is calling, and what they may do."""

from dataclasses import dataclass, field
from datetime import datetime

from bot.devtools.fake_github.errors import ApiError
from bot.devtools.fake_github.model import LEVELS, ROLES, Account, FakeRepo, Installation, reaches


@dataclass(frozen=True)
class Requirement:
    """What a route requires: of an App, a permission at a level; of a user, a role."""

    permission: str
    level: str = "read"
    role: str = "read"

    @property
    def is_public(self) -> bool:
        return self.level == self.role == "read"


@dataclass
class TokenScope:
    """The permissions, repositories and lifetime of an installation token."""

    installation: Installation
    permissions: dict[str, str]
    narrowed_to: list[FakeRepo] | None
    expires_at: datetime

    @property
    def repositories(self) -> list[FakeRepo]:
        return self.narrowed_to or self.installation.repositories

    def allows(self, permission: str, level: str) -> bool:
        """A token gains no permission after it is made, but loses one that is taken away."""
        installation = self.installation
        if installation.accepted is not None and not reaches(
            LEVELS, installation.granted.get(permission), level
        ):
            return False
        return reaches(LEVELS, self.permissions.get(permission), level)


@dataclass(frozen=True)
class Caller:
    """A user, an installation (a bot with a grant), an App by JWT (a bot without), or nobody."""

    account: Account | None = None
    grant: TokenScope | None = None
    token: str = field(default="", repr=False)
    rejection: str | None = None  # why the credentials are no good

    @property
    def is_jwt(self) -> bool:
        return self.account is not None and self.account.type == "Bot" and self.grant is None

    def authenticate(self) -> None:
        if self.rejection:
            raise ApiError(401, self.rejection)

    def authorize(self, repository: FakeRepo, required: Requirement) -> None:
        if self.is_jwt:
            raise ApiError(401, "Bad credentials")
        if self.grant:
            _authorize_installation(self.grant, repository, required)
        else:
            _authorize_user(self.account, repository, required)

    def authorize_in_organisation(self, organisation: Account, required: Requirement) -> None:
        """Only an installation can pass: the fake has no owners of organisations."""
        if self.account is None or self.is_jwt:
            raise ApiError(401, "Bad credentials" if self.account else "Requires authentication")
        if self.grant is None:
            raise ApiError(403, "You must be an org admin")
        is_theirs = self.grant.installation.account is organisation
        if not (is_theirs and self.grant.allows(required.permission, required.level)):
            raise _not_accessible(required)


def _authorize_installation(grant: TokenScope, repository: FakeRepo, required: Requirement) -> None:
    if repository in grant.repositories:
        allowed = grant.allows(required.permission, required.level)
    elif repository.private:
        raise ApiError(404, "Not Found")
    else:
        allowed = required.is_public
    if not allowed:
        raise _not_accessible(required)


def _not_accessible(required: Requirement) -> ApiError:
    accepted = {"X-Accepted-GitHub-Permissions": f"{required.permission}={required.level}"}
    return ApiError(403, "Resource not accessible by integration", headers=accepted)


def _authorize_user(user: Account | None, repository: FakeRepo, required: Requirement) -> None:
    role = repository.role_of(user)
    if role is None:
        raise ApiError(404, "Not Found")
    if user is None and not required.is_public:
        raise ApiError(401, "Requires authentication")
    if not reaches(ROLES, role, required.role):
        raise ApiError(403, f"Must have {required.role} access to the repository")
