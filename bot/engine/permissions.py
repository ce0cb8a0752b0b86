"""Looks up, live, what a person may do in a repository."""

from dataclasses import dataclass, field
from typing import Self

from bot.engine.pipeline_files import pipeline_at
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import CachedRead, PullRequest, Role
from bot.pipeline.load import PipelineError
from bot.pipeline.schema import Permissions, Pipeline
from bot.policy.commands.permissions import (
    Actor,
    GrantsError,
    PermissionGrant,
    approver,
    is_authors_own,
    read_grants,
)
from bot.render import wording


@dataclass
class PermissionResolver:
    """Looks up actors' rights, for one reconcile."""

    context: ReconcileContext
    author: str
    default_tip: str | None
    permissions: Permissions = field(default_factory=Permissions)
    grants: dict[str, PermissionGrant] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    roles: dict[str, Role] = field(default_factory=dict)

    @classmethod
    async def of(
        cls, context: ReconcileContext, author: str, cached_read: CachedRead | None
    ) -> Self:
        """Rights come from the default branch, which no pull request can change."""
        contents, branch = context.api.contents, context.subject.repository.default_branch
        tip = cached_read.default_tip if cached_read else await contents.tip(branch)
        resolver = cls(context, author, tip, roles=dict(cached_read.roles) if cached_read else {})
        pipeline = tip and await pipeline_at(contents, tip)
        if tip and isinstance(pipeline, Pipeline):
            resolver.permissions = pipeline.permissions
            if name := pipeline.permissions.file:
                resolver._read_grants(name, await contents.file(tip, name))
        elif isinstance(pipeline, PipelineError):
            resolver.permissions = Permissions(forks="never")
            resolver.problems.append(wording("default_pipeline_invalid", branch=branch))
        return resolver

    async def actor(self, login: str) -> Actor:
        if login not in self.roles:
            role = await self.context.api.pulls.role(login)
            self.roles[login] = Role(
                writes=role.permission in ("write", "admin") or await self._in_a_team(login),
                maintains=role.permission == "admin" or role.role_name == "maintain",
            )
        return Actor(
            login,
            **dict(self.roles[login]),
            is_author=login.casefold() == self.author.casefold(),
            grant=self.grants.get(login.casefold()),
        )

    async def trust_in(self, pull: PullRequest, subject_id: int) -> tuple[bool, str | None]:
        """Whether the head of a fork's pull request may run, and on whose approval."""
        if is_authors_own(pull, await self.actor(pull.author)):
            return True, None
        async with self.context.store.transaction() as tx:
            approvals = await tx.command_events.approvals(subject_id)
        approved_by = approver(pull.state.head_sha, approvals, self.permissions)
        return approved_by is not None, approved_by

    def _read_grants(self, name: str, file: bytes | None) -> None:
        try:
            if file is None:
                raise GrantsError("it is not on the default branch")
            self.grants = read_grants(file)
        except GrantsError as error:
            self.problems.append(wording("grants_unusable", path=name, error=error))

    async def _in_a_team(self, login: str) -> bool:
        owner = self.context.subject.repository.owner
        try:
            for team in self.permissions.teams:
                if await self.context.api.pulls.is_in_team(owner, team, login):
                    return True
        except GitHubError as error:
            if not error.is_final:
                raise
            self.problems.append(wording("teams_forbidden"))
        return False
