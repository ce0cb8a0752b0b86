"""The containers that a host job starts itself, known by the label in FLOPGATE_DOCKER_FLAGS."""

import asyncio
import contextlib
import math
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import docker
import structlog

from bot.asyncutil import within
from bot.runner.errors import MachineError
from bot.runner.executors.base import KILL_SECONDS
from bot.runner.executors.docker.client import DockerClient, DockerError
from bot.runner.executors.docker.container import make_writable_as_root

JOB_LABEL = "flopgate.job"
_QUERY_SECONDS = 30
_POLL_SECONDS = 0.1
_IDLE = re.compile(r"(\S*/)?(sleep|tail|cat|docker-init|tini|sh|bash)( |$)")

log = structlog.get_logger()


@dataclass
class JobContainers:
    engine: DockerClient
    job_id: str
    """A prefix of an id stands for all the jobs that share it."""
    folders: Sequence[Path]
    _since: float = field(default_factory=time.time)
    _images: set[str] = field(default_factory=set)

    async def record_images(self) -> None:
        """Call it after each step: with `--rm` only an event is left, and Docker keeps few."""

        def recent(api: docker.APIClient) -> list[dict[str, Any]]:
            filters = {"type": "container", "label": f"{JOB_LABEL}={self.job_id}"}
            # Docker takes fractions of a second, although its client's types do not say so.
            since: Any = f"{self._since:.6f}"
            until: Any = f"{time.time():.6f}"
            with contextlib.closing(api.events(since, until, filters, decode=True)) as events:
                return list(events)

        if os.geteuid() != 0:
            with contextlib.suppress(MachineError, TimeoutError):
                events = await within(self.engine.call(recent), _QUERY_SECONDS)
                self._images |= {event["Actor"]["Attributes"]["image"] for event in events}

    async def busy(self) -> list[str]:
        """Those that do more than wait for `docker exec`, or hold a port or a fixed name."""
        running = [each for each in await self._list() if each["State"] == "running"]
        return [each["Names"][0] for each in running if not await self._only_waits(each)]

    async def _only_waits(self, container: dict[str, Any]) -> bool:
        has_ports = any(port.get("PublicPort") for port in container["Ports"] or [])
        if has_ports or self.job_id not in container["Names"][0]:
            return False
        try:
            table: Any = await self.engine.call(lambda api: api.top(container["Id"]))
        except DockerError:
            return False
        return all(_IDLE.match(row[-1]) for row in table["Processes"])

    async def remove(self, grace_seconds: float) -> None:
        """Raises MachineError if one stays."""
        deadline = time.monotonic() + grace_seconds + KILL_SECONDS
        while found := await self._list():
            if time.monotonic() > deadline:
                raise MachineError("A container that the job started cannot be removed.")
            self._images |= {each["ImageID"] for each in found}
            await asyncio.gather(*(self._remove(each["Id"], grace_seconds) for each in found))
        await self._remove_networks()
        await self.share_files()

    async def share_files(self) -> None:
        """What they wrote as root is opened up by root, in one of the job's own images."""
        labels = {JOB_LABEL: self.job_id}
        for image in self._images if os.geteuid() != 0 else ():
            with contextlib.suppress(MachineError):  # Not every image has a shell.
                await make_writable_as_root(self.engine, image, self.folders, labels)
                return

    async def _remove_networks(self) -> None:
        """Docker has addresses for only about thirty."""

        def remove(api: docker.APIClient) -> None:
            for network in api.networks(filters={"label": JOB_LABEL}):
                if network["Labels"][JOB_LABEL].startswith(self.job_id):
                    api.remove_network(network["Id"])

        with contextlib.suppress(DockerError, TimeoutError):
            await within(self.engine.call(remove), _QUERY_SECONDS)

    async def _list(self) -> list[dict[str, Any]]:
        filters = {"label": JOB_LABEL}
        listing = self.engine.call(lambda api: api.containers(all=True, filters=filters))
        try:
            found = await within(listing, _QUERY_SECONDS)
        except (DockerError, TimeoutError) as error:  # Most host jobs do not need Docker at all.
            log.warning("Cannot look for a job's own containers", error=str(error))
            return []
        return [each for each in found if each["Labels"][JOB_LABEL].startswith(self.job_id)]

    async def _remove(self, container: str, grace_seconds: float) -> None:
        try:
            await self.engine.call(lambda api: api.stop(container, math.ceil(grace_seconds)))
            await self.engine.call(lambda api: api.remove_container(container, force=True, v=True))
        except DockerError:  # With `--rm`, Docker is removing it too. The next listing will tell.
            await asyncio.sleep(_POLL_SECONDS)
