"""A namespace for one test's jobs, in which the provisioner has the rights of the Helm chart."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import Any

from tests.support.kubernetes import GPUS, NODE, Kubernetes, kubernetes
from tests.support.kubernetes_images import ROOT, RUNNER_IMAGE, SEARCH_PATH, SHELL_IMAGE

CHART = ROOT / "deploy/helm"


@dataclass
class Namespace:
    cluster: Kubernetes
    name: str
    folder: Path
    """The test's. Jobs can read it, write to its `notes`, and run what is in its `bin`."""

    @property
    def flags(self) -> tuple[str, ...]:
        """For `flopgate runner`."""
        files = f"--kubernetes-image={RUNNER_IMAGE}", f"--kubernetes-template={self.template}"
        return "--kubernetes", self.name, *files

    @property
    def environment(self) -> dict[str, str]:
        return {"KUBECONFIG": str(self.cluster.folder / f"{self.name}.json")}

    @property
    def home(self) -> str:
        """The namespace of the provisioner's account."""
        return f"{self.name}-home"

    def unfinished(self) -> dict[str, str]:
        """The phase of each Job's pod, by the Job's name. A pod or a Secret that is left counts."""
        found = {}
        for each in self.get("secrets,jobs,pods"):
            name = each["metadata"].get("labels", {}).get("job-name") or each["metadata"]["name"]
            if name.startswith("flopgate-"):
                found[name] = each.get("status", {}).get("phase", "Pending")
        return found

    def pause(self) -> None:
        """New jobs stay pending."""
        self.cluster.kubectl("cordon", NODE)

    def resume(self) -> None:
        self.cluster.kubectl("uncordon", NODE)

    def preempt(self) -> None:
        """By a short pod that outranks all others, and needs every GPU."""
        spec = _trivial_pod(GPUS) | {"priorityClassName": "system-cluster-critical"}
        self.create("v1", "Pod", f"urgent-{token_hex(4)}", spec=spec)

    def run_bare_job(self) -> None:
        name = f"bare-{token_hex(4)}"
        self.create("batch/v1", "Job", name, spec={"template": {"spec": _trivial_pod(1)}})
        self.kubectl("wait", f"job/{name}", "--for=condition=Complete")

    def shown(self) -> str:
        """All that its users can read of the jobs."""
        return json.dumps(self.get("jobs,pods,events"))

    def write_template(
        self, job: dict[str, Any] | None = None, mounts: Mapping[str, Path] = {}, **spec: Any
    ) -> None:
        """With more keys for the job's container, and for the pod."""
        (notes := self.folder / "notes").touch()
        notes.chmod(0o666)
        self.folder.chmod(0o755)
        paths = {"test": self.folder, "notes": notes, **mounts}
        container = {
            "name": "job",
            "env": [{"name": "PATH", "value": f"{self.folder}/bin:{SEARCH_PATH}"}],
            "volumeMounts": [
                {"name": name, "mountPath": str(path), "readOnly": path.is_dir()}
                for name, path in paths.items()
            ],
        }
        own = {
            "hostNetwork": True,
            "containers": [container | (job or {})],
            "volumes": [{"name": k, "hostPath": {"path": str(v)}} for k, v in paths.items()],
        }
        self.template.write_text(json.dumps({"spec": own | spec}))

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return self.cluster.kubectl(f"--namespace={self.name}", *arguments, stdin=stdin)

    def get(self, kinds: str) -> list[dict[str, Any]]:
        return self.cluster.get(kinds, f"--namespace={self.name}")

    def create(self, version: str, kind: str, name: str, **fields: Any) -> None:
        manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("create", "--filename=-", stdin=json.dumps(manifest))

    def install_chart(self, values: dict[str, Any]) -> None:
        command = ["helm", f"--kubeconfig={self.cluster.admin}", f"--namespace={self.home}"]
        command += [
            "install",
            "ci",
            str(CHART),
            "--values=-",
            "--take-ownership",
            "--force-conflicts",
        ]
        subprocess.run(command, input=json.dumps(values), text=True, check=True, timeout=120)

    @property
    def template(self) -> Path:
        return self.folder / "pod-template.yaml"


def _trivial_pod(gpus: int) -> dict[str, Any]:
    resources = {"limits": {"nvidia.com/gpu": gpus}}
    container = {"name": "short", "image": SHELL_IMAGE, "command": ["true"], "resources": resources}
    return {"restartPolicy": "Never", "hostNetwork": True, "containers": [container]}


def render_chart(*arguments: str) -> str:
    command = ["helm", "template", "ci", str(CHART), f"--set=image={RUNNER_IMAGE}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@contextmanager
def namespace(cluster: Kubernetes, folder: Path) -> Iterator[Namespace]:
    made = Namespace(cluster, f"jobs-{token_hex(4)}", folder)
    for name in (made.name, made.home):
        cluster.kubectl("create", "namespace", name)
    where = f"--namespace={made.home}", f"--set=provisioner.namespace={made.name}"
    rights = render_chart(*where, "--show-only=templates/rights.yaml")
    cluster.kubectl("apply", "--filename=-", stdin=rights)
    token = cluster.kubectl("create", "token", "ci-provisioner", where[0], "--duration=2h")
    cluster.write_kubeconfig(Path(made.environment["KUBECONFIG"]), token.strip())
    made.write_template()
    try:
        yield made
    finally:
        made.kubectl("delete", "jobs,pods", "--all", "--grace-period=1", "--wait=false")
        cluster.kubectl("delete", "namespace", made.name, made.home, "--wait=false")
        made.resume()


@contextmanager
def kubernetes_namespace() -> Iterator[Namespace]:
    """In a cluster of its own."""
    with kubernetes() as cluster:
        (folder := cluster.folder / "test").mkdir()
        with namespace(cluster, folder) as made:
            yield made
