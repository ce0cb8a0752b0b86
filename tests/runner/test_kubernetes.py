"""Templates, manifests and states, for the sites and faults that the test cluster cannot have."""

import json
import subprocess
from pathlib import Path

import pytest

from bot.pipeline.spec import BenchmarkSpec, ContainerSpec, JobSpec
from bot.protocol import AVOID_NODE_SECONDS, Side
from bot.runner.clusters.base import ClusterError, JobRequest, OneShotSettings, RefusedError
from bot.runner.clusters.kubernetes.manifests import JobManifest
from bot.runner.clusters.kubernetes.states import JobState, queue_reason
from bot.runner.clusters.kubernetes.template import PodTemplate
from bot.runner.config import RunnerConfig
from tests.support.jobs import plain_task
from tests.support.needs import ROOT

EXAMPLE = PodTemplate.read(ROOT / "deploy/pod-template.yaml")
BASE = Side(name="base", label="main", sha="b" * 40)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def manifest(image="cuda", *, template=EXAMPLE, gpus=2, avoided=(), task=None, **job):
    spec = JobSpec(**{"container": image and ContainerSpec(image=image)} | job)
    config = RunnerConfig("lab", Path("/home/lab"))
    settings = OneShotSettings(server="", config=config, gpus=gpus, attempt_id="a1")
    changed = plain_task("box", gpus).model_copy(update={"job": spec, **(task or {})})
    request = JobRequest("own", settings, "the-token", changed, avoided)
    return JobManifest(request, template, "flopgate", "amd.com/gpu").build()


def pod(*arguments, **keys):
    return manifest(*arguments, **keys)["spec"]["template"]["spec"]


def test_a_job_has_the_template_and_its_own_gpus():
    made = manifest()
    spec = made["spec"]["template"]["spec"]
    [probe], (job, runner) = spec["initContainers"], spec["containers"]

    assert made["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "ci"
    assert (made["spec"]["backoffLimit"], spec["restartPolicy"]) == (0, "Never")
    assert spec["automountServiceAccountToken"] is False
    assert spec["tolerations"][0]["key"] == "nvidia.com/gpu"
    assert job["resources"]["limits"] == {"cpu": 16, "memory": "128Gi", "amd.com/gpu": 2}
    assert probe["resources"]["limits"] == {"cpu": 2, "memory": "2Gi", "amd.com/gpu": 2}
    assert runner["resources"]["limits"] == {"cpu": 2, "memory": "2Gi"}
    assert [m["name"] for m in job["volumeMounts"] if m["mountPath"] == "/dev/shm"] == ["shm"]
    assert job["securityContext"]["capabilities"]["drop"] == ["NET_RAW"]
    assert "the-token" not in json.dumps(made)
    assert ["secretKeyRef" in json.dumps(each) for each in (probe, job, runner)] == [0, 0, 1]
    assert manifest() == made  # The template is as it was.


def test_of_the_pipeline_files_container_only_the_image_reaches_the_pod():
    greedy = ContainerSpec(
        image="cuda", options="--privileged --user 0", volumes=["/:/host"], env={"A": "b"}
    )

    assert manifest(container=greedy) == manifest("cuda")


def test_a_job_without_a_container_has_the_gpus_beside_its_runner():
    spec = pod(None)

    [runner] = spec["containers"]
    assert (runner["image"], runner["resources"]["limits"]["amd.com/gpu"]) == ("flopgate", 2)
    assert not spec["initContainers"]


def test_the_runners_first_process_hands_on_sigterm_and_fails():
    init = [word.replace("$$", "$") for word in pod()["containers"][1]["command"][:4]]
    script = "trap 'echo stopped; exit 0' TERM; kill $PPID; while :; do sleep 0.01; done"

    done = subprocess.run([*init, "sh", "-c", script], capture_output=True, timeout=10)

    assert (done.stdout, done.returncode) == (b"stopped\n", 143)


def test_each_of_the_templates_terms_avoids_the_nodes():
    terms = [{"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in "ab"]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}

    spec = pod(template=PodTemplate(spec={"affinity": affinity}), avoided=["n1", "n2"])

    for term in spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]:
        assert term["matchExpressions"]
        assert [each["values"] for each in term["matchFields"]] == [["n1"], ["n2"]]


def test_an_image_is_filled_in_from_the_matrix_by_way_of_env():
    task = {"contexts": {"matrix": {"cuda": 13}}, "env": {"KEY": "${{ hashFiles('a') }}"}}

    spec = pod("docker://cuda:${{ env.TAG }}", task=task, env={"TAG": "v${{ matrix.cuda }}"})

    assert spec["containers"][0]["image"] == "cuda:v13"


@pytest.mark.parametrize(
    ("image", "says"),
    [
        ("cuda:${{ hashFiles('a') }}", "cannot depend on"),
        ("cuda:${{ runner.arch }}", "cannot depend on"),
        ("cuda:${{ github.sha }}", "the same image"),
        ("${{ matrix.absent }}", "not the name of an image"),
    ],
)
def test_an_image_that_cannot_be_known_fails_the_job(image, says):
    with pytest.raises(RefusedError, match=says) as refusal:
        manifest(image, task={"baselines": [BASE]}, benchmark=BenchmarkSpec(run="x", results=[]))

    assert refusal.value.jobs_fault


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("spec: {hostPID: true}", "remove hostPID"),
        ("spec: {shareProcessNamespace: true}", "the runner's token"),
        ("spec: {automountServiceAccountToken: true}", "the account's rights"),
        ("spec: {volumes: [{name: a, projected: {sources: [serviceAccountToken: {}]}}]}", "token"),
        ("spec: {containers: [{name: main}]}", "spec.containers.0.name"),
        ("spec: {containers: [{name: job, image: x}]}", "remove the image of job"),
        ("spec: {containers: [{name: job, resources: {limits: {amd.com/gpu: .5}}}]}", "whole"),
        ("tolerations: []", "tolerations"),
        ("kind: Job", "'Pod'"),
        ("", "empty"),
        ("spec: {}\nspec: {}", "duplicate key"),
    ],
)
def test_a_template_that_cannot_be_used_says_why(tmp_path, text, says):
    (tmp_path / "pod.yaml").write_text(text)

    with pytest.raises(ClusterError, match=says):
        PodTemplate.read(tmp_path / "pod.yaml")


def state(status, *, age=0, avoided=()):
    job = manifest(avoided=avoided)
    job["metadata"]["creationTimestamp"] = "1970-01-01T00:00:00Z"
    spec = job["spec"]["template"]["spec"] | {"nodeName": "n1"}
    return JobState(job, {"metadata": {"name": "p"}, "spec": spec, "status": status}, age).read()


def container(name, kind, **fields):
    return {"containerStatuses": [{"name": name, "image": "cuda", "state": {kind: fields}}]}


def condition(kind, status, **fields):
    return {"conditions": [{"type": kind, "status": status, **fields}]}


def pull(name, message):
    return container(name, "waiting", reason="ErrImagePull", message=message)


def evicted(message):
    return {"phase": "Failed", "reason": "Evicted", "message": message}


@pytest.mark.parametrize(
    ("status", "outcome", "says"),
    [
        (container("job", "terminated", reason="OOMKilled"), "failed", "ran out of memory"),
        (container("runner", "terminated", reason="OOMKilled"), "machine_fault", "runner"),
        (pull("job", "cuda: not found"), "failed", "cuda cannot be pulled"),
        (pull("job", "429 Too Many Requests"), "machine_fault", "429"),
        (pull("job", "pull access denied"), "failed", "denied"),
        (pull("job", "pull QPS exceeded"), "machine_fault", "QPS"),
        (pull("job", "write /var/lib: no space left on device"), "machine_fault", "no space"),
        (pull("job", 'Back-off pulling image "cuda"'), "machine_fault", "Back-off"),
        (pull("runner", "not found"), "machine_fault", "not found"),
        (
            container("job", "terminated", exitCode=128, message="running hook #0: exec: nvidia"),
            "machine_fault",
            "nvidia",
        ),
        (evicted("The node was low on resource: memory."), "machine_fault", "low on resource"),
        (evicted('Usage of EmptyDir volume "a" exceeds the limit "1Gi".'), "failed", "1Gi"),
        (
            condition("DisruptionTarget", "True", reason="DeletionByTaintManager"),
            "machine_fault",
            "pod p on n1, because the node is down",
        ),
        ({"phase": "Succeeded"}, "machine_fault", "without a result"),
    ],
)
def test_whose_fault_an_end_is(status, outcome, says):
    job = state(status)

    assert (job.state, job.outcome) == ("ended", outcome)
    assert says in job.reason


@pytest.mark.parametrize(
    ("status", "node"),
    [
        (container("probe", "terminated", exitCode=128, reason="StartError"), "n1"),
        (container("probe", "waiting", reason="CreateContainerError", message="CDI device"), "n1"),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, "n1"),
        (container("job", "terminated", exitCode=128, reason="StartError"), None),
        (container("runner", "terminated", exitCode=1, reason="Error"), None),
    ],
)
def test_a_node_that_cannot_start_flopgates_own_containers_is_sick(status, node):
    job = state(status)

    assert (job.state, job.sick_node) == ("ended", node)


def test_a_pod_that_never_starts_gives_its_gpus_back():
    starting = {"phase": "Pending", "startTime": "1970-01-01T01:00:00Z"}

    assert state(starting, age=3700).state == "pending"
    assert "has not started" in state(starting, age=7200).reason


def test_a_busy_kubelet_ends_no_job():
    said = "failed to sync secret cache: timed out waiting for the condition"

    job = state(container("runner", "waiting", reason="CreateContainerConfigError", message=said))

    assert job.state == "pending"


def test_a_job_that_avoids_nodes_waits_only_for_as_long_as_they_are_avoided():
    unscheduled, late = condition("PodScheduled", "False"), AVOID_NODE_SECONDS + 1

    assert state(unscheduled, age=late).state == "pending"
    assert state(unscheduled, age=60, avoided=["n1"]).state == "pending"
    assert state(unscheduled, age=late, avoided=["n1"]).declined


def test_a_job_that_kueue_holds_is_pending_with_its_reason():
    job = manifest()
    job["metadata"]["generation"], job["spec"]["suspend"] = 1, True
    workload = {"status": condition("QuotaReserved", "False", message="insufficient quota.")}

    held = JobState(job, None, 0, queue_reason=queue_reason(workload)).read()

    assert (held.state, held.reason) == ("pending", "insufficient quota")
