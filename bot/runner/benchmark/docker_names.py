"""The names of the machine's images and containers, which the sides of a host job share."""

import contextlib
import re
from dataclasses import dataclass

import docker

from bot.asyncutil import within
from bot.runner.errors import MachineError
from bot.runner.executors.docker.client import DockerClient

_QUERY_SECONDS = 30


@dataclass(frozen=True, order=True)
class DockerName:
    kind: str
    name: str

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}"

    def is_in(self, text: str) -> bool:
        word = re.escape(self.name.removesuffix(":latest"))
        return bool(re.search(rf"(?<![\w.-]){word}(?![\w.-])", text))


async def list_names(engine: DockerClient | None) -> dict[DockerName, str]:
    """Each with the id that it stands for."""
    if engine:
        with contextlib.suppress(MachineError, TimeoutError):  # Most host jobs need no Docker.
            return await within(engine.call(_listing), _QUERY_SECONDS)
    return {}


def _listing(api: docker.APIClient) -> dict[DockerName, str]:
    tags = {tag: each["Id"] for each in api.images() for tag in each["RepoTags"] or []}
    names = {name: each["Id"] for each in api.containers() for name in each["Names"]}
    return {
        **{DockerName("image", tag): id_ for tag, id_ in tags.items() if "<none>" not in tag},
        **{DockerName("container", name.lstrip("/")): id_ for name, id_ in names.items()},
    }
