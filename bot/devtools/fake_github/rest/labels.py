"""A repository's labels, those on a pull request, and who put them there."""

from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from bot.devtools.fake_github import pull_requests, triggers
from bot.devtools.fake_github.access import Requirement
from bot.devtools.fake_github.errors import ApiError, invalid
from bot.devtools.fake_github.model import FakePull, Json, Label, LabelEvent
from bot.devtools.fake_github.payloads.pulls import label_event_json, label_json
from bot.devtools.fake_github.rest.call import REPOSITORY, ApiCall, ApiReply, Body, Routes
from bot.devtools.fake_github.rest.pulls import READ, TRIAGE

routes = Routes(REPOSITORY)

Name = Annotated[
    str,
    Field(max_length=50, pattern=r"\S"),
    BeforeValidator(lambda label: label.get("name") if isinstance(label, dict) else label),
]


class NewLabels(Body):
    labels: list[Name] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_list(cls, body: Any) -> Any:
        return {"labels": body} if isinstance(body, list) else body


class NewLabel(Body):
    name: Name
    description: str = Field("", max_length=100)


@routes.on("GET", "/labels")
async def list_repository_labels(call: ApiCall) -> ApiReply:
    repository = call.repository(READ)
    return call.page(list(repository.labels.values()), partial(label_json, repository))


@routes.on("POST", "/labels")
async def create_label(call: ApiCall) -> ApiReply:
    repository = call.repository(Requirement("issues", "write", role="write"))
    name = call.body(NewLabel).name
    if name.lower() in repository.labels:
        raise invalid("name", "already_exists")
    label = repository.labels[name.lower()] = Label(name)
    return ApiReply(label_json(repository, label), 201)


@routes.on("GET", "/issues/{number}/labels")
async def list_labels(call: ApiCall) -> ApiReply:
    pull = call.pull(READ)
    return call.page(pull.labels, partial(label_json, pull.repository))


@routes.on("POST", "/issues/{number}/labels")
async def add_labels(call: ApiCall) -> ApiReply:
    pull, events = call.pull(TRIAGE), []
    for name in call.body(NewLabels).labels:
        label = pull.repository.labels.setdefault(name.lower(), Label(name))
        if label not in pull.labels:
            pull.labels.append(label)
            events.append(_record(call, pull, "labeled", label))
    return await _after_change(call, pull, events)


@routes.on("DELETE", "/issues/{number}/labels/{name...}")
async def remove_label(call: ApiCall) -> ApiReply:
    pull = call.pull(TRIAGE)
    label = pull.repository.labels.get(call.params["name"].lower())
    if label is None or label not in pull.labels:
        raise ApiError(404, "Label does not exist")
    pull.labels.remove(label)
    return await _after_change(call, pull, [_record(call, pull, "unlabeled", label)])


@routes.on("GET", "/issues/{number}/events")
async def list_events(call: ApiCall) -> ApiReply:
    pull = call.pull(READ)
    return call.page(pull.label_events, partial(label_event_json, pull.repository))


def _record(call: ApiCall, pull: FakePull, action: str, label: Label) -> Json:
    pull.label_events.append(LabelEvent(action, label, call.actor))
    shown = label_json(pull.repository, label)
    return pull_requests.emit(call.state, pull, action, call.actor, label=shown)


async def _after_change(call: ApiCall, pull: FakePull, events: list[Json]) -> ApiReply:
    reply = ApiReply([label_json(pull.repository, label) for label in pull.labels])
    async with call.state.ref_lock:
        for payload in events:
            await triggers.on_pull(call.state, pull, call.actor, payload)
    return reply
