"""The run service: a runner acquires a job, renews it, fetches its actions and reports on it."""

import codecs
import json
import time
import uuid
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from aiohttp import web
from yarl import URL

from bot.devtools.fake_github import runner_jobs
from bot.devtools.fake_github.actions_service.action_archives import find_action
from bot.devtools.fake_github.actions_service.job_message import job_message
from bot.devtools.fake_github.actions_service.reports import record_report
from bot.devtools.fake_github.model import now
from bot.devtools.fake_github.payloads import timestamp
from bot.devtools.fake_github.runners import FakeRunner
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.workflows import FakeJob

JOB_PATH = "/_actions/jobs/{offer}/"
# The runner keeps only the host of the URL that it is given for this.
RESOLVE_PATH = "/actions/build/{plan}/jobs/{offer}/runnerresolve/actions"
LOCK_TIME = timedelta(minutes=10)


@dataclass(eq=False)
class Offer:
    """A job as it was handed to one runner."""

    id: str
    url: str
    runner: FakeRunner
    job: FakeJob
    heard_at: float = field(default_factory=time.monotonic)
    cancellation_sent: bool = False


class RunService:
    def __init__(self, state: GitHubState) -> None:
        self._state = state
        self._offers: dict[str, Offer] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{JOB_PATH}acquirejob", self.acquire),
            web.post(f"{JOB_PATH}renewjob", self.renew),
            web.post(f"{JOB_PATH}completejob", self.complete),
            web.post(JOB_PATH + "twirp/{service}/{method}", self.answer_results_call),
            web.put(f"{JOB_PATH}log", self.append_log),
            web.post(RESOLVE_PATH, self.resolve_actions),
            web.get(f"{JOB_PATH}action", self.download_action),
        ]

    def offer(self, runner: FakeRunner, job: FakeJob) -> Offer:
        key = str(uuid.uuid4())
        url = self._state.site.web_url + JOB_PATH.format(offer=key)
        self._offers[key] = Offer(key, url, runner, job)
        return self._offers[key]

    async def acquire(self, request: web.Request) -> web.Response:
        offer = self._offer(request)
        if offer.runner.job is not offer.job or offer.job.check.status != "queued":
            return _error(409, "The job is no longer this runner's to take.")
        message = job_message(self._state, offer.job, offer.id, offer.url)
        offer.heard_at = time.monotonic()
        runner_jobs.start_job(self._state, offer.runner, offer.job)
        return web.json_response(message, dumps=partial(json.dumps, default=str))  # YAML's dates

    async def renew(self, request: web.Request) -> web.Response:
        offer = self._offer(request)
        if offer.runner.job is not offer.job:
            return _error(404, "The job has been given up.")
        offer.heard_at = time.monotonic()
        return web.json_response({"lockedUntil": timestamp(now() + LOCK_TIME)})

    async def complete(self, request: web.Request) -> web.Response:
        record_report(self._state, self._offer(request).job, await request.json())
        return web.json_response({})

    async def answer_results_call(self, request: web.Request) -> web.Response:
        """The job's log holds those of its steps, so only that one is kept."""
        offer, method = self._offer(request), request.match_info["method"]
        upload = f"{offer.url}log?for={method}"  # The runner appends to the query.
        places = dict.fromkeys(["logs_url", "summary_url", "diag_logs_url"], upload)
        return web.json_response({"ok": True, "soft_size_limit": 1 << 20, **places})

    async def append_log(self, request: web.Request) -> web.Response:
        job, content = self._offer(request).job, await request.read()
        if request.query.get("for") == "GetJobLogsSignedBlobURL":
            job.log += content.removeprefix(codecs.BOM_UTF8)
        return web.Response(status=201)

    async def resolve_actions(self, request: web.Request) -> web.Response:
        offer, resolved = self._offer(request), {}
        for asked in (await request.json())["actions"]:
            name, version = asked["action"], asked["version"]
            action = await find_action(self._state, offer.job, name, version)
            if action is None:
                continue  # The runner names what is left out, but would not show an error's text.
            link = URL(f"{offer.url}action").with_query(name=name, version=version)
            resolved[f"{name}@{version}"] = {
                **dict.fromkeys(["name", "resolved_name"], name),
                "version": version,
                "resolved_sha": action.sha,
                "tar_url": str(link),
                "authentication": {"token": uuid.uuid4().hex},
            }
        return web.json_response({"actions": resolved})

    async def download_action(self, request: web.Request) -> web.Response:
        name, version = request.query.get("name", ""), request.query.get("version", "")
        action = await find_action(self._state, self._offer(request).job, name, version)
        if action is None:
            raise web.HTTPNotFound
        return web.Response(body=await action.archive(), content_type="application/gzip")

    def _offer(self, request: web.Request) -> Offer:
        offer = self._offers.get(request.match_info["offer"])
        if offer is None:
            raise web.HTTPNotFound
        return offer


def _error(status: int, reason: str) -> web.Response:
    body = {"source": "actions-run-service", "statusCode": status, "errorMessage": reason}
    return web.json_response(body, status=status)
