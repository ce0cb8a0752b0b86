"""The root of the fake's state, which also emits the webhooks."""

import asyncio
from pathlib import Path
from typing import Literal

from bot.devtools.fake_github.credentials import TokenIssuer
from bot.devtools.fake_github.errors import found, invalid
from bot.devtools.fake_github.git import BareRepository
from bot.devtools.fake_github.model import Account, FakeApp, FakeRepo, Installation, Json, SiteUrls
from bot.devtools.fake_github.payloads import node_id
from bot.devtools.fake_github.payloads.accounts import (
    account_json,
    envelope_json,
    installation_json,
    repository_name_json,
)
from bot.devtools.fake_github.runners import RunnersState
from bot.devtools.fake_github.webhooks import Webhooks
from bot.devtools.fake_github.workflows import ActionsState


class GitHubState:
    def __init__(self, root: Path, site: SiteUrls, app: FakeApp) -> None:
        self.site = site
        self.app = app
        self.credentials = TokenIssuer()
        self.webhooks = Webhooks(app)
        self.actions = ActionsState()
        self.runners = RunnersState()
        self.accounts: dict[str, Account] = {}  # by lower-case login
        self.repositories: list[FakeRepo] = []
        self.installations: list[Installation] = []
        self.bot = self.register(app)
        # Held while refs move, so that a push and all that follows from it are one step.
        self.ref_lock = asyncio.Lock()
        self._root = root

    def account(self, login: str, kind: Literal["User", "Organization", "Bot"] = "User") -> Account:
        """The account of that name, created if there is none."""
        return self.accounts.setdefault(login.lower(), Account(self.site, login, kind))

    def register(self, app: FakeApp) -> Account:
        bot = self.account(f"{app.slug}[bot]", "Bot")
        bot.app = app
        self.credentials.register(app, bot)
        return bot

    def find_repository(self, full_name: str) -> FakeRepo | None:
        wanted = full_name.lower()
        return next((each for each in self.repositories if each.full_name.lower() == wanted), None)

    def repository(self, full_name: str) -> FakeRepo:
        return found(self.find_repository(full_name))

    def installation_on(self, repository: FakeRepo, app: FakeApp) -> Installation | None:
        ours = (each for each in self.installations if each.app is app)
        return next((each for each in ours if repository in each.repositories), None)

    def install(self, repository: FakeRepo) -> None:
        """Installs the App. It has one installation for each owner."""
        owner = repository.owner
        added = [repository_name_json(repository)]
        installation = next((each for each in self.installations if each.account is owner), None)
        payload: Json
        if installation is None:
            installation = Installation(self.app, self.bot, owner, [])
            self.installations.append(installation)
            event, payload = "installation", {"action": "created", "repositories": added}
        else:
            event = "installation_repositories"
            payload = {
                "action": "added",
                "repositories_added": added,
                "repositories_removed": [],
                "repository_selection": "selected",
            }
        installation.repositories.append(repository)
        payload |= {"installation": installation_json(installation), "sender": account_json(owner)}
        self.webhooks.produce(event, {**payload, "requester": None})

    def set_permissions(self, login: str, permissions: dict[str, str]) -> None:
        """Gives that owner's installation these permissions, whatever the App asks for."""
        owner = self.account(login)
        installation = found(next((i for i in self.installations if i.account is owner), None))
        installation.accepted = dict(permissions)
        about = {"installation": installation_json(installation), "sender": account_json(owner)}
        self.webhooks.produce("installation", {"action": "new_permissions_accepted", **about})

    def emit(self, event: str, repository: FakeRepo, sender: Account, payload: Json) -> None:
        """Produces a webhook, if the App is installed where the event happened."""
        if installation := self.installation_on(repository, self.app):
            ours = {"installation": {"id": installation.id, "node_id": node_id(installation)}}
            self.webhooks.produce(event, ours | envelope_json(repository, sender) | payload)

    def new_storage(self, owner: Account, name: str) -> BareRepository:
        if self.find_repository(f"{owner.login}/{name}"):
            raise invalid("name", "name already exists on this account")
        return BareRepository(self._root / owner.login / f"{name}.git")
