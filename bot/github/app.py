"""The App, its installations and its connections to GitHub: the entry to this package."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass

import httpx
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from githubkit import AppAuthStrategy, GitHub
from githubkit.cache import MemCacheStrategy

from bot.github import schemas
from bot.github.actions import Actions
from bot.github.checks import Checks
from bot.github.client import GitHubClient
from bot.github.clone_tokens import CloneTokens
from bot.github.comments import Comments
from bot.github.contents import Contents, FileCache
from bot.github.pauses import THE_APP, PauseStore, RequestPause
from bot.github.pulls import Pulls
from bot.github.registration import RegistrationApi
from bot.github.runners import SelfHostedRunners, scope_for
from bot.github.users import Users
from bot.model import RateLimit, Repository

TIMEOUT_SECONDS = 15


class SharedTransport(httpx.AsyncBaseTransport):
    """A transport that stays open. githubkit closes its own after a call, costing a handshake.

    httpx reads the proxy variables only for a transport of its own, so they are read here.
    """

    def __init__(self) -> None:
        self._proxies = getproxies_environment()
        self._routes: dict[tuple[str, str | None], httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        scheme, proxy = route = request.url.scheme, self._proxy_for(request.url)
        if route not in self._routes:
            # Loading the certificates takes 30 ms, so plain HTTP gets a context that trusts none.
            verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if scheme == "http" else True
            try:
                self._routes[route] = httpx.AsyncHTTPTransport(verify=verify, proxy=proxy)
            except (ImportError, ValueError, httpx.InvalidURL):  # These may quote its password.
                variable = f"{scheme.upper()}_PROXY"
                raise httpx.ProxyError(f"write {variable} as http://HOST:PORT") from None
        return await self._routes[route].handle_async_request(request)

    async def close_for_good(self) -> None:
        for route in self._routes.values():
            await route.aclose()

    def _proxy_for(self, url: httpx.URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or proxy_bypass(url.netloc.decode()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


class RepositoryApi:
    """One repository's resources, reached as its installation."""

    def __init__(self, client: GitHubClient, repository: Repository, app: "GitHubApp") -> None:
        path = f"repos/{repository.full_name}"
        self.actions = Actions(client, path)
        self.checks = Checks(client, path, app.id)
        self.contents = Contents(client, path, app.files)
        self.comments = Comments(client, path, app.login)
        self.pulls = Pulls(client, path)


class GitHubApp:
    """The App: its own requests, a client for each installation, and their shared caches."""

    def __init__(
        self,
        api_url: str,
        app_id: int,
        key: str,
        transport: SharedTransport,
        clock: Callable[[], float],
        pauses: PauseStore | None,
    ) -> None:
        kit = partial(
            GitHub,
            base_url=api_url,
            user_agent="flopgate",
            timeout=TIMEOUT_SECONDS,
            async_transport=transport,
            cache_strategy=MemCacheStrategy(),
            auto_retry=False,  # It would repeat writes, and sleep through rate limits.
            http_cache=False,
        )
        self.id = app_id
        self._clock, self._pause_of = clock, partial(RequestPause, clock, pauses)
        as_app = kit(AppAuthStrategy(app_id, _parsed_key(key)))
        self._own = GitHubClient(as_app, clock, pause=self._pause_of(THE_APP))
        self.registration = RegistrationApi(self._own)
        self._anonymous: GitHub[Any] = kit()
        self.users = Users(self._anonymous, api_url, clock)
        self.clone_tokens = CloneTokens(self._mint, clock)
        self.files = FileCache()
        self._installations: dict[int, GitHubClient] = {}

    def api(self, repository: Repository) -> RepositoryApi:
        return RepositoryApi(self._client(repository.installation_id), repository, self)

    def runners(self, repository: Repository, scope: str) -> SelfHostedRunners:
        return SelfHostedRunners(self._client(repository.installation_id), scope)

    async def runner_scope(self, repository: Repository, group: str | None) -> str | None:
        """None without the permission. One that was granted lately needs a new token."""
        client = self._client(repository.installation_id)
        return scope_for(repository, (await client.token()).permissions, group) or scope_for(
            repository, (await client.token(fresh=True)).permissions, group
        )

    def rate_limit(self, installation_id: int) -> RateLimit | None:
        return self._client(installation_id).rate_limit

    async def login(self) -> str:
        return f"{(await self._own.get(schemas.AppJson, 'app')).slug}[bot]"

    async def installations(self, serves: Callable[[str], bool]) -> list[int]:
        found = await self._own.items(schemas.InstallationJson, "app/installations")
        return [each.id for each in found if not each.suspended_at and serves(each.account)]

    async def repositories(self, installation_id: int) -> list[Repository]:
        client = self._client(installation_id)
        path = "installation/repositories"
        found = await client.items(schemas.RepositoryJson, path, "repositories")
        client.repositories = len(found)
        return [repository.installed_as(installation_id) for repository in found]

    def _client(self, installation_id: int) -> GitHubClient:
        if installation_id not in self._installations:
            mint, pause = partial(self._mint, installation_id, {}), self._pause_of(installation_id)
            client = GitHubClient(self._anonymous, self._clock, mint, pause)
            self._installations[installation_id] = client
        return self._installations[installation_id]

    async def _mint(self, installation_id: int, scope: dict[str, Any]) -> schemas.TokenJson:
        path = f"app/installations/{installation_id}/access_tokens"
        return await self._own.write(schemas.TokenJson, "POST", path, scope)


@asynccontextmanager
async def connect(
    api_url: str,
    app_id: int,
    private_key: str,
    clock: Callable[[], float],
    pauses: PauseStore | None = None,
) -> AsyncIterator[GitHubApp]:
    transport = SharedTransport()
    try:
        yield GitHubApp(api_url, app_id, private_key, transport, clock, pauses)
    finally:
        await transport.close_for_good()


@cache
def _parsed_key(pem: str) -> Any:
    """PyJWT takes a parsed key too. Given PEM, it blocks for 40 ms to check it for every JWT."""
    return load_pem_private_key(pem.encode(), password=None)
