"""Finds a job's image: pulled, else already on the machine, else built."""

import asyncio
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import docker
from docker.errors import InvalidRepository
from docker.utils import parse_repository_tag

from bot.pipeline.job import Container
from bot.runner import files
from bot.runner.backend import Backend
from bot.runner.console import Console, StepOutput
from bot.runner.engine import Engine, EngineError
from bot.runner.errors import JobError, MachineError

_MAX_BUILD_FILE_BYTES = 2**20


@dataclass(frozen=True)
class ImageFinder:
    engine: Engine
    backend: Backend
    console: Console
    container: Container
    """With its expressions already filled in."""

    async def find(self, workspace: Path) -> str:
        """Returns the image's id, which unlike a tag cannot change under the job."""
        name = self.container.image
        if pinned := await self.backend.pin_image(name, None):
            return await self._pinned(pinned)
        problem = await self._pull(name)
        local = await self._inspect(name)
        if local and not problem:
            return await self._pin(local)
        self.console.say(f"The image {name} cannot be pulled: {problem}.")
        if local:
            self.console.say(f"Using the local image {name}.")
            return local.id
        if self.container.dockerfile:
            return await self._build(workspace, self.container.dockerfile)
        raise JobError(f"The image {name} is not on this runner and cannot be pulled: {problem}.")

    async def _pin(self, pulled: "_Image") -> str:
        repository, _ = parse_repository_tag(self.container.image)
        # Docker lists its default registry's images without that registry's name.
        own = [each for each in pulled.digests if repository.endswith(each.partition("@")[0])]
        winner = await self.backend.pin_image(self.container.image, own[0]) if own else None
        if winner and winner not in own:
            return await self._pinned(winner)
        self.console.say(f"Using {winner or self.container.image}.")
        return pulled.id

    async def _pinned(self, digest: str) -> str:
        problem = None if await self._inspect(digest) else await self._pull(digest)
        image = await self._inspect(digest)
        if not image:
            raise MachineError(f"The run's image {digest} cannot be pulled here: {problem}.")
        self.console.say(f"Using {digest}, as the rest of this run does.")
        return image.id

    async def _inspect(self, name: str) -> "_Image | None":
        try:
            details = await self.engine.call(
                lambda api: api.inspect_image(name)  # type: ignore[no-untyped-call]
            )
        except EngineError as error:
            if error.status in (400, 404):
                return None
            raise
        return _Image(details["Id"], details["RepoDigests"] or [])

    async def _pull(self, name: str) -> str | None:
        """Returns what went wrong, if anything did."""
        given = self.container.credentials
        login = given.model_dump() if given and given.username and given.password else None

        def pull(api: docker.APIClient) -> str | None:
            events = api.pull(name, stream=True, decode=True, auth_config=login)
            return next((str(event["error"]) for event in events if "error" in event), None)

        try:
            problem = await self.engine.call(pull)
        except EngineError as error:
            if error.status is None and not isinstance(error.cause, InvalidRepository):
                raise
            problem = error.message
        _blame_a_full_disk(problem or "")
        return problem

    async def _build(self, workspace: Path, dockerfile: str) -> str:
        self.console.heading(f"Build the image from {dockerfile}")
        files.read_inside(workspace, ".dockerignore", _MAX_BUILD_FILE_BYTES)
        if not files.read_inside(workspace, dockerfile, _MAX_BUILD_FILE_BYTES):
            raise JobError(f"The Dockerfile {dockerfile} is missing or empty.")
        dockerfile = os.path.relpath((workspace / dockerfile).resolve(), workspace)
        output, loop = StepOutput(self.console), asyncio.get_running_loop()
        abandoned = threading.Event()

        def show(text: str) -> None:
            if abandoned.is_set():
                raise JobError("The build was abandoned.")  # Docker stops when we hang up.
            loop.call_soon_threadsafe(output.feed, text.encode(errors="replace"))

        try:
            return await self.engine.call(
                lambda api: self._follow(api, workspace, dockerfile, show)
            )
        except JobError as error:
            if isinstance(error, EngineError) and error.status != 400:
                raise
            _blame_a_full_disk(error.reason)
            cause = error.message if isinstance(error, EngineError) else error.reason.rstrip(".")
            raise JobError(f"{dockerfile} does not build: {cause}.", output.tail()) from error
        finally:
            abandoned.set()
            output.feed(b"", final=True)

    def _follow(
        self, api: docker.APIClient, workspace: Path, dockerfile: str, show: Callable[[str], None]
    ) -> str:
        # No tag, so no other job can take it for its own. Docker's layer cache makes repeats quick.
        image = None
        for event in api.build(
            path=str(workspace),
            dockerfile=dockerfile,
            buildargs=dict(self.container.build_args),
            forcerm=True,
            rm=True,
            decode=True,
            use_config_proxy=False,
        ):
            if "error" in event:
                raise JobError(event["error"].strip())
            show(event.get("stream", ""))
            image = event.get("aux", {}).get("ID", image)
        if image is None:
            raise EngineError(ConnectionError("the build broke off"))
        return str(image)


@dataclass(frozen=True)
class _Image:
    id: str
    digests: list[str]


def _blame_a_full_disk(problem: str) -> None:
    if "no space left on device" in problem.lower():
        raise MachineError("Docker's disk on this runner is full.")
