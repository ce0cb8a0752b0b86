"""The broker: a runner's session, and the long poll that brings it a job or a cancellation."""

import asyncio
import json
import time
import uuid

from aiohttp import web

from bot.devtools.fake_github import runner_jobs
from bot.devtools.fake_github.actions_service.jit_config import BROKER_PATH
from bot.devtools.fake_github.actions_service.run_service import Offer, RunService
from bot.devtools.fake_github.model import Json, new_id
from bot.devtools.fake_github.runners import FakeRunner
from bot.devtools.fake_github.state import GitHubState

POLL_SECONDS = 50
LOOK_SECONDS = 0.1  # between looks at a poll's connection, and at a job's deadline


class Broker:
    def __init__(self, state: GitHubState) -> None:
        self._state = state
        self._run_service = RunService(state)
        self._offers: dict[FakeRunner, Offer] = {}  # the last to each
        self._watchers: set[asyncio.Task[None]] = set()
        self._closing = False

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{BROKER_PATH}token", self.issue_token),
            web.post(f"{BROKER_PATH}session", self.open_session),
            web.delete(f"{BROKER_PATH}session", self.close_session),
            web.get(f"{BROKER_PATH}message", self.poll),
            *self._run_service.routes(),
        ]

    async def close(self) -> None:
        self._closing = True
        self._state.runners.wake_polls()
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)

    async def issue_token(self, request: web.Request) -> web.Response:
        runner = self._runner(request)
        if self._is_removed(runner):
            refusal = {"error": "invalid_client", "error_description": "Registration not found."}
            return web.json_response(refusal, status=400)
        token = {"access_token": runner.key, "token_type": "JWT", "expires_in": 3000}
        return web.json_response(token)

    async def open_session(self, request: web.Request) -> web.Response:
        self._runner(request).online = True
        return web.json_response({"sessionId": str(uuid.uuid4())})

    async def close_session(self, request: web.Request) -> web.Response:
        runner = self._runner(request)
        runner.online = False
        runner_jobs.withdraw_offer(self._state, runner)
        return web.json_response({})

    async def poll(self, request: web.Request) -> web.Response:
        runner, deadline = self._runner(request), time.monotonic() + POLL_SECONDS
        says_busy = request.query.get("status", "").lower() == "busy"
        while time.monotonic() < deadline and not self._closing:
            if request.transport is None or request.transport.is_closing():
                break  # The runner drops its poll whenever it turns busy or idle.
            if self._state.runners.too_old and not says_busy:
                version = request.query.get("runnerVersion", "")
                reason = f"Runner version v{version} is deprecated and cannot receive messages."
                return _refusal(403, "RunnerVersionTooOld", reason)
            if self._is_removed(runner):
                return _refusal(404, "RunnerNotFound", f"Runner {runner.name} was not found.")
            if message := self._cancellation(runner) if says_busy else self._job_request(runner):
                return web.json_response(message)
            await self._state.runners.wait_for_news(LOOK_SECONDS)
        return web.Response(status=202)

    def _job_request(self, runner: FakeRunner) -> Json | None:
        available = runner_jobs.available_to(self._state, runner)
        if not available:
            return None
        runner.job = available[0]
        offer = self._offers[runner] = self._run_service.offer(runner, runner.job)
        watcher = asyncio.create_task(self._watch(offer))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        body = {"runner_request_id": offer.id, "run_service_url": offer.url}
        return _message("RunnerJobRequest", body)

    def _cancellation(self, runner: FakeRunner) -> Json | None:
        """Sent once, since each puts off the time at which the runner kills its worker."""
        offer = self._offers.get(runner)
        if offer is None:
            return None
        offer.heard_at = time.monotonic()  # Renewals are too rare for a test's `lost_seconds`.
        if not offer.job.cancelling or offer.cancellation_sent:
            return None
        offer.cancellation_sent = True
        return _message("JobCancellation", {"jobId": offer.id, "timeout": "00:01:00"})

    async def _watch(self, offer: Offer) -> None:
        runner, settings = offer.runner, self._state.runners
        while self._offers[runner] is offer and runner.job is offer.job and runner.busy:
            silence = time.monotonic() - offer.heard_at
            if offer.job.runner is not runner and silence > settings.acquire_seconds:
                runner_jobs.withdraw_offer(self._state, runner)
            elif offer.job.runner is runner and silence > settings.lost_seconds:
                runner_jobs.lose(self._state, runner)
            await asyncio.sleep(LOOK_SECONDS)

    def _runner(self, request: web.Request) -> FakeRunner:
        runner = self._state.runners.configured.get(request.match_info["key"])
        if runner is None:
            raise web.HTTPNotFound
        return runner

    def _is_removed(self, runner: FakeRunner) -> bool:
        """One that has had its job is left to end by itself."""
        return runner.id not in self._state.runners.registered and not runner.spent


def _message(kind: str, body: Json) -> Json:
    return {"messageId": new_id(), "messageType": kind, "body": json.dumps(body)}


def _refusal(status: int, kind: str, reason: str) -> web.Response:
    body = {"source": "actions-broker-listener", "errorKind": kind, "errorMessage": reason}
    return web.json_response(body, status=status)
