"""A whole Flopgate for one test: the fake GitHub, the real server, and real runners."""

import asyncio
import socket
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent
from urllib.parse import quote
from uuid import uuid4

from sqlalchemy import exists, select

from bot.devtools.sandbox.client import Project, Pull, open_project
from bot.devtools.sandbox.environment import open_fake_github
from bot.engine.background.sweep import sweep
from bot.engine.services import Services, open_services
from bot.pipeline.schema import PIPELINE_PATH
from bot.runner.agent import claim_loop
from bot.runner.config import RunnerConfig
from bot.runner.gpus.discovery import discover
from bot.service import in_background, serving
from bot.settings import Settings
from bot.store.queries.secrets import EncryptedSecret, encrypt
from bot.store.tables import subjects
from tests.support.backends import backends
from tests.support.fake_github.server import InstrumentedGitHub
from tests.support.openapi import violations

QUICK = {
    "settle_seconds": "0.5",
    "progress_seconds": "0.05",
    "tick_seconds": "0.2",
    "sweep_seconds": "86400",
}

# Shell helpers for jobs. `note` records that a job ran; `hold` waits until the test releases it.
NOTE = """#!/bin/sh
echo "${1:-$FLOPGATE_JOB}" >> "$(dirname "$0")/../notes"
"""
HOLD = """#!/bin/sh
note "$@"
until [ -e "$(dirname "$0")/../released" ]; do sleep 0.02; done
"""


class WorldPull(Pull):
    """A pull request, with the changes that only tests make."""

    async def label(self, *names, by="writer"):
        await self.project.api("POST", f"{self._issue}/labels", {"labels": names}, by=by)

    async def unlabel(self, name, *, by="writer"):
        await self.project.api("DELETE", f"{self._issue}/labels/{quote(name)}", by=by)

    async def edit(self, **fields):
        await self.project.api("PATCH", f"pulls/{self.number}", fields)


@dataclass(kw_only=True)
class World(Project):
    """The sandbox's project, with control of its server and runners."""

    folder: Path
    github: InstrumentedGitHub
    values: dict[str, str]
    """The server's settings."""
    listener: socket.socket
    services: Services = None
    clock_offset: float = 0
    _server: AsyncExitStack = field(default_factory=AsyncExitStack)
    _runners: dict[str, AsyncExitStack] = field(default_factory=dict)

    @property
    def environment(self):
        return {f"FLOPGATE_{name.upper()}": value for name, value in self.values.items()}

    async def start_server(self, **settings):
        self.values |= {name: str(value) for name, value in settings.items()}
        assembled = open_services(Settings.of(self.values), lambda: time.time() + self.clock_offset)
        self.services = await self._server.enter_async_context(assembled)
        if self.listener.fileno() == -1:
            port = int(self.access.bot_url.rpartition(":")[2])
            self.listener = socket.create_server(("127.0.0.1", port))
        await self._server.enter_async_context(serving(self.services, self.listener))

    async def fresh_storage(self):
        """The settings of a server that knows nothing yet, good until it is stopped."""
        return await self._server.enter_async_context(backends.settings(self.folder / "fresh"))

    async def stop_server(self):
        await self._server.aclose()

    async def restart_server(self, **settings):
        await self.stop_server()
        await self.start_server(**settings)

    async def runner_token(self, name, repositories=("*",)):
        async with self.services.store.transaction() as tx:
            return await tx.runners.register(name, list(repositories))

    async def start_runner(self, name="box", *, labels=("box",), gpus=0, **options):
        config = RunnerConfig(
            name=f"{name}-{uuid4().hex[:8]}",
            work_dir=self.folder / name,
            labels=labels,
            **{"slots": 4, "host_jobs": True, "fork_host_jobs": True, "grace_seconds": 2} | options,
        )
        token = await self.runner_token(name)
        self._runners[name] = AsyncExitStack()
        work = claim_loop.serve(config, self.access.bot_url, token, discover(gpus))
        await self._runners[name].enter_async_context(in_background(work))

    async def stop_runner(self, name="box"):
        await self._runners.pop(name).aclose()

    async def open_pull_request(self, files, **fields):
        return WorldPull(**vars(await super().open_pull_request(files, **fields)))

    async def configure(self, pipeline, files=None):
        """Puts the pipeline file on main."""
        return await self.push({PIPELINE_PATH: dedent(pipeline), **(files or {})})

    async def stored_repository(self, name=None):
        async with self.services.store.transaction() as tx:
            return await tx.repositories.named(name or self.access.repo)

    async def set_secret(self, name, value, *, forks=False):
        sealed = encrypt(value, self.services.settings.secret_keys)
        repository = await self.stored_repository()
        async with self.services.store.transaction() as tx:
            await tx.secrets.put(
                repository.id, EncryptedSecret(name=name, sealed=sealed, open_to_forks=forks)
            )

    async def sweep(self):
        await sweep(self.services)

    async def settled(self, within=3):
        """Waits until every webhook has arrived and the server has nothing left to do soon."""

        async def busy():
            await self.github.webhooks.settled()
            due_soon = exists().where(subjects.c.due_at < self.services.clock() + within)
            async with self.services.store.engine.begin() as connection:
                return await connection.scalar(select(due_soon))

        await self.until(busy, lambda is_busy: not is_busy)

    def notes(self):
        """How often each job has run."""
        file = self.folder / "notes"
        return Counter(file.read_text().splitlines() if file.exists() else [])

    async def noted(self, *names, times=1):
        async def look():
            return self.notes()

        await self.until(look, lambda notes: all(notes[name] >= times for name in names))

    def release(self):
        (self.folder / "released").touch()

    async def click(self, check, identifier, *, by="writer"):
        url = f"/_sandbox/check-runs/{check.id}/click"
        await self.api("POST", url, {"identifier": identifier}, by=by)

    async def page(self, url):
        async with self.session.get(url) as response:
            assert response.status == 200
            return await response.text()

    async def close(self):
        await asyncio.gather(*(self.stop_runner(name) for name in list(self._runners)))
        await self.stop_server()


def install_helpers(folder):
    """Returns the folder to put on the PATH."""
    helpers = folder / "bin"
    helpers.mkdir()
    for name, script in {"note": NOTE, "hold": HOLD}.items():
        (helpers / name).write_text(script)
        (helpers / name).chmod(0o755)
    return helpers


@asynccontextmanager
async def open_world(folder, **github_options):
    """Fails the test if any request or answer strays from GitHub's OpenAPI description."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        bot_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        fake = open_fake_github(InstrumentedGitHub, folder, bot_url, **github_options)
        async with (
            fake as (github, access, values),
            open_project(access, folder / "clone", patience=40) as project,
            backends.settings(values["data_dir"]) as storage,
        ):
            world = World(
                **vars(project),
                folder=folder,
                github=github,
                values=values | storage | QUICK,
                listener=listener,
            )
            try:
                await world.start_server()
                await world.until(lambda: _is_swept(world))
                yield world
            finally:
                await world.close()
    assert violations([exchange for exchange in github.exchanges if exchange.by_app]) == []


async def _is_swept(world):
    async with world.services.store.transaction() as tx:
        repository = await tx.repositories.named(world.access.repo)
        return repository and (await tx.repositories.marks(repository.id)).tips
