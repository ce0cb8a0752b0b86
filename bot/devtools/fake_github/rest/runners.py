"""Routes for the self-hosted runners of a repository or an organisation, and for their groups."""

from collections.abc import Callable
from functools import partial

from pydantic import Field, StrictInt

from bot.devtools.fake_github.access import Requirement
from bot.devtools.fake_github.actions_service.jit_config import encoded_config
from bot.devtools.fake_github.errors import ApiError, found
from bot.devtools.fake_github.model import Account
from bot.devtools.fake_github.payloads.runners import download_json, group_json, runner_json
from bot.devtools.fake_github.rest.call import (
    REPOSITORY,
    ApiCall,
    ApiReply,
    Body,
    Handler,
    Routes,
)
from bot.devtools.fake_github.runners import FakeRunner, Scope, default_group

routes = Routes()

ORGANISATION = "/orgs/{org}"
ORGANISATION_PERMISSION = "organization_self_hosted_runners"
MAX_LABELS = 100


class NewRunner(Body):
    name: str = Field(pattern=r'^[^"/:<>\\|*?]{1,64}$')
    runner_group_id: StrictInt
    labels: list[str] = Field(min_length=1, max_length=MAX_LABELS)
    work_folder: str = "_work"


def _at_both_levels(method: str, path: str) -> Callable[[Handler], Handler]:
    in_repository = routes.on(method, f"{REPOSITORY}/actions/runners{path}")
    in_organisation = routes.on(method, f"{ORGANISATION}/actions/runners{path}")
    return lambda handler: in_repository(in_organisation(handler))


@_at_both_levels("POST", "/generate-jitconfig")
async def generate_config(call: ApiCall) -> ApiReply:
    scope, new, runners = _scope(call, "write"), _new_runner(call), call.state.runners
    groups = runners.groups(scope) if isinstance(scope, Account) else [default_group()]
    group = found({each.id: each for each in groups}.get(new.runner_group_id))
    runner = runners.register(FakeRunner(scope, group, new.name, new.labels))
    runners.configured[runner.key] = runner
    config = encoded_config(call.state.site, runner, new.work_folder)
    return ApiReply({"runner": runner_json(runner), "encoded_jit_config": config}, 201)


@_at_both_levels("GET", "")
async def list_runners(call: ApiCall) -> ApiReply:
    runners, name = call.state.runners.within(_scope(call, "read")), call.query.get("name")
    return call.page(
        [each for each in runners if name in (None, each.name)], runner_json, "runners"
    )


@_at_both_levels("GET", "/{id}")
async def get_runner(call: ApiCall) -> ApiReply:
    return ApiReply(runner_json(_runner(call, "read")))


@_at_both_levels("DELETE", "/{id}")
async def delete_runner(call: ApiCall) -> ApiReply:
    runner = _runner(call, "write")
    if runner.busy:
        reason = f"Runner {runner.name} is currently running a job and cannot be deleted."
        raise ApiError(422, f"Bad request - {reason}")
    call.state.runners.remove(runner)
    return ApiReply(status=204)


@_at_both_levels("GET", "/downloads")
async def list_downloads(call: ApiCall) -> ApiReply:
    _scope(call, "read")
    return ApiReply([download_json(call.state.site, each) for each in call.state.runners.downloads])


@routes.on("GET", ORGANISATION + "/actions/runner-groups")
async def list_groups(call: ApiCall) -> ApiReply:
    organisation = _organisation(call, "read")
    groups = call.state.runners.groups(organisation)
    if name := call.query.get("visible_to_repository"):
        repository = call.state.repository(f"{organisation.login}/{name.rpartition('/')[2]}")
        groups = [group for group in groups if group.serves(repository)]
    return call.page(groups, partial(group_json, organisation), "runner_groups")


def _new_runner(call: ApiCall) -> NewRunner:
    try:
        return call.body(NewRunner)
    except ApiError as error:  # This route's errors are texts, where most have objects.
        (problem,) = error.body["errors"]
        raise ApiError(422, "Invalid request. {field}: {message}".format_map(problem)) from error


def _scope(call: ApiCall, level: str) -> Scope:
    if "org" in call.params:
        return _organisation(call, level)
    return call.repository(Requirement("administration", level, role="admin"))


def _organisation(call: ApiCall, level: str) -> Account:
    account = call.state.accounts.get(call.params["org"].lower())
    organisation = found(account if account and account.type == "Organization" else None)
    call.caller.authorize_in_organisation(organisation, Requirement(ORGANISATION_PERMISSION, level))
    return organisation


def _runner(call: ApiCall, level: str) -> FakeRunner:
    scope, runner = _scope(call, level), call.state.runners.registered.get(call.id)
    return found(runner if runner and runner.scope is scope else None)
