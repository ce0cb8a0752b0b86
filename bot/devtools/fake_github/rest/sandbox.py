"""Routes that GitHub lacks: for a person's clicks, and for playing the Actions runner."""

from datetime import timedelta
from io import BytesIO
from typing import Literal
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import Base64Bytes, Field, StrictBool

from bot.devtools.fake_github import merge_queue, pull_requests, workflow_runs
from bot.devtools.fake_github.access import Requirement
from bot.devtools.fake_github.errors import ApiError, found, invalid
from bot.devtools.fake_github.model import CheckRun, CheckSuite, FakeRepo, Json, now
from bot.devtools.fake_github.payloads.actions import artifact_json
from bot.devtools.fake_github.payloads.checks import check_run_event_json, suite_rerequested_json
from bot.devtools.fake_github.payloads.commits import merge_group_json
from bot.devtools.fake_github.rest.actions import READ, WRITE, run_of
from bot.devtools.fake_github.rest.call import REPOSITORY, ApiCall, ApiReply, Body, Routes
from bot.devtools.fake_github.rest.pulls import MODERATE, PARTICIPATE
from bot.devtools.fake_github.workflows import FakeArtifact

routes = Routes("/_sandbox")

PULL = REPOSITORY + "/pulls/{number}"
RUN = REPOSITORY + "/actions/runs/{id}"


class Click(Body):
    identifier: str


class DraftUpdate(Body):
    draft: StrictBool


class NewStack(Body):
    pull_requests: list[int] = Field(min_length=2)


@routes.on("GET", "/check-runs/{id}/buttons")
async def list_buttons(call: ApiCall) -> ApiReply:
    run = _check_run(call)
    call.caller.authorize(run.suite.repository, Requirement("checks"))
    return ApiReply(_buttons(run))


@routes.on("POST", "/check-runs/{id}/click")
async def click(call: ApiCall) -> ApiReply:
    run, identifier = _check_run(call), call.body(Click).identifier
    _require_writer(call, run.suite.repository)
    if all(button["identifier"] != identifier for button in _buttons(run)):
        raise invalid("identifier", f"This check run shows no button {identifier}")
    payload = check_run_event_json(run, "requested_action")
    payload["requested_action"] = {"identifier": identifier}
    return _emit_to_owner(call, run.suite, "check_run", payload)


@routes.on("POST", "/check-runs/{id}/rerequest")
async def rerequest_run(call: ApiCall) -> ApiReply:
    run = _check_run(call)
    _require_writer(call, run.suite.repository)
    if run.status != "completed":
        raise ApiError(422, "Only a completed check run can be run again")
    return _emit_to_owner(call, run.suite, "check_run", check_run_event_json(run, "rerequested"))


@routes.on("POST", "/check-suites/{id}/rerequest")
async def rerequest_suite(call: ApiCall) -> ApiReply:
    suites = (repository.check_suites.get(call.id) for repository in call.state.repositories)
    suite = found(next(filter(None, suites), None))
    _require_writer(call, suite.repository)
    return _emit_to_owner(call, suite, "check_suite", suite_rerequested_json(suite))


@routes.on("POST", PULL + "/draft")
async def set_draft(call: ApiCall) -> ApiReply:
    pull = call.pull(PARTICIPATE)
    call.require_unless_author(pull.author, pull.repository, MODERATE)
    pull_requests.set_draft(call.state, pull, call.body(DraftUpdate).draft, call.actor)
    return ApiReply(status=204)


@routes.on("POST", REPOSITORY + "/stacks")
async def create_stack(call: ApiCall) -> ApiReply:
    repository, numbers = call.repository(MODERATE), call.body(NewStack).pull_requests
    pulls = [found(repository.pulls.get(number)) for number in numbers]
    pull_requests.stack(call.state, pulls, call.actor)
    return ApiReply(status=204)


@routes.on("POST", PULL + "/enqueue")
async def enqueue(call: ApiCall) -> ApiReply:
    async with call.state.ref_lock:
        group = await merge_queue.enqueue(call.state, call.pull(MODERATE))
    return ApiReply(merge_group_json(group), 201)


@routes.on("POST", PULL + "/dequeue")
async def dequeue(call: ApiCall) -> ApiReply:
    async with call.state.ref_lock:
        await merge_queue.dequeue(call.state, call.pull(MODERATE))
    return ApiReply(status=204)


def _check_run(call: ApiCall) -> CheckRun:
    runs = (repository.check_runs.get(call.id) for repository in call.state.repositories)
    return found(next(filter(None, runs), None))


def _buttons(run: CheckRun) -> list[Json]:
    return run.actions if run.status == "completed" else []


def _require_writer(call: ApiCall, repository: FakeRepo) -> None:
    if call.actor.type != "User":
        raise ApiError(403, "Only a person can click")
    call.caller.authorize(repository, Requirement("checks", "write", role="write"))


def _emit_to_owner(call: ApiCall, suite: CheckSuite, event: str, payload: Json) -> ApiReply:
    if suite.bot is call.state.bot:
        call.state.emit(event, suite.repository, call.actor, payload)
    return ApiReply(status=204)


class JobUpdate(Body):
    name: str
    state: Literal["in_progress", "success", "failure", "timed_out", "cancelled", "skipped"]


class NewArtifact(Body):
    name: str
    files: dict[str, str] = Field(default_factory=dict)
    zip_base64: Base64Bytes | None = None  # in place of `files`
    unzipped: str | None = None  # likewise: one file's text, as `archive: false` stores it
    retention_days: float = Field(90, ge=0, le=400)


@routes.on("GET", RUN + "/inputs")
async def get_inputs(call: ApiCall) -> ApiReply:
    return ApiReply(run_of(call, READ).trigger.inputs)


@routes.on("POST", RUN + "/jobs")
async def move_job(call: ApiCall) -> ApiReply:
    run, move = run_of(call, WRITE), call.body(JobUpdate)
    job = found(run.jobs.get(move.name), f"No job {move.name} is queued")
    workflow_runs.update_job(call.state, job, move.state)
    return ApiReply(status=204)


@routes.on("POST", RUN + "/artifacts")
async def upload(call: ApiCall) -> ApiReply:
    run, new = run_of(call, WRITE), call.body(NewArtifact)
    attempt, expires_at = len(run.attempts), now() + timedelta(days=new.retention_days)
    if run.status == "completed":
        raise ApiError(409, "The run has ended")
    if any((each.name, each.run_attempt) == (new.name, attempt) for each in run.artifacts):
        raise ApiError(409, "An artifact with this name already exists on the workflow run")
    content = new.zip_base64 or (new.unzipped.encode() if new.unzipped else _zipped(new.files))
    artifact = FakeArtifact(new.name, content, attempt, expires_at)
    run.artifacts.append(artifact)
    return ApiReply(artifact_json(run, artifact), 201)


@routes.on("GET", "/downloads/{key}")
async def download(call: ApiCall) -> ApiReply:
    content, good_until = found(call.state.actions.downloads.get(call.params["key"]))
    if call.caller.account or now() > good_until:
        raise ApiError(403, "The link has expired, or came with credentials meant for GitHub")
    return ApiReply(content)


@routes.on("GET", "/runner-downloads/{filename}")
async def download_runner(call: ApiCall) -> ApiReply:
    offered = {each.filename: each.content for each in call.state.runners.downloads}
    return ApiReply(found(offered.get(call.params["filename"])))


def _zipped(files: dict[str, str]) -> bytes:
    content = BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()
