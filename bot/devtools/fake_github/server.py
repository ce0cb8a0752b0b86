"""Starts the fake, and sets up its users and repositories."""

import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

from aiohttp import web

from bot.devtools.fake_github.actions_service.broker import Broker
from bot.devtools.fake_github.browser.pages import Pages
from bot.devtools.fake_github.model import ROLES, FakeApp, FakeRepo, SiteUrls
from bot.devtools.fake_github.rest.gateway import Gateway
from bot.devtools.fake_github.smart_http import git_routes
from bot.devtools.fake_github.state import GitHubState

MAX_REQUEST = 512 << 20


class FakeGitHub:
    """A running fake: its addresses and its state."""

    def __init__(self, state: GitHubState, api_prefix: str) -> None:
        self.api_url = state.site.api_url
        self.web_url = state.site.web_url
        self.state = state
        self.gateway = Gateway(state, api_prefix)
        self.broker = Broker(state)
        self.web_routes = [*self.broker.routes(), *Pages(state).routes(), *git_routes(state)]

    @classmethod
    @asynccontextmanager
    async def serve(
        cls, root_dir: Path | str, app: FakeApp, api_prefix: str = ""
    ) -> AsyncIterator[Self]:
        """Serves on a free loopback port, keeping repositories under `root_dir`.

        An `api_prefix` of "/api/v3" acts as Enterprise Server.
        """
        with socket.create_server(("127.0.0.1", 0)) as listener:
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            state = GitHubState(Path(root_dir), SiteUrls(origin, origin + api_prefix), app)
            github = cls(state, api_prefix)
            application = web.Application(client_max_size=MAX_REQUEST)
            application.add_routes(github.web_routes)
            application.router.add_route("*", "/{anything:.*}", github.gateway.handle)
            runner = web.AppRunner(application, access_log=None, shutdown_timeout=5)
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                async with state.webhooks.delivering():
                    yield github
            finally:
                await github.broker.close()
                await runner.cleanup()

    def add_user(self, login: str) -> str:
        """Returns the user's token, the same one each time."""
        return self.state.credentials.user_token(self.state.account(login))

    async def create_repository(
        self,
        full_name: str,
        *,
        roles: Mapping[str, str] | None = None,
        files: Mapping[str, str | bytes] | None = None,
        private: bool = False,
        install: bool = True,
    ) -> None:
        """Creates a repository whose `main` holds the files, by default with the App on it."""
        login, name = full_name.split("/")
        owner = self.state.account(login, "Organization")  # unless `add_user` made it
        repository = FakeRepo(owner, name, self.state.new_storage(owner, name), private)
        await repository.git.create(files or {})
        self.state.repositories.append(repository)
        for user, role in (roles or {}).items():
            self.set_role(full_name, user, role)
        if install:
            self.state.install(repository)

    async def fork(self, full_name: str, login: str) -> str:
        """Returns the full name of the fork, on which the App is not installed."""
        parent, owner = self.state.repository(full_name), self.state.account(login)
        git = self.state.new_storage(owner, parent.name)
        fork = FakeRepo(owner, parent.name, git, parent.private, parent)
        await git.clone(parent.git)
        self.state.repositories.append(fork)
        return fork.full_name

    def git_url(self, full_name: str, login: str) -> str:
        url = self.state.repository(full_name).html_url
        return url.replace("://", f"://{login}:{self.add_user(login)}@", 1) + ".git"

    def set_role(self, full_name: str, login: str, role: str | None) -> None:
        roles, user = self.state.repository(full_name).roles, self.state.account(login)
        if role is None:
            roles.pop(user, None)
        elif role in ROLES:
            roles[user] = role
        else:
            raise ValueError(f"{role!r} is not one of {', '.join(ROLES)}")
