"""The contexts that a workflow's expressions read: `github`, `inputs` and `needs`."""

from contextlib import suppress
from typing import Any

from bot.devtools.fake_github.model import Json
from bot.devtools.fake_github.workflows import FakeRun


def job_contexts(run: FakeRun, job_key: str) -> Json:
    needs = {key: _need(run, key) for key in run.definition.needs[job_key]}
    return {"github": github_context(run), "inputs": _inputs(run), "needs": needs, "vars": {}}


def github_context(run: FakeRun) -> Json:
    """Its numbers are strings, as on GitHub. The runner adds `job`, `token` and its own paths."""
    repository, trigger = run.repository, run.trigger
    site, pull = repository.owner.site, trigger.payload.get("pull_request")
    return {
        "repository": repository.full_name,
        "repository_id": str(repository.id),
        "repository_owner": repository.owner.login,
        "repository_owner_id": str(repository.owner.id),
        "run_id": str(run.id),
        "run_number": str(run.number),
        "run_attempt": str(len(run.attempts)),
        "actor": trigger.actor.login,
        "actor_id": str(trigger.actor.id),
        "triggering_actor": run.triggering_actor.login,
        "event_name": trigger.event,
        "event": trigger.payload,
        "sha": trigger.sha,
        "ref": trigger.ref,
        "ref_name": trigger.ref.split("/", 2)[2],
        "ref_type": "tag" if trigger.ref.startswith("refs/tags/") else "branch",
        "head_ref": pull["head"]["ref"] if pull else "",
        "base_ref": pull["base"]["ref"] if pull else "",
        "workflow": run.definition.name,
        "workflow_ref": f"{repository.full_name}/{run.workflow.path}@{trigger.ref}",
        "workflow_sha": trigger.sha,
        "server_url": site.web_url,
        "api_url": site.api_url,
    }


def result_of(run: FakeRun, job_key: str) -> str:
    """Of all the legs of a job that has ended."""
    ends = {job.check.conclusion for job in run.jobs_of(job_key)}
    if ends & {"failure", "timed_out"}:
        return "failure"
    return next(each for each in ("cancelled", "success", "skipped") if each in ends)


def _need(run: FakeRun, job_key: str) -> Json:
    outputs = {name: each for job in run.jobs_of(job_key) for name, each in job.outputs.items()}
    return {"result": result_of(run, job_key), "outputs": outputs}


def _inputs(run: FakeRun) -> Json:
    declared = run.definition.events[run.trigger.event].get("inputs") or {}
    given = run.trigger.inputs
    return {name: _typed(text, (declared[name] or {}).get("type")) for name, text in given.items()}


def _typed(text: str, kind: str | None) -> Any:
    if kind == "number":
        with suppress(ValueError):
            return float(text)
    return text == "true" if kind == "boolean" else text
