"""Signing in with GitHub, by the App's user authorization flow."""

from hmac import compare_digest
from secrets import token_urlsafe

from aiohttp import web
from pydantic import BaseModel, Field

from bot.github.client import GitHubError
from bot.github.users import CALLBACK_PATH, OAuthClient
from handlers.pages.cookies import Cookie
from handlers.pages.request import PageError, PageRequest, offers_sign_in, page, redirect
from handlers.pages.viewers import SESSION, Session

routes = web.RouteTableDef()


class LoginQuery(BaseModel):
    # It is put after the server's own address, so with its slash it cannot lead elsewhere.
    next: str = Field("/", pattern=r"^/[!-~]*$", max_length=2000)


class OAuthState(LoginQuery):
    state: str


class CallbackQuery(BaseModel):
    state: str = ""
    code: str | None = None


OAUTH_STATE = Cookie("sign-in", OAuthState, seconds=600)


@routes.get("/auth/sign-in")
@page
async def sign_in(request: PageRequest) -> web.Response:
    services, target, state = request.services, request.query(LoginQuery).next, token_urlsafe(24)
    response = redirect(services.github.users.authorize_url(_client(request), state))
    OAUTH_STATE.write(services, response, OAuthState(next=target, state=state))
    return response


@routes.get(CALLBACK_PATH)
@page
async def callback(request: PageRequest) -> web.Response:
    services, client = request.services, _client(request)
    query, expected = request.query(CallbackQuery), OAUTH_STATE.read(request.http)
    if expected is None or not compare_digest(expected.state.encode(), query.state.encode()):
        raise PageError(400, "This sign-in was not begun in this browser, or took too long.")
    if query.code is None:
        raise PageError(403, "The sign-in was declined on GitHub.")
    try:
        token = await services.github.users.token_for(client, query.code)
        login = await services.github.users.login(token)
    except GitHubError as error:
        raise PageError(502, f"GitHub did not confirm the sign-in: {error}") from error
    response = request.redirect(expected.next)
    SESSION.write(services, response, Session(login=login, token=token))
    OAUTH_STATE.clear(services, response)
    return response


@routes.post("/auth/sign-out")
@page
async def sign_out(request: PageRequest) -> web.Response:
    response = request.redirect("/")
    if SESSION.read(request.http):  # Another site's form sends no cookie, and so ends nothing.
        SESSION.clear(request.services, response)
    return response


def _client(request: PageRequest) -> OAuthClient:
    settings = request.services.settings
    if not offers_sign_in(settings):
        needed = "FLOPGATE_CLIENT_ID, FLOPGATE_CLIENT_SECRET and FLOPGATE_SECRET_KEY"
        raise PageError(503, f"Nobody can sign in until the operator sets {needed}.")
    assert settings.client_id and settings.client_secret
    secret = settings.client_secret.get_secret_value()
    return OAuthClient(settings.client_id, secret, settings.public_url + CALLBACK_PATH)
