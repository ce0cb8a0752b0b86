"""The Job and the Secret of an attempt. Of the pipeline file, only the image goes in as text."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from bot.protocol import Purpose, Task
from bot.runner.clusters.base import OVERHEAD_SECONDS, TOKEN_VARIABLE, JobRequest
from bot.runner.clusters.kubernetes.image import image_of
from bot.runner.clusters.kubernetes.layout import (
    JOB,
    NODE_VARIABLE,
    PIPES,
    PROBE,
    RUNNER,
    VOLUME,
    WORK_DIR,
    PodPlan,
)
from bot.runner.clusters.kubernetes.shells import entry_script
from bot.runner.clusters.kubernetes.template import Json, PodTemplate

OWNER_LABEL = "flopgate/owner"
ATTEMPT_ANNOTATION = "flopgate/attempt"
AVOIDED_ANNOTATION = "flopgate/avoided-nodes"
PULLING_SECONDS = 1800
KEPT_SECONDS = 86_400
"""After its end, for a provisioner that never comes back."""

# A container's first process loses a SIGTERM that comes before it has a handler, as Python would.
# With an exit code of 0, an evicted pod's Job would be complete, and keep no trace of the cause.
_INIT = """trap 'kill $!; wait $!; exit 143' TERM; "$@" & wait $!"""
_PROGRAM = ["/bin/sh", "-c", _INIT, "sh", "/opt/flopgate/bin/python", "-P", "-m", "bot.cli.pod"]
_EXCLUSIVE_LABEL = "flopgate/exclusive"
_VOLUME_NAME = "flopgate"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def secret_manifest(job: Json, token: str) -> Json:
    """`job` is as the API server has answered. The Secret is deleted with it."""
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
    metadata = {"name": name, "ownerReferences": [owner]}
    return {"metadata": metadata, "immutable": True, "stringData": {"token": token}}


@dataclass(frozen=True)
class JobManifest:
    request: JobRequest
    template: PodTemplate
    runner_image: str
    gpu_resource: str

    def build(self) -> Json:
        """Raises RefusedError. The Job has the template's labels too, where Kueue reads them."""
        request, given = self.request, self.template.metadata
        notes = {ATTEMPT_ANNOTATION: request.settings.attempt_id, "flopgate/job": request.task.name}
        if request.avoided_nodes:
            notes[AVOIDED_ANNOTATION] = ", ".join(request.avoided_nodes)
        labels = given.labels | {OWNER_LABEL: request.owner}
        if request.task.job.exclusive:
            labels[_EXCLUSIVE_LABEL] = "true"
        metadata = {"labels": labels, "annotations": given.annotations | notes}
        # It changes nothing but the Job's message, which outlives a pod that was disrupted.
        disruption = {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}
        spec = {
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [disruption]},
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": {"metadata": metadata, "spec": self._pod()},
        }
        return {"metadata": metadata | {"name": self._name}, "spec": spec}

    @property
    def _name(self) -> str:
        return f"flopgate-{self.request.settings.attempt_id}"

    def _pod(self) -> Json:
        task, config = self.request.task, self.request.settings.config
        grace = config.longest_grace_seconds
        defaults = {"enableServiceLinks": False, "terminationGracePeriodSeconds": int(grace) + 30}
        pod: Json = defaults | self.template.spec.model_dump()
        job = self.template.container(JOB)
        _add_volume(pod, job, "flopgate-shm", "/dev/shm", {"medium": "Memory"})
        pod["volumes"].append({"name": _VOLUME_NAME, "emptyDir": {}})
        if task.job.container:
            self._add_containers(pod, job, image_of(task, task.job.container))
        else:
            pod["containers"] = [self._with_gpus(self._runner(job | {"name": RUNNER}))]
        _avoid(pod["affinity"], self.request.avoided_nodes)
        _keep_apart(pod["affinity"], OWNER_LABEL if task.job.exclusive else _EXCLUSIVE_LABEL)
        seconds = math.ceil(task.timeout_seconds) + OVERHEAD_SECONDS + PULLING_SECONDS
        fixed = {"restartPolicy": "Never", "automountServiceAccountToken": False}
        return pod | fixed | {"activeDeadlineSeconds": seconds}

    def _add_containers(self, pod: Json, job: Json, image: str) -> None:
        """The job's comes first, so that no runner is started while its image is pulled."""
        runner, plan = self._unprivileged(RUNNER), _plan(self.request.task, image)
        # The containers share a network, where a step could read the runner's requests.
        capabilities = job["securityContext"].setdefault("capabilities", {})
        capabilities["drop"] = [*capabilities.get("drop", []), "NET_RAW"]
        if plan.is_benchmark:
            job["securityContext"]["readOnlyRootFilesystem"] = True
            _add_volume(pod, job, "flopgate-tmp", "/tmp", {})
            watched = _watched_mounts(job)
            job["volumeMounts"].append(_part(VOLUME / "links") | {"mountPath": str(VOLUME)})
            runner["volumeMounts"] += watched
            paths = tuple(Path(each["mountPath"]) for each in watched)
            plan = plan.model_copy(update={"volumes": paths})
        # Each is a mount of its own, which no step can swap for a link to the runner's files.
        folders = (each for side in range(plan.sides) for each in astuple(plan.folders(side)))
        job["volumeMounts"] += [_part(PIPES) | {"readOnly": True}, *map(_part, folders)]
        job |= {"image": image} | _command("/bin/sh", "-c", entry_script(PIPES, plan.sides))
        runner = self._runner(runner, plan.model_dump_json())
        pod["containers"] = [self._with_gpus(job), _without_gpus(runner)]
        if self.request.settings.gpus:
            probe = self._ours(self._unprivileged(PROBE))
            pod["initContainers"].append(self._with_gpus(probe))

    def _unprivileged(self, name: str) -> Json:
        container = self.template.container(RUNNER)
        security = _UNPRIVILEGED | container["securityContext"]
        return container | {"name": name, "securityContext": security}

    def _runner(self, container: Json, *arguments: str) -> Json:
        sources = {
            TOKEN_VARIABLE: {"secretKeyRef": {"name": self._name, "key": "token"}},
            NODE_VARIABLE: {"fieldRef": {"fieldPath": "spec.nodeName"}},
        }
        container["env"] += [{"name": k, "valueFrom": v} for k, v in sources.items()]
        return self._ours(container, *arguments)

    def _ours(self, container: Json, *arguments: str) -> Json:
        settings = self.request.settings
        config = replace(settings.config, work_dir=WORK_DIR)
        told = settings.model_copy(update={"config": config}).model_dump_json()
        container["volumeMounts"].append({"name": _VOLUME_NAME, "mountPath": str(VOLUME)})
        if all(each["name"] != "HOME" for each in container["env"]):
            container["env"].append({"name": "HOME", "value": str(VOLUME)})
        command = _command(*_PROGRAM, container["name"], told, *arguments)
        return container | {"image": self.runner_image} | command

    def _with_gpus(self, container: Json) -> Json:
        if not (gpus := self.request.settings.gpus):
            return _without_gpus(container)
        container["resources"]["limits"][self.gpu_resource] = gpus
        return container


def _plan(task: Task, image: str) -> PodPlan:
    if not task.job.benchmark or task.purpose is not Purpose.VERDICT:
        return PodPlan(image=image)
    sides, interleaves = 1 + len(task.baselines), task.job.benchmark.interleave
    return PodPlan(image=image, sides=sides, is_benchmark=True, interleaves=interleaves)


def _command(*words: str) -> Json:
    """The kubelet would fill in `$(NAME)`."""
    escaped = [word.replace("$", "$$") for word in words]
    return {"command": escaped, "terminationMessagePolicy": "FallbackToLogsOnError"}


def _without_gpus(container: Json) -> Json:
    """CUDA images ask for all of a node's, and get them from NVIDIA's runtime."""
    container["env"].append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
    return container


def _add_volume(pod: Json, container: Json, name: str, path: str, settings: Json) -> None:
    """Unless the template has one there."""
    if all(Path(each["mountPath"]) != Path(path) for each in container["volumeMounts"]):
        pod["volumes"].append({"name": name, "emptyDir": settings})
        container["volumeMounts"].append({"name": name, "mountPath": path})


def _part(folder: Path) -> Json:
    """The mount of one folder of the runner's volume, at the path that it has there."""
    return {
        "name": _VOLUME_NAME,
        "mountPath": str(folder),
        "subPath": str(folder.relative_to(VOLUME)),
    }


def _watched_mounts(job: Json) -> list[Json]:
    """The runner looks in these for what one side of a benchmark has left to another."""
    return [
        each | {"mountPath": f"/volumes/{number}{each['mountPath']}", "readOnly": True}
        for number, each in enumerate(job["volumeMounts"])
        if not each.get("readOnly")
    ]


def _avoid(affinity: Json, nodes: Sequence[str]) -> None:
    """A node needs to match only one term, so each of them gets the condition."""
    others = [{"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in nodes]
    if others:
        required = affinity.setdefault("nodeAffinity", {}).setdefault(_REQUIRED, {})
        for term in required.setdefault("nodeSelectorTerms", [{}]):
            term.setdefault("matchFields", []).extend(others)


def _keep_apart(affinity: Json, label: str) -> None:
    """Both pods need the rule. One that waits by the other's alone is tried again minutes late."""
    others = {"matchExpressions": [{"key": label, "operator": "Exists"}]}
    term = {"labelSelector": others, "topologyKey": "kubernetes.io/hostname"}
    affinity.setdefault("podAntiAffinity", {}).setdefault(_REQUIRED, []).append(term)
