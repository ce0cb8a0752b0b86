"""Reads the state of an attempt from its Job and its pod, and says whose fault an end is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from bot.protocol import AVOID_NODE_SECONDS, ClusterJob, Outcome
from bot.runner.clusters.kubernetes.layout import JOB
from bot.runner.clusters.kubernetes.manifests import (
    ATTEMPT_ANNOTATION,
    AVOIDED_ANNOTATION,
    PULLING_SECONDS,
)
from bot.runner.clusters.kubernetes.template import Json

SECRET_SECONDS = 30
"""A Secret follows its Job at once, unless the provisioner dies between the two."""

_DISRUPTIONS = {
    "PreemptionByScheduler": "Kubernetes preempted {pod}.",
    "EvictionByEvictionAPI": "Kubernetes evicted {pod}, as it does to drain a node.",
    "DeletionByTaintManager": "Kubernetes evicted {pod}, because the node is down or tainted.",
    "DeletionByPodGC": "The node of {pod} is gone.",
}
_PULL_FAILED = {"ErrImagePull", "ImagePullBackOff"}
_NO_IMAGE = {*_PULL_FAILED, "ErrImageNeverPull", "InvalidImageName"}
_REFUSED_IMAGE = re.compile(
    r"not found|manifest unknown|access denied|denied:|unauthorized|forbidden|no match for",
    re.IGNORECASE,
)
_OWN_EXCESS = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")
_BAD_IMAGE = re.compile(r"exec: |exec format|runAsNonRoot|no users found|unable to find")
_KUBELET_IS_BUSY = re.compile(r"timed out|deadline exceeded|is reserved")
_FOR_NOW = re.compile(r"exceeded quota|status unknown for quota|failed calling webhook")


@dataclass(frozen=True)
class _End:
    reason: str
    is_jobs_fault: bool = False
    declined: bool = False
    is_nodes_fault: bool = False


@dataclass(frozen=True)
class JobState:
    job: Json
    pod: Json | None
    now: float
    refusal: str = ""
    """Why the Job could not make its pod."""
    queue_reason: str = ""
    """Kueue's."""
    was_preempted: bool = False

    def read(self) -> ClusterJob:
        metadata = self.job["metadata"]
        attempt_id, name = metadata["annotations"][ATTEMPT_ANNOTATION], metadata["name"]
        if end := next(self._ends(), None):
            node = self.pod["spec"].get("nodeName") if self.pod else None
            return ClusterJob(
                attempt_id=attempt_id,
                name=name,
                state="ended",
                reason=end.reason,
                outcome=Outcome.FAILED if end.is_jobs_fault else Outcome.MACHINE_FAULT,
                declined=end.declined,
                sick_node=node if end.is_nodes_fault else None,
            )
        if self.pod and self.pod["status"].get("phase") == "Running":
            return ClusterJob(attempt_id=attempt_id, name=name, state="running")
        reason = self._waits_for().rstrip(".")
        return ClusterJob(attempt_id=attempt_id, name=name, state="pending", reason=reason)

    def _waits_for(self) -> str:
        if not self.pod:
            suspended = "it is suspended until its queue admits it" * is_suspended(self.job)
            return self.queue_reason or self.refusal or suspended
        if node := self.pod["spec"].get("nodeName"):
            return f"its pod is starting on {node}"
        said: str = _condition(self.pod, "PodScheduled", "False").get("message", "")
        return re.split(r" (?:no new claims to deallocate|preemption:)", said)[0]

    def _ends(self) -> Iterator[_End]:
        """The first is the cause."""
        metadata = self.job["metadata"]
        if is_suspended(self.job) and metadata["generation"] > 1:  # It was not made so.
            yield _End(f"Its queue preempted Job {metadata['name']}, by suspending it.")
        if self.pod:
            yield from self._ends_by_the_cluster(self.pod)
            yield from self._ends_of_containers(self.pod)
            yield from self._ends_of_the_pod(self.pod)
        elif has_ended(self.job):
            pod = f"the pod of Job {metadata['name']}"
            was_disrupted = _condition(self.job, "Failed").get("reason") == "PodFailurePolicy"
            if self.was_preempted:
                yield _End(f"Kubernetes preempted {pod}.")
            yield _End(
                f"Kubernetes evicted {pod}." if was_disrupted else f"Somebody deleted {pod}."
            )
        elif self.refusal and not _FOR_NOW.search(self.refusal):
            yield _End(f"Kubernetes refuses the job's pod: {_sentence(self.refusal)}")

    def _ends_by_the_cluster(self, pod: Json) -> Iterator[_End]:
        status, name = pod["status"], _named(pod)
        if status.get("reason") == "Evicted":
            said = _sentence(status.get("message", ""))
            yield _End(f"Kubernetes evicted {name}: {said}", bool(_OWN_EXCESS.search(said)))
        if disruption := _condition(pod, "DisruptionTarget"):
            known = _DISRUPTIONS.get(disruption.get("reason", ""), "").format(pod=name)
            yield _End(known or f"Kubernetes ended {name}: {_sentence(disruption['message'])}")
        if "deletionTimestamp" in pod["metadata"]:
            yield _End(f"Somebody deleted {name}.")
        if status.get("phase") == "Failed" and status.get("reason"):
            sentence = f"Kubernetes ended {name}: {_sentence(status.get('message', ''))}"
            yield _End(sentence, is_nodes_fault=status["reason"] == "UnexpectedAdmissionError")

    def _ends_of_containers(self, pod: Json) -> Iterator[_End]:
        keys = "initContainerStatuses", "containerStatuses"
        statuses = [each for key in keys for each in pod["status"].get(key, [])]
        # With no container of the job's own, its steps run in the runner's.
        with_steps = pod["spec"]["containers"][0]["name"]
        for each in statuses:
            if each["state"].get("terminated", {}).get("reason") == "OOMKilled":
                if each["name"] == with_steps:
                    yield _End(f"The job ran out of memory in {_named(pod)}.", True)
                yield _End(f"The container {each['name']} of {_named(pod)} ran out of memory.")
        for each in statuses:
            if waiting := each["state"].get("waiting"):
                yield from self._ends_before_starting(each, waiting)
            elif (ended := each["state"].get("terminated", {})).get("exitCode"):
                line = ended.get("message", "").strip().rpartition("\n")[2]
                said = _sentence(line or f"exit code {ended['exitCode']}")
                if each["name"] == JOB and _BAD_IMAGE.search(line) and "hook" not in line:
                    yield _End(
                        f"The image cannot run /bin/sh, which every image needs: {said}", True
                    )
                # A job's own image must not be able to take nodes out of service.
                is_nodes = each["name"] != JOB and ended.get("reason") == "StartError"
                sentence = f"The container {each['name']} of {_named(pod)} ended: {said}"
                yield _End(sentence, is_nodes_fault=is_nodes)

    def _ends_before_starting(self, status: Json, waiting: Json) -> Iterator[_End]:
        reason, said = waiting.get("reason", ""), _sentence(waiting.get("message", ""))
        is_jobs = status["name"] == JOB
        if reason in _NO_IMAGE:
            sentence = f"The image {status['image']} cannot be pulled: {said}"
            is_refused = reason not in _PULL_FAILED or _REFUSED_IMAGE.search(said)
            yield _End(sentence, is_jobs and bool(is_refused))
        elif f'secret "{self.job["metadata"]["name"]}" not found' in said:
            if self._age > SECRET_SECONDS:
                yield _End("The provisioner stopped while it submitted the job.", declined=True)
        elif reason.startswith("CreateContainer") and not _KUBELET_IS_BUSY.search(said):
            sentence = f"The container {status['name']} cannot start: {said}"
            is_nodes = not is_jobs and reason == "CreateContainerError"
            yield _End(sentence, is_jobs and bool(_BAD_IMAGE.search(said)), is_nodes_fault=is_nodes)

    def _ends_of_the_pod(self, pod: Json) -> Iterator[_End]:
        if pod["status"].get("phase") in ("Succeeded", "Failed"):
            yield _End(f"The runner in {_named(pod)} ended without a result.")
        # The kubelet would give its containers as the reason. This is the node controller's doing.
        unready = _condition(pod, "Ready", "False")
        if unready and not unready.get("reason") and _condition(pod, "ContainersReady"):
            yield _End(f"The node of {_named(pod)} does not answer.")
        placed_at = pod["status"].get("phase") == "Pending" and pod["status"].get("startTime")
        if placed_at and self._since(placed_at) > PULLING_SECONDS:  # It holds its GPUs meanwhile.
            yield _End(f"After {PULLING_SECONDS // 60} minutes, {_named(pod)} has not started.")
        avoided = self.job["metadata"]["annotations"].get(AVOIDED_ANNOTATION)
        if avoided and _condition(pod, "PodScheduled", "False") and self._age > AVOID_NODE_SECONDS:
            yield _End(f"It has found no node but those that it avoids: {avoided}.", declined=True)

    @property
    def _age(self) -> float:
        return self._since(self.job["metadata"]["creationTimestamp"])

    def _since(self, moment: str) -> float:
        return self.now - datetime.fromisoformat(moment).timestamp()


def is_suspended(job: Json) -> bool:
    return bool(job["spec"].get("suspend"))


def has_ended(job: Json) -> bool:
    return bool(_condition(job, "Failed") or _condition(job, "Complete"))


def queue_reason(workload: Json) -> str:
    """Why Kueue has not admitted it."""
    waits = _condition(workload, "QuotaReserved", "False") or _condition(
        workload, "Admitted", "False"
    )
    return str(waits.get("message", ""))


def _condition(resource: Json, kind: str, status: str = "True") -> Json:
    conditions = resource.get("status", {}).get("conditions", [])
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), {})


def _named(pod: Json) -> str:
    name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
    return f"pod {name} on {node}" if node else f"pod {name}"


def _sentence(text: str) -> str:
    return " ".join(text.split())[-600:].rstrip(".") + "."
