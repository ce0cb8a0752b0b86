"""Looks up, live, what a person may do in a repository."""

from dataclasses import dataclass, field
from typing import Self

from bot.engine.parts import Work
from bot.engine.pipelines import pipeline_at
from bot.github.wire import GitHubError
from bot.model import Memory, Role
from bot.pipeline.load import PipelineError
from bot.pipeline.schema import Permissions, Pipeline
from bot.policy.rights import Grant, GrantsError, Person, read_grants


@dataclass
class People:
    work: Work
    author: str
    default_tip: str | None
    permissions: Permissions = field(default_factory=Permissions)
    grants: dict[str, Grant] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    roles: dict[str, Role] = field(default_factory=dict)

    @classmethod
    async def of(cls, work: Work, author: str, memory: Memory | None) -> Self:
        """Rights come from the default branch, which no pull request can change."""
        code, branch = work.api.code, work.subject.repository.default_branch
        tip = memory.default_tip if memory else await code.tip(branch)
        people = cls(work, author, tip, roles=dict(memory.roles) if memory else {})
        pipeline = tip and await pipeline_at(code, tip)
        if tip and isinstance(pipeline, Pipeline):
            people.permissions = pipeline.permissions
            if name := pipeline.permissions.file:
                people._read_grants(name, await code.file(tip, name))
        elif isinstance(pipeline, PipelineError):
            people.permissions = Permissions(forks="never")
            people.problems.append(f"No fork runs while the pipeline file on {branch} is invalid.")
        return people

    async def person(self, login: str) -> Person:
        if login not in self.roles:
            role = await self.work.api.pulls.role(login)
            self.roles[login] = Role(
                writes=role.permission in ("write", "admin") or await self._in_a_team(login),
                maintains=role.permission == "admin" or role.role_name == "maintain",
            )
        return Person(
            login,
            **dict(self.roles[login]),
            is_author=login.casefold() == self.author.casefold(),
            grant=self.grants.get(login.casefold()),
        )

    def _read_grants(self, name: str, file: bytes | None) -> None:
        try:
            if file is None:
                raise GrantsError("it is not on the default branch")
            self.grants = read_grants(file)
        except GrantsError as error:
            self.problems.append(f"The permissions file {name} grants nothing: {error}.")

    async def _in_a_team(self, login: str) -> bool:
        owner = self.work.subject.repository.owner
        try:
            for team in self.permissions.teams:
                if await self.work.api.pulls.is_in_team(owner, team, login):
                    return True
        except GitHubError as error:
            if not error.is_final:
                raise
            self.problems.append("Teams grant nothing: the App may not read their members.")
        return False
