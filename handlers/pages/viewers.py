"""The viewer of a page, and the repositories that they may see."""

import hmac
from dataclasses import dataclass, field

import structlog
from aiohttp import web
from pydantic import BaseModel, Field

from bot.engine.services import Services
from bot.github.client import GitHubError
from bot.model import Repository
from handlers.common import SERVICES
from handlers.pages.cookies import Cookie

ACCESS_CACHE_SECONDS = 60

log = structlog.get_logger()


class Session(BaseModel):
    login: str
    token: str = Field(repr=False)

    @property
    def csrf_token(self) -> str:
        """What its forms carry. No other site can know it, and it gives nothing away."""
        return hmac.digest(self.token.encode(), b"csrf", "sha256").hex()


SESSION = Cookie("session", Session, seconds=8 * 3600)  # As long as GitHub's token lasts.


@dataclass(frozen=True)
class Viewer:
    repositories: dict[int, Repository] = field(default_factory=dict)
    """By id."""
    session: Session | None = None
    unconfirmed: bool = False
    """GitHub did not say what they may read, so they see only what is public."""

    @property
    def login(self) -> str | None:
        return self.session.login if self.session else None


class ViewerResolver:
    def __init__(self) -> None:
        self._granted: dict[str, tuple[float, set[int]]] = {}

    async def of(self, request: web.Request) -> Viewer:
        """The same work whatever was asked for, so that no delay gives a repository away."""
        services = request.app[SERVICES]
        async with services.store.transaction() as tx:
            installed = await tx.pages.repositories()
        public = {each.id: each for each in installed if not each.private}
        if (session := SESSION.read(request)) is None:
            return Viewer(public)
        try:
            granted = await self._granted_to(services, session.token, installed)
        except GitHubError as error:
            if error.status == 401:
                return Viewer(public)
            log.warning("read access is unknown", login=session.login, error=str(error))
            return Viewer(public, session, unconfirmed=True)
        readable = {each.id: each for each in installed if each.id in granted or not each.private}
        return Viewer(readable, session)

    async def _granted_to(
        self, services: Services, token: str, installed: list[Repository]
    ) -> set[int]:
        now = services.clock()
        self._granted = {key: known for key, known in self._granted.items() if known[0] > now}
        if token not in self._granted:
            installations = {each.installation_id for each in installed if each.private}
            granted = await services.github.users.readable(token, installations)
            self._granted[token] = now + ACCESS_CACHE_SECONDS, granted
        return self._granted[token][1]


VIEWERS = web.AppKey("viewers", ViewerResolver)
