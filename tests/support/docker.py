"""The Docker engine and the image that script/test-image builds."""

import functools
from contextlib import closing

import docker

from tests.support.needs import require

IMAGE = "localhost:1/flopgate-test:1"


def require_docker():
    require(_has_image(), "Docker, and the image that script/test-image builds")


@functools.cache
def _has_image():
    try:
        with closing(docker.from_env(timeout=10)) as client:
            client.images.get(IMAGE)
    except (docker.errors.DockerException, OSError):
        return False
    return True
