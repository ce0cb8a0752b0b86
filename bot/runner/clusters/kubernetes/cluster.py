"""Makes, lists and deletes the Jobs of a provisioner."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from bot.protocol import MAX_SLOTS, ClusterCapacity, ClusterJob
from bot.runner.clusters.base import ClusterError, Inventory, JobRequest, RefusedError
from bot.runner.clusters.kubernetes.api import Api, RequestError
from bot.runner.clusters.kubernetes.layout import JOB
from bot.runner.clusters.kubernetes.manifests import OWNER_LABEL, JobManifest, secret_manifest
from bot.runner.clusters.kubernetes.states import JobState, has_ended, is_suspended, queue_reason
from bot.runner.clusters.kubernetes.template import GPU_RESOURCES, Json, PodTemplate

RIGHTS = {
    "jobs.batch": ["create", "list", "delete"],
    "pods": ["list"],
    "secrets": ["create"],
    "events": ["list"],
}
"""All that it needs in its namespace."""


@dataclass
class KubernetesCluster:
    api: Api
    runner_image: str
    template: PodTemplate
    _gpu_resource: str = field(default="", init=False)

    @classmethod
    def of(cls, namespace: str, runner_image: str, template: Path | None) -> Self:
        read = PodTemplate.read(template) if template else PodTemplate()
        return cls(Api(namespace), runner_image, read)

    async def inventory(self) -> Inventory:
        await self.check_template()
        self._gpu_resource, gpus = await self.most_gpus()
        capacity = ClusterCapacity(name="Kubernetes", gpus=min(gpus, MAX_SLOTS))
        vendor = [GPU_RESOURCES[self._gpu_resource]] if gpus else []
        return Inventory(capacity, ["kubernetes", *vendor])

    async def check_template(self) -> None:
        """By a dry run. The API server silently drops a key that it does not know."""
        spec = self.template.spec.model_dump()
        containers = spec["containers"] or [{"name": JOB}]
        spec["containers"] = [each | {"image": self.runner_image} for each in containers]
        metadata = self.template.metadata.model_dump(exclude={"name"})
        pod = {"metadata": metadata, "spec": spec | {"restartPolicy": "Never"}}
        job = {"metadata": {"generateName": "flopgate-check-"}, "spec": {"template": pod}}
        try:
            stored = await self.api.create("jobs", job, dry_run=True)
        except RequestError as error:
            if "exceeded quota" in str(error):
                return
            raise
        for key in _dropped(pod, stored["spec"]["template"], ""):
            raise ClusterError(f"Kubernetes does not know the pod template's {key}.")

    async def list_jobs(self, owner: str) -> list[ClusterJob]:
        """With two requests, and up to three more for the reasons of Jobs that have no pod."""
        ours = {OWNER_LABEL: owner}
        jobs = await self.api.list("jobs", ours)
        pods = {_owner_of(pod): pod for pod in await self.api.list("pods", ours)}
        bare = [job for job in jobs if job["metadata"]["uid"] not in pods]
        waiting = [job for job in bare if not has_ended(job)]
        refusals = await self._events("FailedCreate") if waiting else {}
        preempted = await self._events("Preempted") if len(waiting) < len(bare) else {}
        queued = await self._queue_reasons() if any(map(is_suspended, waiting)) else {}

        def state(job: Json) -> JobState:
            name, uid = job["metadata"]["name"], job["metadata"]["uid"]
            was_preempted = any(pod.startswith(f"{name}-") for pod in preempted)
            reasons = refusals.get(name, ""), queued.get(uid, "")
            return JobState(job, pods.get(uid), time.time(), *reasons, was_preempted)

        return [state(job).read() for job in jobs if "deletionTimestamp" not in job["metadata"]]

    async def submit(self, request: JobRequest) -> ClusterJob:
        """The Job comes first, so that no Secret is ever without an owner."""
        manifest = JobManifest(request, self.template, self.runner_image, self._gpu_resource)
        job = None
        try:
            job = await self.api.create("jobs", manifest.build())
            await self.api.create("secrets", secret_manifest(job, request.token))
        except RequestError as error:
            if error.code not in (400, 403, 409, 422):
                raise
            if job:
                await self.api.delete("jobs", job["metadata"]["name"])
            for_now = error.code == 409 or "exceeded quota" in str(error)
            raise RefusedError(str(error), for_now=for_now) from error
        return JobState(job, None, time.time()).read()

    async def remove(self, jobs: Sequence[ClusterJob]) -> None:
        for job in jobs:
            await self.api.delete("jobs", job.name)

    async def most_gpus(self) -> tuple[str, int]:
        """Their resource and number. Nodes that are down count, since they come back."""
        if self.template.most_gpus:
            return self.template.most_gpus
        nodes = await self.api.list("nodes", self.template.spec.nodeSelector)
        amounts = [node["status"].get("capacity", {}) for node in nodes]
        most = {
            name: max((int(each.get(name, 0)) for each in amounts), default=0)
            for name in GPU_RESOURCES
        }
        if all(most.values()):
            raise ClusterError("The nodes have GPUs of two vendors. Name one in the pod template.")
        return max(most.items(), key=lambda item: item[1])

    async def _events(self, reason: str) -> dict[str, str]:
        """The latest message for each object's name."""
        events = await self.api.list("events", reason=reason)
        return {each["involvedObject"].get("name", ""): each.get("message", "") for each in events}

    async def _queue_reasons(self) -> dict[str, str]:
        with suppress(RequestError):  # Another program than Kueue may have suspended them.
            return {_owner_of(w): queue_reason(w) for w in await self.api.list("workloads")}
        return {}


def _owner_of(resource: Json) -> str:
    return next((each["uid"] for each in resource["metadata"].get("ownerReferences", [])), "")


def _dropped(sent: Any, stored: Any, path: str) -> Iterator[str]:
    """The keys that were not stored, but for empty ones, which never are."""
    if isinstance(sent, dict) and isinstance(stored, dict):
        for key, value in sent.items():
            if key in stored:
                yield from _dropped(value, stored[key], f"{path}{key}.")
            elif value:
                yield f"{path}{key}"
    elif isinstance(sent, list) and isinstance(stored, list) and len(sent) == len(stored):
        for number, pair in enumerate(zip(sent, stored, strict=True)):
            yield from _dropped(*pair, f"{path}{number}.")
