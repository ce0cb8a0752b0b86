"""One request for a page, and its answer as HTML or JSON."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError
from yarl import URL

from bot.engine.services import Services
from bot.model import Repository
from bot.render import render
from bot.settings import Settings
from handlers.common import SERVICES, answer
from handlers.pages.assets import VERSION
from handlers.pages.viewers import VIEWERS, Viewer

M = TypeVar("M", bound=BaseModel)

MEDIA_TYPES = {"html": "text/html", "json": "application/json"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-store",
}


class PageError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def not_found() -> PageError:
    """The one answer for what does not exist and for what the viewer may not see."""
    return PageError(404, "There is no such page, or it belongs to a private repository.")


def validated(kind: type[M], fields: dict[str, Any]) -> M:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise PageError(400, f"{first['loc'][0]}: {first['msg']}.") from error


def redirect(url: str | URL) -> web.Response:
    return web.Response(status=303, headers={"Location": str(url)})


def offers_sign_in(settings: Settings) -> bool:
    return bool(settings.client_id and settings.client_secret and settings.secret_key)


@dataclass(frozen=True)
class PageRequest:
    """A request for a page, with who is viewing it."""

    http: web.Request
    services: Services
    viewer: Viewer

    @property
    def format(self) -> str | None:
        """None if the client did not say."""
        accept = self.http.headers.get("Accept", "")
        accepted = next((kind for kind, mime in MEDIA_TYPES.items() if mime in accept), None)
        return self.http.query.get("format", accepted)

    @property
    def _return_to(self) -> str:
        """Where a sign-in or a refused form leads back to. A form is sent from its parent path."""
        url = self.http.rel_url
        if url.path.startswith("/auth/"):
            return "/"
        return str(url.parent if self.http.method == "POST" else url)

    def query(self, kind: type[M]) -> M:
        return validated(kind, {name: value for name, value in self.http.query.items() if value})

    def repository(self, repository_id: int) -> Repository:
        if repository_id not in self.viewer.repositories:
            raise not_found()
        return self.viewer.repositories[repository_id]

    def chosen_repositories(self) -> dict[int, Repository]:
        """The one that the query names, or else all that the viewer may see."""
        if not (name := self.http.query.get("repository")):
            return self.viewer.repositories
        repository = self.repository_named(name)
        return {repository.id: repository}

    def repository_named(self, name: str) -> Repository:
        for each in self.viewer.repositories.values():
            if each.full_name.lower() == name.lower():
                return each
        raise not_found()

    def redirect(self, path: str) -> web.Response:
        return redirect(self.services.settings.public_url + path)

    def show(self, template: str, page: BaseModel, **extras: Any) -> web.Response:
        if self.format == "json":
            return answer(page)
        settings = self.services.settings
        text = render(
            f"pages/{template}.html.j2",
            page=page,
            viewer=self.viewer,
            here=self.http.rel_url,
            return_to=self._return_to,
            root=URL(settings.public_url).raw_path.rstrip("/"),
            now=self.services.clock(),
            version=VERSION,
            offers_sign_in=offers_sign_in(settings),
            **extras,
        )
        return web.Response(text=text, content_type="text/html")


class ErrorPage(BaseModel):
    error: str


def page(handler: Callable[[PageRequest], Awaitable[web.Response]]) -> Handler:
    async def handle(http: web.Request) -> web.Response:
        request = PageRequest(http, http.app[SERVICES], await http.app[VIEWERS].of(http))
        try:
            response = await handler(request)
        except PageError as error:
            response = request.show("problem", ErrorPage(error=str(error)), status=error.status)
            response.set_status(error.status)
        response.headers.update(HEADERS)
        return response

    return handle
