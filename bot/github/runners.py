"""Self-hosted runners of a repository or an organisation: registering and removing them."""

from dataclasses import dataclass

from pydantic import AliasPath, BaseModel, ConfigDict, Field

from bot.github import schemas
from bot.github.client import GitHubClient, GitHubError
from bot.model import Repository
from bot.protocol import ActionsRelease, Platform

DEFAULT_GROUP_ID = 1
PERMISSIONS = {"repository": "administration", "organisation": "organization_self_hosted_runners"}
"""What registering a runner takes at each level, as `write`."""


def scope_for(repository: Repository, permissions: dict[str, str], group: str | None) -> str | None:
    """Where the App may register. A repository is better: no other one's job takes its runner."""
    if permissions.get(PERMISSIONS["repository"]) == "write" and not group:
        return f"repos/{repository.full_name}"
    if permissions.get(PERMISSIONS["organisation"]) == "write":
        return f"orgs/{repository.owner}"
    return None


class RunnerJson(schemas.Identified, schemas.Named):
    status: str
    labels: list[schemas.Named]


class GroupJson(schemas.Identified, schemas.Named):
    allows_public_repositories: bool


class RegistrationJson(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    id: schemas.Id = Field(validation_alias=AliasPath("runner", "id"))
    encoded_jit_config: str = Field(repr=False)


class _Download(Platform):
    download_url: str
    sha256_checksum: str | None = None
    temp_download_token: str | None = None


@dataclass(frozen=True)
class SelfHostedRunners:
    client: GitHubClient
    scope: str

    async def register(self, name: str, labels: list[str], group_id: int) -> RegistrationJson:
        body = {"name": name, "labels": labels, "runner_group_id": group_id}
        return await self.client.write(
            RegistrationJson, "POST", self._url("generate-jitconfig"), body
        )

    async def all(self, **filters: str) -> list[RunnerJson]:
        url = f"{self.scope}/actions/runners"
        return await self.client.items(RunnerJson, url, "runners", **filters)

    async def remove(self, name: str, runner_id: int | None) -> bool:
        """False while it has a job. Without an id, the answer to its registration was lost."""
        for each in [runner_id] if runner_id else [each.id for each in await self.all(name=name)]:
            try:
                await self.client.send("DELETE", self._url(each))
            except GitHubError as error:
                if error.status == 422:
                    return False
                if error.status != 404:
                    raise
        return True

    async def groups(self) -> list[GroupJson]:
        url = f"{self.scope}/actions/runner-groups"
        return await self.client.items(GroupJson, url, "runner_groups")

    async def release(self, platform: Platform) -> ActionsRelease | None:
        """None if GitHub names none, or none with a checksum."""
        for each in await self.client.get(list[_Download], self._url("downloads")):
            is_meant = (each.os, each.architecture) == (platform.os, platform.architecture)
            if is_meant and each.sha256_checksum:
                sha256, token = each.sha256_checksum.lower(), each.temp_download_token
                return ActionsRelease(url=each.download_url, sha256=sha256, token=token)
        return None

    def _url(self, tail: object) -> str:
        return f"{self.scope}/actions/runners/{tail}"
