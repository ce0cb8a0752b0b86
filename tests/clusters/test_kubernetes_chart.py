"""The Helm chart, on a real cluster. Every other test of Kubernetes runs under its rights too."""

import json
import subprocess

import pytest

from bot.runner.clusters.kubernetes.cluster import RIGHTS
from tests.clusters.test_kubernetes import POLICY, boxed, pytestmark  # noqa: F401
from tests.service.pipelines import CHANGE, pipeline
from tests.support.kubernetes_images import RUNNER_IMAGE
from tests.support.kubernetes_namespace import render_chart


async def test_the_charts_provisioner_runs_a_job_without_seeing_the_nodes(provisioner, cluster):
    repo, home = provisioner.repo, f"--namespace={cluster.home}"
    cluster.cluster.kubectl("delete", "clusterrolebinding", f"{cluster.home}-ci-provisioner")
    cluster.write_template({"resources": {"limits": {"nvidia.com/gpu": 2}}})
    token = f"--from-literal=token={provisioner.token}"
    cluster.cluster.kubectl("create", "secret", "generic", "flopgate-runner", token, home)
    own = {"namespace": cluster.name, "server": repo.access.bot_url}
    own |= {"args": ["--label=box", "--simulated-gpus=1"]}
    own |= {"podTemplate": json.loads(cluster.template.read_text())}

    cluster.install_chart({"image": RUNNER_IMAGE, "server": {"enabled": False}, "provisioner": own})

    # This cluster has no network but the host's loopback.
    address = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": cluster.cluster.port,
    }
    env = [{"name": name, "value": str(value)} for name, value in address.items()]
    pod = {"hostNetwork": True, "containers": [{"name": "provisioner", "env": env}]}
    patch = json.dumps({"spec": {"template": {"spec": pod}}})
    cluster.cluster.kubectl("patch", "deployment", "ci-provisioner", f"--patch={patch}", home)
    await repo.configure(pipeline(boxed("test", "note $FLOPGATE_GPUS", gpus="all")))
    await (await repo.open_pull_request(CHANGE)).check("success")
    assert repo.notes() == {"sim-0,sim-1": 1}
    assert "list nodes" not in cluster.cluster.requests_from(cluster.home)
    assert cluster.home not in cluster.kubectl("get", "clusterrolebindings")


def test_the_role_has_only_what_the_doctor_asks_for(cluster):
    [role] = cluster.get("roles")

    assert {
        f"{resource}.{group}".rstrip("."): rule["verbs"]
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    } == RIGHTS


@pytest.mark.parametrize("values", ["server.workers=0", "server.workers=2,server.storage="])
def test_its_own_pods_meet_the_restricted_policy(cluster, values):
    cluster.kubectl(
        "label", "namespace", cluster.name, f"{POLICY.replace('enforce', 'warn')}=restricted"
    )
    shown = (f"--show-only=templates/{name}.yaml" for name in ("server", "provisioner"))

    manifests = render_chart(f"--set={values}", *shown)

    strict = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    assert "ci-server created" in cluster.kubectl(
        "create", "--filename=-", *strict, stdin=manifests
    )


@pytest.mark.parametrize(
    ("values", "says"),
    [("server.workers=1", "cannot share"), ("provisioner.namespace=default", "of their own")],
)
def test_it_refuses_values_that_would_lose_data_or_secrets(cluster, values, says):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        render_chart(f"--set={values}", "--namespace=default")

    assert says in refusal.value.stderr
