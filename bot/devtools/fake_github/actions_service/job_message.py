"""Compiles a job into the message that GitHub's runner program acquires.

The service parses the YAML and the runner evaluates the expressions, so they travel as tokens.
"""

import re
import uuid
from typing import Any

import jwt

from bot.devtools.fake_github.contexts import job_contexts
from bot.devtools.fake_github.expressions import EXPRESSION, bare, only_expression
from bot.devtools.fake_github.model import Installation, Json
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.workflow_runs import ACTIONS_APP
from bot.devtools.fake_github.workflows import FakeJob

_SEQUENCE, _MAPPING, _EXPRESSION = 1, 2, 3  # the runner's numbers for the kinds of token
_STATUS_FUNCTION = re.compile(r"\b(always|cancelled|failure|success)\s*\(", re.IGNORECASE)
_READABLE = ("actions", "checks", "contents", "issues", "pull_requests", "statuses")
_SCRIPT_INPUTS = {"run": "script", "shell": "shell", "working-directory": "workingDirectory"}
_STEP_TOKENS = {
    "name": "displayNameToken",
    "env": "environment",
    "continue-on-error": "continueOnError",
    "timeout-minutes": "timeoutInMinutes",
}
_JOB_TOKENS = {
    "container": "jobContainer",
    "services": "jobServiceContainers",
    "outputs": "jobOutputs",
}


def job_message(state: GitHubState, job: FakeJob, job_uuid: str, service_url: str) -> Json:
    run, leg = job.run, job.leg
    workflow, source = run.definition.shared, run.definition.jobs[leg.job_key]
    contexts = job_contexts(run, leg.job_key) | {
        "matrix": leg.matrix,
        "strategy": {"job-index": leg.index, "job-total": len(run.jobs_of(leg.job_key))},
        "job": {"check_run_id": job.id},
    }
    defaults = {
        key: value
        for level in (workflow, source)
        for key, value in ((level.get("defaults") or {}).get("run") or {}).items()
    }
    # The runner reads this token's claims, and checks no signature.
    credentials = {"AccessToken": jwt.encode({"job": job_uuid}, job_uuid)}
    endpoint = {
        "name": "SystemVssConnection",
        "url": service_url,
        "authorization": {"scheme": "OAuth", "parameters": credentials},
    }
    return {
        "messageType": "RunnerJobRequest",
        "jobId": job_uuid,
        "jobName": leg.job_key,
        "jobDisplayName": leg.name,
        "plan": {"planId": str(uuid.UUID(int=run.id))},
        "timeline": {"id": job_uuid},
        "resources": {"endpoints": [endpoint]},
        "variables": _variables(state, job, service_url),
        "contextData": {name: _context_data(value) for name, value in contexts.items()},
        "environmentVariables": [_token(level.get("env") or {}) for level in (workflow, source)],
        "defaults": [_token({"run": defaults})] if defaults else [],
        **{field: _token(source[key]) for key, field in _JOB_TOKENS.items() if source.get(key)},
        "steps": [_step(step, number) for number, step in enumerate(source.get("steps") or [])],
    }


def _variables(state: GitHubState, job: FakeJob, service_url: str) -> Json:
    repository, trigger = job.run.repository, job.run.trigger
    bot = state.register(ACTIONS_APP)
    installation = Installation(ACTIONS_APP, bot, repository.owner, [repository])
    token, _ = state.credentials.installation_token(installation, dict.fromkeys(_READABLE, "read"))
    from_fork = trigger.event == "pull_request" and trigger.head_repository is not repository
    secrets = {} if from_fork else state.actions.secrets
    hidden = {**secrets, "github_token": token, "system.github.token": token}
    plain = {
        "system.github.job": job.leg.job_key,
        "system.github.launch_endpoint": service_url,
        "system.github.results_endpoint": service_url,
    }
    return {
        name: {"value": value, "isSecret": name in hidden}
        for name, value in (plain | hidden).items()
    }


def _step(step: Json, number: int) -> Json:
    if "uses" in step:
        reference, inputs = _action_reference(str(step["uses"])), step.get("with") or {}
    else:
        reference = {"type": "script"}
        inputs = {name: step[key] for key, name in _SCRIPT_INPUTS.items() if key in step}
    condition = bare(step.get("if")) or "success()"
    if not _STATUS_FUNCTION.search(condition):
        condition = f"success() && ({condition})"
    return {
        "type": "action",
        "id": str(uuid.uuid4()),
        **dict.fromkeys(["name", "contextName"], step.get("id") or f"__step_{number}"),
        "reference": reference,
        "condition": condition,
        "inputs": _token(inputs),
        **{field: _token(step[key]) for key, field in _STEP_TOKENS.items() if key in step},
    }


def _action_reference(uses: str) -> Json:
    if uses.startswith("docker://"):
        return {"type": "containerRegistry", "image": uses.removeprefix("docker://")}
    if uses.startswith("./"):
        return {"type": "repository", "repositoryType": "self", "path": uses}
    location, _, ref = uses.partition("@")
    parts = location.split("/")
    place = {"name": "/".join(parts[:2]), "path": "/".join(parts[2:]), "ref": ref}
    return {"type": "repository", "repositoryType": "GitHub", **place}


def _token(value: Any) -> Any:
    if isinstance(value, dict):
        pairs = [{"key": str(key), "value": _token(each)} for key, each in value.items()]
        return {"type": _MAPPING, "map": pairs}
    if isinstance(value, list):
        return {"type": _SEQUENCE, "seq": [_token(each) for each in value]}
    if isinstance(value, str) and EXPRESSION.search(value):
        return {"type": _EXPRESSION, "expr": only_expression(value) or _format_call(value)}
    return "" if value is None else value


def _format_call(text: str) -> str:
    """`a ${{ b }}` becomes `format('a {0}', b)`."""
    parts = EXPRESSION.split(text)
    literals, arguments = (
        [re.sub(r"['{}]", r"\g<0>\g<0>", each) for each in parts[::2]],
        parts[1::2],
    )
    template = "".join(f"{each}{{{index}}}" for index, each in enumerate(literals[:-1]))
    return f"format('{template}{literals[-1]}', {', '.join(map(str.strip, arguments))})"


def _context_data(value: Any) -> Any:
    if isinstance(value, dict):
        pairs = [{"k": str(key), "v": _context_data(each)} for key, each in value.items()]
        return {"t": _MAPPING, "d": pairs}
    if isinstance(value, list):
        return {"t": _SEQUENCE, "a": [_context_data(each) for each in value]}
    return value
