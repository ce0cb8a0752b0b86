"""Workflow runs: starting, reading, cancelling and rerunning them, their jobs and artifacts."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from secrets import token_hex

from pydantic import Field, StrictBool
from yarl import URL

from bot.devtools.fake_github import triggers, workflow_runs, workflows
from bot.devtools.fake_github.access import Requirement
from bot.devtools.fake_github.errors import ApiError, found
from bot.devtools.fake_github.model import FakeRepo, Json, now
from bot.devtools.fake_github.payloads.actions import artifact_json, job_json, run_json
from bot.devtools.fake_github.rest.call import REPOSITORY, ApiCall, ApiReply, Body, Routes

routes = Routes(REPOSITORY + "/actions")

READ, WRITE = Requirement("actions"), Requirement("actions", "write", role="write")
LINK_LIFE = timedelta(minutes=1)


class NewDispatch(Body):
    ref: str
    inputs: Json = Field(default_factory=dict)
    return_run_details: StrictBool = False


@routes.on("POST", "/workflows/{file}/dispatches")
async def dispatch(call: ApiCall) -> ApiReply:
    repository, new = call.repository(WRITE), call.body(NewDispatch)
    workflow, refs = await _workflow(call, repository), repository.git.refs
    names = [new.ref, f"refs/heads/{new.ref}", f"refs/tags/{new.ref}"]
    known = [ref for ref in names if ref in refs and ref.startswith(("refs/heads/", "refs/tags/"))]
    if not known:
        raise ApiError(422, f"No ref found for: {new.ref}")
    there = await workflows.workflows_at(repository, refs[known[0]])
    definition = there.files.get(workflow.path)
    if definition is None or "workflow_dispatch" not in definition.events:
        raise ApiError(422, "Workflow does not have 'workflow_dispatch' trigger")
    inputs = workflows.checked_inputs(definition.events["workflow_dispatch"], new.inputs)
    payload = {"inputs": inputs, "ref": known[0], "workflow": workflow.path}
    trigger = workflows.Trigger.at(
        repository, known[0], there.commit, "workflow_dispatch", call.actor, payload
    )
    run = workflow_runs.start(call.state, repository, definition, replace(trigger, inputs=inputs))
    if not new.return_run_details:
        return ApiReply(status=204)
    return ApiReply({"workflow_run_id": run.id, "run_url": run.url, "html_url": run.html_url})


@routes.on("GET", "/runs")
@routes.on("GET", "/workflows/{file}/runs")
async def list_runs(call: ApiCall) -> ApiReply:
    repository, asked = call.repository(READ), call.query.get
    workflow = await _workflow(call, repository) if "file" in call.params else None
    runs = [
        run
        for run in reversed(call.state.actions.runs.values())
        if run.repository is repository and workflow in (None, run.workflow)
        if asked("event") in (None, run.trigger.event)
        and asked("head_sha") in (None, run.commit.sha)
        if asked("branch") in (None, run.trigger.branch)
        if asked("actor") in (None, run.trigger.actor.login)
        if asked("status") in (None, run.status, run.conclusion)
    ]
    return call.page(runs, run_json, "workflow_runs")


@routes.on("GET", "/runs/{id}")
async def get_run(call: ApiCall) -> ApiReply:
    return ApiReply(run_json(run_of(call, READ)))


@routes.on("GET", "/runs/{id}/jobs")
@routes.on("GET", "/runs/{id}/attempts/{number}/jobs")
async def list_jobs(call: ApiCall) -> ApiReply:
    run = run_of(call, READ)
    numbered = dict(enumerate(run.attempts, start=1))
    attempts = [found(numbered.get(int(call.params.get("number", len(numbered)))))]
    if call.choice("filter", "latest", "all") == "all":
        attempts = run.attempts
    jobs = [job for attempt in attempts for job in attempt.values()]
    return call.page(jobs, job_json, "jobs")


@routes.on("POST", "/runs/{id}/cancel")
@routes.on("POST", "/runs/{id}/force-cancel")
async def cancel(call: ApiCall) -> ApiReply:
    workflow_runs.cancel(call.state, run_of(call, WRITE), force=call.url.name == "force-cancel")
    return ApiReply({}, 202)


@routes.on("POST", "/runs/{id}/rerun")
async def rerun(call: ApiCall) -> ApiReply:
    workflow_runs.rerun_all(call.state, run_of(call, WRITE), call.actor)
    return ApiReply({}, 201)


@routes.on("POST", "/runs/{id}/rerun-failed-jobs")
async def rerun_failed(call: ApiCall) -> ApiReply:
    workflow_runs.rerun_failed(call.state, run_of(call, WRITE), call.actor)
    return ApiReply({}, 201)


@routes.on("GET", "/jobs/{id}")
async def get_job(call: ApiCall) -> ApiReply:
    return ApiReply(job_json(_job(call, READ)))


@routes.on("POST", "/jobs/{id}/rerun")
async def rerun_job(call: ApiCall) -> ApiReply:
    workflow_runs.rerun_job(call.state, _job(call, WRITE), call.actor)
    return ApiReply({}, 201)


@routes.on("GET", "/jobs/{id}/logs")
async def download_log(call: ApiCall) -> ApiReply:
    job = _job(call, READ)
    if call.caller.account is None:
        raise ApiError(401, "Requires authentication")
    return _redirect_to(call, found(job.log or None))


@routes.on("GET", "/runs/{id}/artifacts")
async def list_artifacts(call: ApiCall) -> ApiReply:
    run = run_of(call, READ)
    return call.page(run.artifacts[::-1], partial(artifact_json, run), "artifacts")


@routes.on("GET", "/artifacts/{id}/zip")
async def download_artifact(call: ApiCall) -> ApiReply:
    repository, actions = call.repository(READ), call.state.actions
    runs = [run for run in actions.runs.values() if run.repository is repository]
    artifact = found({each.id: each for run in runs for each in run.artifacts}.get(call.id))
    if call.caller.account is None:
        raise ApiError(401, "Requires authentication")
    if artifact.expired:
        raise ApiError(410, "Artifact has expired")
    return _redirect_to(call, artifact.content)


def _redirect_to(call: ApiCall, content: bytes) -> ApiReply:
    call.state.actions.downloads[key := token_hex(16)] = content, now() + LINK_LIFE
    # Under another name for this machine, since GitHub's storage is another host.
    link = URL(f"{call.state.site.api_url}/_sandbox/downloads/{key}").with_host("localhost")
    return ApiReply(status=302, headers={"Location": str(link)})


def run_of(call: ApiCall, required: Requirement) -> workflows.FakeRun:
    repository, run = call.repository(required), call.state.actions.runs.get(call.id)
    return found(run if run and run.repository is repository else None)


def _job(call: ApiCall, required: Requirement) -> workflows.FakeJob:
    repository, job = call.repository(required), call.state.actions.jobs.get(call.id)
    return found(job if job and job.run.repository is repository else None)


async def _workflow(call: ApiCall, repository: FakeRepo) -> workflows.FakeWorkflow:
    """Whatever ref it is to run on, a workflow must be on the default branch."""
    path = f"{workflows.FOLDER}/{call.params['file']}"
    known = found(await triggers.default_workflows(call.state, repository)).files
    if path not in known:
        raise ApiError(404, "Not Found")
    name = definition.name if (definition := known[path]) else path
    return workflow_runs.workflow_at(call.state, repository, path, name)
