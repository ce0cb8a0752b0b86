"""Fakes of the server's runner routes and of a git host."""

import asyncio
import base64
import contextlib
import hashlib
import os
import time
from dataclasses import dataclass, field

from aiohttp import web

from bot.asyncutil import within
from bot.protocol import (
    CHECKSUM_HEADER,
    MAX_LOG_CHUNK_BYTES,
    PREFIX,
    ArtifactRef,
    Assignment,
    Health,
    ImagePin,
    Offer,
    Result,
)

RUNNER_TOKEN = "runner-token-for-tests"
GIT_TOKEN = "git-token-for-tests"
GIT_BASIC = base64.b64encode(f"x-access-token:{GIT_TOKEN}".encode()).decode()


async def until(condition):
    """A costly condition, such as a scan of all processes, is tested less often."""
    async with asyncio.timeout(60):
        while True:
            started = time.thread_time()
            if condition():
                return
            await asyncio.sleep(0.01 + 10 * (time.thread_time() - started))


@dataclass
class Attempt:
    assignment: Assignment
    raw_log: bytearray = field(default_factory=bytearray)
    result: Result | None = None
    archive: bytes | None = None
    refused: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def log(self):
        return self.raw_log.decode()

    @property
    def lines(self):
        return self.log.splitlines()

    @property
    def artifacts(self):
        return ArtifactRef(
            attempt_id=self.assignment.attempt_id,
            job=self.assignment.task.name,
            sha256=hashlib.sha256(self.archive).hexdigest(),
        )

    async def prints(self, line):
        await until(lambda: line in self.lines or self.result)
        assert line in self.lines, self.log

    async def finished(self):
        await until(lambda: self.result)
        return self


class GitHost:
    """Serves the repositories in a folder, and notes who asked with which credentials."""

    def __init__(self, folder, private=True):
        self.folder = folder
        self.private = private
        self.authorizations = []
        self.moved = {}
        """The new address of each renamed repository."""
        self.app = web.Application(client_max_size=2**26)
        self.app.router.add_route("*", "/git/{path:.*}", self._git)

    @contextlib.asynccontextmanager
    async def serving(self):
        runner = web.AppRunner(self.app, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _git(self, request):
        self.authorizations.append(request.headers.get("Authorization"))
        if self.private and self.authorizations[-1] != f"Basic {GIT_BASIC}":
            raise web.HTTPUnauthorized
        name, _, rest = request.match_info["path"].partition("/")
        if name in self.moved:
            raise web.HTTPMovedPermanently(f"{self.moved[name]}/{rest}?{request.query_string}")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": "/" + request.match_info["path"],
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
        }
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            "git", "http-backend", env=env, stdin=pipe, stdout=pipe, stderr=pipe
        )
        answer, _ = await process.communicate(await request.read())
        head, _, body = answer.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(
            status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body
        )


class FakeServer(GitHost):
    def __init__(self, folder):
        super().__init__(folder)
        self.token = RUNNER_TOKEN
        self.offers = []
        self.healths = []
        self.caches = {}
        self.pins = {}
        self.down = False
        self.turned_away = []
        self.downloads_to_break = 0
        self._queue = asyncio.Queue()
        self._attempts = {}
        self.app.middlewares.append(self._outage)
        self.app.router.add_post(f"{PREFIX}/claim", self._claim)
        self.app.router.add_post(f"{PREFIX}/health", self._health)
        for method, route, handler in [
            ("POST", "renew", self._renew),
            ("PUT", "log", self._log),
            ("POST", "git-token", self._git_token),
            ("PUT", "artifacts", self._put_artifacts),
            ("GET", "artifacts/{source}", self._get_artifacts),
            ("PUT", "cache", self._put_cache),
            ("GET", "cache", self._get_cache),
            ("POST", "image", self._image),
            ("POST", "result", self._result),
        ]:
            self.app.router.add_route(method, f"{PREFIX}/attempts/{{id}}/{route}", handler)

    def submit(self, assignment):
        self._attempts[assignment.attempt_id] = Attempt(assignment)
        self._queue.put_nowait(assignment)
        return self._attempts[assignment.attempt_id]

    @web.middleware
    async def _outage(self, request, handler):
        if self.down:
            self.turned_away.append(request.path.rpartition("/")[2])
            raise web.HTTPServiceUnavailable
        return await handler(request)

    def _attempt(self, request):
        attempt = self._attempts[request.match_info["id"]]
        if request.headers["Authorization"] != f"Bearer {attempt.assignment.token}":
            raise web.HTTPUnauthorized
        return attempt

    async def _claim(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            raise web.HTTPUnauthorized
        self.offers.append(Offer.model_validate(await request.json()))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.3):
                return web.json_response(text=(await self._queue.get()).model_dump_json())
        return web.Response(status=204)

    async def _health(self, request):
        self.healths.append(Health.model_validate(await request.json()))
        return web.Response(status=204)

    async def _renew(self, request):
        with contextlib.suppress(TimeoutError):
            await within(self._attempt(request).refused.wait(), 15)
            raise web.HTTPConflict
        return web.Response(status=204)

    async def _log(self, request):
        log, chunk = self._attempt(request).raw_log, await request.read()
        if len(chunk) > MAX_LOG_CHUNK_BYTES:
            return web.Response(status=413)
        if (offset := int(request.query["offset"])) <= len(log):
            log += chunk[len(log) - offset :]
        return web.json_response({"size": len(log)})

    async def _git_token(self, request):
        self._attempt(request)
        return web.json_response({"token": GIT_TOKEN})

    async def _put_artifacts(self, request):
        self._attempt(request).archive = await _checked_body(request)
        return web.Response(status=204)

    async def _get_artifacts(self, request):
        archive = self._attempts[request.match_info["source"]].archive
        return await self._send(request, archive) if archive else web.Response(status=410)

    async def _put_cache(self, request):
        self.caches.setdefault(request.query["key"], await _checked_body(request))
        return web.Response(status=204)

    async def _get_cache(self, request):
        archive = self.caches.get(request.query["key"])
        return await self._send(request, archive) if archive else web.Response(status=404)

    async def _send(self, request, archive):
        headers = {CHECKSUM_HEADER: hashlib.sha256(archive).hexdigest()}
        if not self.downloads_to_break:
            return web.Response(body=archive, headers=headers)
        self.downloads_to_break -= 1
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        await response.write(archive[: len(archive) // 2])
        request.transport.close()
        return response

    async def _image(self, request):
        pin = ImagePin.model_validate(await request.json())
        if pin.digest:
            self.pins.setdefault(pin.image, pin.digest)
        return web.json_response({"image": pin.image, "digest": self.pins.get(pin.image)})

    async def _result(self, request):
        attempt = self._attempt(request)
        attempt.result = Result.model_validate(await request.json())
        return web.Response(status=409 if attempt.refused.is_set() else 204)


async def _checked_body(request):
    body = await request.read()
    if hashlib.sha256(body).hexdigest() != request.headers[CHECKSUM_HEADER]:
        raise web.HTTPBadRequest
    return body
