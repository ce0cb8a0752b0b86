"""Resolves a job's image: pulled, else already on the machine, else built."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import docker
from docker.utils import parse_repository_tag

from bot.pipeline.spec import ContainerSpec
from bot.runner import files
from bot.runner.errors import JobError, MachineError
from bot.runner.executors.docker import buildkit
from bot.runner.executors.docker.client import DockerClient, DockerError, ProgressEvent
from bot.runner.job.services import JobServices
from bot.runner.logs.job_log import JobLog, StepOutput

_MAX_BUILD_FILE_BYTES = 2**20
# An unknown host, a wrong name and a refused login are not among these: the pipeline file has them.
_OUTAGE = re.compile(
    r"connection (refused|reset)|network is unreachable|no route to host|\btime(out|d out)\b"
    r"|deadline exceeded|server misbehaving|temporary failure|\bEOF\b|too ?many ?requests"
    r"|\b5\d\d (internal server error|bad gateway|service unavailable|gateway time)",
    re.IGNORECASE,
)
_QUOTES_THE_JOB = re.compile(
    r"^the command|dockerfile parse error|executor failed running|did not complete successfully",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ImageResolver:
    engine: DockerClient
    services: JobServices
    job_log: JobLog
    container: ContainerSpec
    """With its expressions already filled in."""
    pull: str | None
    """The option `--pull`."""
    build_cache: str | None
    """Names the builds that share BuildKit's cache mounts. With None, BuildKit is not used."""

    async def find(self, workspace: Path) -> str:
        """Returns the image's id, which unlike a tag cannot change under the job."""
        name = self.container.image
        if self.pull != "never" and (pinned := await self.services.pin_image(name, None)):
            return await self._pinned(pinned)
        problem = await self._reason_not_to_pull(name) or await self._pull(name)
        local = await self._inspect(name)
        if local and not problem:
            return await self._pin(local)
        self.job_log.info(f"The image {name} cannot be pulled: {problem}.")
        if local and self.pull != "always":
            self.job_log.info(f"Using the local image {name}.")
            return str(local["Id"])
        if self.container.dockerfile:
            return await self._build(workspace, self.container.dockerfile)
        fault = _fault_for(problem or "")
        absent = "" if local else "is not on this runner and "
        raise fault(f"The image {name} {absent}cannot be pulled: {problem}.")

    async def _reason_not_to_pull(self, name: str) -> str | None:
        if self.pull == "never" or (self.pull == "missing" and await self._inspect(name)):
            return f"the job has `--pull {self.pull}`"
        return None

    async def _pin(self, pulled: dict[str, Any]) -> str:
        repository, _ = parse_repository_tag(self.container.image)
        # Docker lists its default registry's images without that registry's name.
        digests = pulled["RepoDigests"] or []
        own = [each for each in digests if repository.endswith(each.partition("@")[0])]
        pinned = await self.services.pin_image(self.container.image, own[0]) if own else None
        if pinned and pinned not in own:
            return await self._pinned(pinned)
        self.job_log.info(f"Using {pinned or self.container.image}.")
        return str(pulled["Id"])

    async def _pinned(self, digest: str) -> str:
        problem = None if await self._inspect(digest) else await self._pull(digest)
        image = await self._inspect(digest)
        if not image:
            raise MachineError(f"The run's image {digest} cannot be pulled here: {problem}.")
        self.job_log.info(f"Using {digest}, as the rest of this run does.")
        return str(image["Id"])

    async def _inspect(self, name: str) -> dict[str, Any] | None:
        try:
            return dict(await self.engine.call(lambda api: api.inspect_image(name)))  # type: ignore[no-untyped-call]
        except DockerError as error:
            if error.status in (400, 404):
                return None
            raise

    async def _pull(self, name: str, with_credentials: bool = True) -> str | None:
        """Returns what went wrong, if anything did."""
        given = self.container.credentials if with_credentials else None
        login = given.model_dump() if given and given.username and given.password else None
        problem = None

        def on_event(event: ProgressEvent) -> None:
            nonlocal problem
            problem = event.get("error", problem)

        try:
            await self.engine.follow(
                lambda api: api.pull(name, stream=True, decode=True, auth_config=login), on_event
            )
        except DockerError as error:
            if error.status is None:
                raise
            problem = error.message
        _check_disk_space(problem or "")
        return problem

    async def _build(self, workspace: Path, dockerfile: str) -> str:
        """It gets no tag, so no job can take it for its own. Docker's layers make repeats quick."""
        self.job_log.heading(f"Build the image from {dockerfile}")
        # Docker's client reads these two on the host, and would follow a link anywhere.
        files.read_inside(workspace, ".dockerignore", _MAX_BUILD_FILE_BYTES)
        text = files.read_inside(workspace, dockerfile, _MAX_BUILD_FILE_BYTES)
        if not text:
            raise JobError(f"The Dockerfile {dockerfile} is missing or empty.")
        arguments = dict(self.container.build_args)
        if uses_buildkit := await self._prepare_buildkit(text.decode(errors="replace")):
            arguments["BUILDKIT_CACHE_MOUNT_NS"] = str(self.build_cache)

        def request(api: docker.APIClient) -> Iterator[ProgressEvent]:
            api.params = {"version": "2"} if uses_buildkit else {}  # `build` has no such argument.
            return api.build(
                path=str(workspace),
                dockerfile=os.path.relpath((workspace / dockerfile).resolve(), workspace),
                buildargs=arguments,
                gzip=uses_buildkit,  # It takes a plain archive by Python for a Dockerfile.
                rm=True,
                forcerm=True,
                decode=True,
                use_config_proxy=False,
            )

        build = _Build(StepOutput(self.job_log))
        try:
            await self.engine.follow(request, build.on_event)
        except DockerError as error:
            if error.status != 400:
                raise
            build.problem = error.message
        finally:
            build.output.feed(b"", final=True)
        if build.problem:
            _check_disk_space(build.problem)
            fault = _fault_for(build.problem)
            raise fault(f"{dockerfile} does not build: {build.problem}.", build.output.tail())
        if not build.image:
            raise MachineError("Docker broke off the image's build.")
        return build.image

    async def _prepare_buildkit(self, dockerfile: str) -> bool:
        """Whether to use it. It cannot log in to a registry from here, so this pulls for it."""
        if not buildkit.is_needed(dockerfile):
            return False
        if self.build_cache is None:
            self.job_log.info("A fork's image is built without BuildKit, whose cache others read.")
            return False
        for name in buildkit.images_named(dockerfile, self.container.build_args):
            if not await self._inspect(name):
                await self._pull(name, with_credentials=False)  # The build reports a failure.
        return True


@dataclass
class _Build:
    output: StepOutput
    image: str | None = None
    problem: str | None = None
    progress: buildkit.BuildProgress = field(default_factory=buildkit.BuildProgress)

    def on_event(self, event: ProgressEvent) -> None:
        if event.get("id") == buildkit.TRACE:
            self.output.feed(self.progress.text_of(event["aux"]))
            return
        text = event.get("stream", "")
        self.output.feed(text.encode(errors="replace"))
        if text.startswith("Step "):
            self.image = None  # That was only an earlier stage's.
        self.image = event.get("aux", {}).get("ID", self.image)
        if "error" in event:
            self.problem = event["error"].strip().rstrip(".")


def _fault_for(problem: str) -> type[JobError]:
    """A failed `RUN` and a syntax error quote the Dockerfile, whose words prove no outage."""
    quotes_the_job = _QUOTES_THE_JOB.search(problem)
    return MachineError if _OUTAGE.search(problem) and not quotes_the_job else JobError


def _check_disk_space(problem: str) -> None:
    if "no space left on device" in problem.lower():
        raise MachineError("Docker's disk on this runner is full.")
