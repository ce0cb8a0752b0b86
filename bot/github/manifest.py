"""The App's manifest, and registering it. app.yml here is a link to the top-level one."""

import time
from functools import cache
from importlib.resources import files
from typing import Any, Self
from urllib.parse import quote, urlsplit

from githubkit import GitHub
from pydantic import AliasPath, BaseModel, ConfigDict, Field
from ruamel.yaml import YAML

from bot.github.app import TIMEOUT_SECONDS
from bot.github.client import GitHubClient, GitHubError
from bot.github.runners import PERMISSIONS
from bot.github.users import CALLBACK_PATH

LONGEST_NAME = 34


class Manifest(BaseModel):
    name: str
    description: str
    public: bool
    default_events: list[str]
    default_permissions: dict[str, str]

    def with_runners(self, level: str) -> Self:
        """With the permission to register runners, which only `actions-runners` needs."""
        permissions = self.default_permissions | {PERMISSIONS[level]: "write"}
        return self.model_copy(update={"default_permissions": permissions})

    def for_server(self, public_url: str) -> dict[str, Any]:
        return self.model_dump() | {
            "url": public_url,
            "hook_attributes": {"url": f"{public_url}/webhook", "active": True},
            "callback_urls": [public_url + CALLBACK_PATH],
        }


class AppCredentials(BaseModel):
    """A new App's keys and secrets, which GitHub hands over only once."""

    model_config = ConfigDict(hide_input_in_errors=True)

    id: int
    html_url: str
    owner: str = Field(validation_alias=AliasPath("owner", "login"))
    pem: str
    webhook_secret: str | None
    client_id: str
    client_secret: str


@cache
def manifest() -> Manifest:
    text = files("bot.github").joinpath("app.yml").read_text()
    return Manifest.model_validate(YAML(typ="safe").load(text))


def api_url_of(web_url: str) -> str:
    """github.com and the sites under ghe.com have a host for the API; Enterprise Server a path."""
    host = urlsplit(web_url).netloc.removeprefix("www.")
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return f"{web_url}/api/v3"


def form_url(web_url: str, organisation: str | None) -> str:
    owner = f"/organizations/{organisation}" if organisation else ""
    return f"{web_url}{owner}/settings/apps/new"


async def redeem(api_url: str, code: str) -> AppCredentials:
    kit = GitHub(base_url=api_url, user_agent="flopgate", timeout=TIMEOUT_SECONDS, auto_retry=False)
    client, segment = GitHubClient(kit, time.time), f"/{quote(code, safe='')}/"
    try:
        response = await client.send("POST", f"app-manifests{segment}conversions")
    except GitHubError as error:  # For an hour, the code is worth as much as the App's key.
        raise GitHubError(str(error).replace(segment, "/CODE/"), error.status) from None
    return AppCredentials.model_validate_json(response.content)
