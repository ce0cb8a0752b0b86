"""An App, its installations and their tokens, and what its owner can read about its webhook."""

from pydantic import Field, StrictInt

from bot.devtools.fake_github.access import TokenScope
from bot.devtools.fake_github.errors import ApiError, found
from bot.devtools.fake_github.model import LEVELS, FakeApp, FakeRepo, Installation, Json, reaches
from bot.devtools.fake_github.payloads import timestamp
from bot.devtools.fake_github.payloads.accounts import app_json, installation_json, repository_json
from bot.devtools.fake_github.rest.call import REPOSITORY, ApiCall, ApiReply, Body, Routes
from bot.devtools.fake_github.webhooks import DeliveryAttempt

routes = Routes()


class NewToken(Body):
    repositories: list[str] = Field([], max_length=500)
    repository_ids: list[StrictInt] = Field([], max_length=500)
    permissions: dict[str, str] = Field({})


@routes.on("GET", "/app")
async def get_app(call: ApiCall) -> ApiReply:
    _calling_app(call)
    return ApiReply(app_json(call.actor))


@routes.on("GET", "/app/installations")
async def list_installations(call: ApiCall) -> ApiReply:
    return call.page(_installations(call), installation_json)


@routes.on("GET", REPOSITORY + "/installation")
async def get_installation(call: ApiCall) -> ApiReply:
    app = _calling_app(call)
    repository = call.state.repository("{owner}/{repo}".format_map(call.params))
    return ApiReply(installation_json(found(call.state.installation_on(repository, app))))


@routes.on("GET", "/app/installations/{id}")
async def get_installation_by_id(call: ApiCall) -> ApiReply:
    return ApiReply(installation_json(_installation(call)))


@routes.on("POST", "/app/installations/{id}/access_tokens")
async def create_token(call: ApiCall) -> ApiReply:
    installation, wanted = _installation(call), call.body(NewToken)
    for name, level in wanted.permissions.items():
        if level not in LEVELS or not reaches(LEVELS, installation.granted.get(name), level):
            raise ApiError(422, "The permissions requested are not granted to this installation.")
    chosen = _chosen_repositories(installation, wanted)
    issue = call.state.credentials.installation_token
    token, grant = issue(installation, wanted.permissions, chosen)
    body = {
        "token": token,
        "expires_at": timestamp(grant.expires_at),
        "permissions": grant.permissions,
        "repository_selection": "selected",
        **({"repositories": [repository_json(each) for each in chosen]} if chosen else {}),
    }
    return ApiReply(body, 201)


@routes.on("GET", "/installation/repositories")
async def list_repositories(call: ApiCall) -> ApiReply:
    repositories = _calling_grant(call).repositories
    return call.page(repositories, repository_json, "repositories")


@routes.on("DELETE", "/installation/token")
async def revoke_token(call: ApiCall) -> ApiReply:
    _calling_grant(call)
    call.state.credentials.revoke(call.caller.token)
    return ApiReply(status=204)


@routes.on("GET", "/app/hook/config")
async def get_hook(call: ApiCall) -> ApiReply:
    _calling_app(call)
    url = found(call.state.webhooks.url)
    return ApiReply({"url": url, "content_type": "json", "insecure_ssl": "0", "secret": "********"})


@routes.on("GET", "/app/hook/deliveries")
async def list_deliveries(call: ApiCall) -> ApiReply:
    """Only the first page: GitHub's others go by a cursor."""
    _calling_app(call)
    return ApiReply(call.page(call.state.webhooks.attempts[::-1], _attempt_json).body)


def _calling_app(call: ApiCall) -> FakeApp:
    if not call.caller.is_jwt:
        raise ApiError(401, "A JSON web token could not be decoded")
    return found(call.actor.app)


def _calling_grant(call: ApiCall) -> TokenScope:
    if call.caller.grant is None:
        status = 403 if call.caller.account else 401
        raise ApiError(status, "You must authenticate with an installation access token.")
    return call.caller.grant


def _installations(call: ApiCall) -> list[Installation]:
    app = _calling_app(call)
    return [each for each in call.state.installations if each.app is app]


def _installation(call: ApiCall) -> Installation:
    return found(next((each for each in _installations(call) if each.id == call.id), None))


def _chosen_repositories(installation: Installation, wanted: NewToken) -> list[FakeRepo]:
    available: dict[str | int, FakeRepo] = {}
    for repository in installation.repositories:
        available[repository.id] = available[repository.name.lower()] = repository
    keys: list[str | int] = [*map(str.lower, wanted.repositories), *wanted.repository_ids]
    if any(key not in available for key in keys):
        raise ApiError(422, "A repository does not exist or is not accessible to the installation.")
    return list(dict.fromkeys(available[key] for key in keys))


def _attempt_json(attempt: DeliveryAttempt) -> Json:
    payload, code = attempt.delivery.payload, attempt.status
    failure = f"Invalid HTTP Response: {code}" if code else "failed to connect to host"
    return {
        "id": attempt.id,
        "guid": attempt.delivery.guid,
        "delivered_at": timestamp(attempt.created_at),
        "redelivery": False,
        "duration": 0,
        "status": "OK" if 200 <= code < 300 else failure,
        "status_code": code,
        "event": attempt.delivery.event,
        "action": payload.get("action"),
        "installation_id": payload.get("installation", {}).get("id"),
        "repository_id": payload.get("repository", {}).get("id"),
    }
