"""A real Kubernetes of one node, with fake GPUs, on loopback and with its state in one folder.

It needs root. The kubelet and containerd have mount and process namespaces of their own, so every
mount and container ends with them, and Docker's are out of their sight.
"""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.kubernetes_images import PAUSE_IMAGE, write_archive
from tests.support.services import START_SECONDS, Service, ServiceError, free_ports, is_listening

NODE = "node1"
GPUS = 4
_PROGRAMS = "etcd", "kube-apiserver", "kubelet", "kubectl", "helm", "containerd", "runc", "busybox"
_CNI_PLUGINS = Path("/usr/lib/cni")
_CGROUPS = Path("/sys/fs/cgroup")

# The kubelet would set these parameters of the kernel for the whole machine. It is shown files.
_NODE_SCRIPT = """
set -e
mount --make-rshared /
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \\
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run); echo ${pair#*=} >$file; mount --bind $file /proc/sys/${pair%=*}
done
containerd --config containerd.toml &
until [ -S containerd.sock ] && ctr --address containerd.sock version; do sleep 0.05; done
ctr --address containerd.sock --namespace k8s.io images import images/images.tar
kubelet --config kubelet.json --kubeconfig admin.json --root-dir "$PWD/kubelet" \\
  --cert-dir "$PWD/kubelet/pki" --hostname-override "$1" &
wait
"""
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
state = "/run/containerd"
grpc.address = "{folder}/containerd.sock"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
"""


def is_installed() -> bool:
    return os.geteuid() == 0 and all(map(shutil.which, _PROGRAMS)) and _CNI_PLUGINS.is_dir()


@dataclass
class Kubernetes:
    folder: Path
    port: int
    api_server: Service = field(init=False)
    node: Service = field(init=False)

    @property
    def admin(self) -> Path:
        """A kubeconfig."""
        return self.folder / "admin.json"

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        command = ["kubectl", f"--kubeconfig={self.admin}", f"--cache-dir={self.folder}/cache"]
        done = subprocess.run(
            [*command, *arguments], input=stdin, capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            raise ServiceError(f"kubectl {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    def get(self, kinds: str, *arguments: str) -> list[dict[str, Any]]:
        return list(json.loads(self.kubectl("get", kinds, "--output=json", *arguments))["items"])

    def write_kubeconfig(self, path: Path, token: str) -> Path:
        authority = str(self.folder / "certificates/apiserver.crt")
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def requests_from(self, namespace: str) -> list[str]:
        """Those of its service accounts so far, such as `list jobs`."""
        events = map(json.loads, (self.folder / "audit.log").read_text().splitlines())
        group = f"system:serviceaccounts:{namespace}"
        own = (each for each in events if group in each["user"]["groups"])
        return [f"{each['verb']} {each['objectRef']['resource']}" for each in own]

    @contextmanager
    def silent_node(self) -> Iterator[None]:
        """Stops the kubelet meanwhile. Its containers go on."""
        processes = psutil.Process(self.node.process.pid).children(recursive=True)
        [kubelet] = [each for each in processes if each.name() == "kubelet"]
        kubelet.suspend()
        try:
            yield
        finally:
            kubelet.resume()

    def answers(self, *arguments: str) -> bool:
        with suppress(ServiceError):
            return bool(self.kubectl(*arguments))
        return False


@contextmanager
def kubernetes() -> Iterator[Kubernetes]:
    if not is_installed():
        raise ServiceError("Kubernetes needs root, and what script/test-cluster installs.")
    with TemporaryDirectory(prefix="kubernetes-") as name, ExitStack() as stack:
        folder, (port, *etcd_ports) = Path(name), free_ports(3)
        cluster = Kubernetes(folder, port)
        etcd = stack.enter_context(_etcd(folder, *etcd_ports).running())
        cluster.api_server = stack.enter_context(_api_server(cluster, etcd.url).running())
        for service in _controllers(cluster):
            stack.enter_context(service.running())
        write_archive(folder / "images")
        cgroup = stack.enter_context(_cgroup(folder.name))
        cluster.node = stack.enter_context(_node(cluster, cgroup).running())
        gpus = json.dumps({"status": {"capacity": {"nvidia.com/gpu": GPUS}}})
        cluster.kubectl("patch", "node", NODE, "--subresource=status", f"--patch={gpus}")
        allocatable = r"--for=jsonpath={.status.allocatable.nvidia\.com/gpu}"
        cluster.kubectl("wait", f"node/{NODE}", allocatable, "--for=condition=Ready")
        yield cluster


def _service(folder: Path, command: list[object], is_ready: Callable[[], object]) -> Service:
    """It ends with this process, even one that is killed."""
    folder.mkdir(exist_ok=True)
    return Service(["setpriv", "--pdeathsig=KILL", *command], folder, "", is_ready)


def _etcd(folder: Path, port: int, peer_port: int) -> Service:
    url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{peer_port}"
    command: list[object] = ["etcd", "--data-dir=data", "--unsafe-no-fsync"]
    command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    command += [f"--listen-peer-urls={peer}"]
    service = _service(folder / "etcd", command, lambda: is_listening(port))
    service.url = url
    return service


def _api_server(cluster: Kubernetes, etcd: str) -> Service:
    folder, token = cluster.folder, token_hex(16)
    cluster.write_kubeconfig(cluster.admin, token)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(*form, serialization.NoEncryption())
    (folder / "accounts.key").write_bytes(key)
    audited = {"level": "Metadata", "userGroups": ["system:serviceaccounts"]}
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [audited]}
    (folder / "audit.json").write_text(json.dumps(policy | {"omitStages": ["RequestReceived"]}))
    flags = {
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": cluster.port,
        "cert-dir": folder / "certificates",
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": folder / "accounts.key",
        "service-account-signing-key-file": folder / "accounts.key",
        "service-cluster-ip-range": "10.0.0.0/24",
        "audit-policy-file": folder / "audit.json",
        "audit-log-path": folder / "audit.log",
    }
    return _service(
        folder / "api-server",
        ["kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())],
        lambda: is_listening(cluster.port) and cluster.answers("get", "--raw=/readyz"),
    )


def _controllers(cluster: Kubernetes) -> list[Service]:
    common = [f"--kubeconfig={cluster.admin}", "--leader-elect=false", "--secure-port=0"]
    common += ["--kube-api-qps=200", "--kube-api-burst=400"]
    manager = [f"--root-ca-file={cluster.folder}/certificates/apiserver.crt"]
    manager += ["--node-monitor-period=1s", "--node-monitor-grace-period=20s"]
    manager += [f"--flex-volume-plugin-dir={cluster.folder}/volume-plugins"]
    return [
        _service(cluster.folder / name, [f"kube-{name}", *common, *flags], lambda: True)
        for name, flags in (("scheduler", []), ("controller-manager", manager))
    ]


def _node(cluster: Kubernetes, cgroup: str) -> Service:
    """Its only network plugin is loopback, so a pod reaches a server by `hostNetwork`."""
    folder = cluster.folder
    settings = _CONTAINERD.format(folder=folder, pause=PAUSE_IMAGE, plugins=_CNI_PLUGINS)
    (folder / "containerd.toml").write_text(settings)
    (folder / "cni").mkdir()
    network = {"cniVersion": "0.3.1", "name": "loopback", "type": "loopback"}
    (folder / "cni/loopback.conf").write_text(json.dumps(network))
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{folder}/containerd.sock",
        "volumePluginDir": f"{folder}/volume-plugins",
        "podLogsDir": f"{folder}/pod-logs",
        "enableServer": False,
        "healthzPort": 0,
        "makeIPTablesUtilChains": False,
        "resolvConf": "",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "cgroupRoot": cgroup,
        "nodeStatusUpdateFrequency": "2s",
        "nodeLeaseDurationSeconds": 8,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    }
    (folder / "kubelet.json").write_text(json.dumps(kubelet))
    unshare = "unshare", "--mount", "--pid", "--mount-proc", "--kill-child"
    return _service(
        folder,
        [*unshare, "sh", "-c", _NODE_SCRIPT, "sh", NODE],
        lambda: cluster.answers("wait", "--for=create", f"node/{NODE}", "--timeout=5s"),
    )


@contextmanager
def _cgroup(name: str) -> Iterator[str]:
    """The parent of the pods' groups. It can be removed only once their processes have ended."""
    is_unified = (_CGROUPS / "cgroup.controllers").exists()
    roots = {_CGROUPS} if is_unified else {each.resolve() for each in _CGROUPS.iterdir()}
    for root in roots:
        (root / name).mkdir()
    try:
        yield f"/{name}"
    finally:
        deadline = time.monotonic() + START_SECONDS
        while left := [path for root in roots for path, *_ in os.walk(root / name, topdown=False)]:
            if time.monotonic() > deadline:
                raise ServiceError(f"A process is left in {left[0]}.")
            for path in left:
                with suppress(OSError):
                    Path(path).rmdir()
