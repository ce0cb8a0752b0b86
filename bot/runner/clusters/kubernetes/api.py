"""The API server, through lightkube, with its objects as plain JSON."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import httpx2
from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig
from lightkube.generic_resource import create_global_resource, create_namespaced_resource
from lightkube.types import CascadeType

from bot.runner.clusters.base import ClusterError
from bot.runner.clusters.kubernetes.template import Json

REQUEST_SECONDS = 30

# Not lightkube's own classes, which would drop a template's fields that they do not know.
_KINDS: dict[str, Any] = {
    "jobs": create_namespaced_resource("batch", "v1", "Job", "jobs"),
    "pods": create_namespaced_resource("", "v1", "Pod", "pods"),
    "secrets": create_namespaced_resource("", "v1", "Secret", "secrets"),
    "events": create_namespaced_resource("", "v1", "Event", "events"),
    "workloads": create_namespaced_resource("kueue.x-k8s.io", "v1beta2", "Workload", "workloads"),
    "nodes": create_global_resource("", "v1", "Node", "nodes"),
    "reviews": create_global_resource(
        "authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews"
    ),
}


class RequestError(ClusterError):
    """The API server has answered with an error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"Kubernetes says: {message.strip()[:600].rstrip('.')}.")
        self.code = code


class Api:
    """Of one namespace. Each method raises ClusterError."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace

    async def list(self, kind: str, labels: Json | None = None, **fields: Any) -> list[Json]:
        """In one request."""
        with _as_cluster_error():
            found = self._client.list(_KINDS[kind], labels=labels or None, fields=fields or None)
            return [each async for each in found]

    async def create(self, kind: str, manifest: Json, *, dry_run: bool = False) -> Json:
        with _as_cluster_error():
            created: Json = await self._client.create(_KINDS[kind](manifest), dry_run=dry_run)
            return created

    async def delete(self, kind: str, name: str) -> None:
        """With all that it owns. It may be gone already."""
        try:
            with _as_cluster_error():
                await self._client.delete(_KINDS[kind], name, cascade=CascadeType.BACKGROUND)
        except RequestError as error:
            if error.code != 404:
                raise

    async def may(self, verb: str, kind: str) -> bool:
        resource, _, group = kind.partition(".")
        asked = {"namespace": self.namespace, "verb": verb, "group": group, "resource": resource}
        review = await self.create("reviews", {"spec": {"resourceAttributes": asked}})
        return bool(review["status"]["allowed"])

    @cached_property
    def _client(self) -> AsyncClient:
        """As with kubectl, KUBECONFIG outranks the account of a pod."""
        path = os.environ.get("KUBECONFIG")
        try:
            config = KubeConfig.from_file(path) if path else KubeConfig.from_env()
            return AsyncClient(config, self.namespace, httpx2.Timeout(REQUEST_SECONDS))
        except Exception as error:  # A file that is no kubeconfig raises one of many.
            raise ClusterError(f"There is no usable kubeconfig: {error}.") from error


@contextmanager
def _as_cluster_error() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise RequestError(error.response.status_code, error.status.message or "") from error
    except (httpx2.HTTPError, ConfigError, OSError, ValueError) as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise ClusterError(f"The API server of Kubernetes does not answer: {cause}.") from error
