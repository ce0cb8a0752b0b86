"""The operator's pod template: a Pod's manifest, which Flopgate completes for each job."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bot.runner.clusters.base import ClusterError
from bot.runner.clusters.kubernetes.layout import JOB, RUNNER

Json = dict[str, Any]
GPU_RESOURCES = {"nvidia.com/gpu": "nvidia", "amd.com/gpu": "amd"}
"""Each with its label."""

_FORBIDDEN = {
    "automountServiceAccountToken": "a job would get the account's rights",
    "hostPID": "a job could reach the runner's token",
    "shareProcessNamespace": "a job could reach the runner's token",
    "nodeName": "a sick node could not be avoided; use nodeSelector",
}


class _Part(BaseModel):
    """Only what Flopgate reads is described. The API server judges the rest."""

    model_config = ConfigDict(extra="allow")


class _Named(_Part):
    name: str


class _Mount(_Named):
    mountPath: str


class _Resources(_Part):
    limits: Json = {}
    requests: Json = {}


class _Container(_Part):
    name: Literal["job", "runner"]
    env: list[_Named] = []
    volumeMounts: list[_Mount] = []
    resources: _Resources = _Resources()
    securityContext: Json = {}


class _Spec(_Part):
    containers: list[_Container] = []
    initContainers: list[_Named] = []
    volumes: list[_Named] = []
    nodeSelector: dict[str, str] = {}
    affinity: dict[str, Json] = {}


class _Metadata(BaseModel, extra="forbid"):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class PodTemplate(BaseModel, extra="forbid"):
    apiVersion: Literal["v1"] = "v1"
    kind: Literal["Pod"] = "Pod"
    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if (found := YAML(typ="safe").load(path)) is not None:
                return cls.model_validate(_without_nulls(found))
            problem = "it is empty"
        except OSError as error:
            problem = str(error.strerror)
        except YAMLError as error:
            problem = " ".join(str(error).split())
        except ValidationError as error:
            first = error.errors()[0]
            where, what = ".".join(map(str, first["loc"])), first["msg"]
            problem = f"{where}: {what}" if where else what.removeprefix("Value error, ")
        raise ClusterError(f"The pod template {path} cannot be used: {problem}.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        spec = self.spec.model_dump()
        for key in (key for key in _FORBIDDEN if spec.get(key)):
            raise ValueError(f"remove {key}, since {_FORBIDDEN[key]}")
        for volume in (each for each in spec["volumes"] if "serviceAccountToken" in str(each)):
            raise ValueError(f"remove the volume {volume['name']}, which holds an account's token")
        if len({each.name for each in self.spec.containers}) < len(self.spec.containers):
            raise ValueError("two containers have one name")
        for container in spec["containers"]:
            for key in container.keys() & {"image", "command", "args"}:
                raise ValueError(f"remove the {key} of {container['name']}, which Flopgate sets")
        if self._gpus(RUNNER):
            raise ValueError(f"name the GPUs in the container {JOB}")
        gpus = list(map(str, self._gpus(JOB).values()))
        if len(gpus) > 1 or not all(map(str.isdecimal, gpus)):
            raise ValueError("name one kind of GPU, with a whole number")
        return self

    @property
    def most_gpus(self) -> tuple[str, int] | None:
        """The resource, and how many of it one job may get, if the operator says so."""
        return next(((name, int(count)) for name, count in self._gpus(JOB).items()), None)

    def container(self, name: str) -> Json:
        """A copy, without GPUs, in which the keys that are described above all exist."""
        found = (each for each in self.spec.containers if each.name == name)
        container: Json = next(found, _Container(name="job")).model_dump() | {"name": name}
        for key in ("limits", "requests"):
            amounts = container["resources"][key].items()
            container["resources"][key] = {k: v for k, v in amounts if k not in GPU_RESOURCES}
        return container

    def _gpus(self, name: str) -> Json:
        found = (each.resources for each in self.spec.containers if each.name == name)
        amounts = next((each.requests | each.limits for each in found), {})
        return {key: value for key, value in amounts.items() if key in GPU_RESOURCES}


def _without_nulls(value: Any) -> Any:
    """Kubernetes reads a key without a value as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
