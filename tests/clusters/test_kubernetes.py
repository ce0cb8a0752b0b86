"""What is particular to Kubernetes, on a real one with one node. The GPUs are simulated."""

import asyncio
import json

import pytest

from bot.devtools.sandbox.environment import allow_runners
from tests.clusters.test_jobs import stored_attempts
from tests.service.pipelines import CHANGE, job, log_url, states
from tests.support import served
from tests.support.actions import runner_program
from tests.support.kubernetes import NODE
from tests.support.kubernetes_images import BASH_IMAGE, NO_SHELL_IMAGE, NON_ROOT_IMAGE, SHELL_IMAGE
from tests.support.processes import flopgate

pytestmark = [
    pytest.mark.slow,
    pytest.mark.long,
    pytest.mark.timeout(300),
    pytest.mark.parametrize("cluster", ["kubernetes"], indirect=True),
]
POLICY = "pod-security.kubernetes.io/enforce"


def boxed(name, run="note", **keys):
    return job(name, run, **{"container": SHELL_IMAGE} | keys)


async def results(repo, count):
    """Of the first attempt of each job, once so many jobs have one."""

    async def read():
        ended = [each for each in await stored_attempts(repo) if each.result]
        return {each.job: each.result for each in reversed(ended)}

    return await repo.until(read, lambda found: len(found) >= count)


async def test_steps_run_in_an_image_without_python_or_git_as_any_user(provisioner):
    script = """\
command -v python3 git && exit 1
umask 077; mkdir out; echo $PWD > out/$(id -u); echo more >> a.py; touch "$HOME/own"
sleep 600 &
sh -c 'kill -INT $$; note "ignores SIGINT"' || true
note "$(id -u) $ODD"
"""
    images = f"{{matrix: {{image: ['{SHELL_IMAGE}', '{NON_ROOT_IMAGE}']}}}}"
    container = """{image: '${{ matrix.image }}', env: {ODD: "it's $(HOME) `id`"}}"""
    build = job("build", script, strategy=images, container=container, artifacts="[out]")

    pr = await provisioner.play(
        build, boxed("use", 'note "$(echo out/* $(cat out/*))"', needs="[build]")
    )

    await pr.check("success")
    assert provisioner.repo.notes().keys() == {
        *(f"{user} it's $(HOME) `id`" for user in (0, 1234)),
        "out/0 out/1234 /flopgate/workspace /flopgate/workspace",
    }
    await provisioner.nothing_left()


async def test_a_step_has_no_token_and_cannot_change_the_runners_files(provisioner, cluster):
    script = """\
cat /proc/*/environ /proc/*/cmdline | grep 'START_[T]OKEN\\|cli.[p]od' && note "sees the runner"
for path in /var/run/secrets /flopgate/runner; do [ ! -e $path ] || note "sees $path"; done
! touch /flopgate/pipes/new || note "makes a pipe"
! rmdir /flopgate/tool-cache || note "removes its folder"
note "$NVIDIA_VISIBLE_DEVICES"; echo "got $TOKEN"; hold done
"""
    repo = provisioner.repo
    await repo.set_secret("TOKEN", "s3cret")
    pr = await provisioner.play(boxed("test", script, env="{TOKEN: '${{ secrets.TOKEN }}'}"))
    await repo.noted("done")

    [secret], [made] = cluster.get("secrets"), cluster.get("jobs")
    assert secret["metadata"]["ownerReferences"][0]["uid"] == made["metadata"]["uid"]
    assert "s3cret" not in cluster.shown()
    repo.release()
    assert "got ***" in await repo.page(log_url(await pr.check("success"), "test"))
    assert repo.notes().keys() == {"void", "done"}


async def test_a_job_passes_in_a_namespace_that_is_restricted_but_for_loopback(
    provisioner, cluster
):
    """Only the test's host network and folders break the policy, so a dry run leaves them out."""
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    user = {"runAsNonRoot": True, "runAsUser": 2000, "seccompProfile": {"type": "RuntimeDefault"}}
    cluster.write_template({"securityContext": security}, securityContext=user)
    pr = await provisioner.play(boxed("test", "hold $(id -u); echo > a.py", gpus=1))
    await provisioner.repo.noted("2000")
    [made] = cluster.get("jobs")
    provisioner.repo.release()
    await pr.check("success")

    spec = made["spec"]["template"]["spec"] | {"hostNetwork": False}
    spec["volumes"] = [{"name": each["name"], "emptyDir": {}} for each in spec["volumes"]]
    cluster.kubectl("label", "namespace", cluster.name, f"{POLICY}=restricted")
    cluster.create("v1", "Pod", "copy", spec=spec | {"schedulerName": "none"})


@pytest.mark.parametrize("image", [SHELL_IMAGE, NON_ROOT_IMAGE, BASH_IMAGE])
async def test_a_step_that_times_out_ends_and_an_earlier_server_lives(provisioner, cluster, image):
    steps = """\
      - run: sleep 601 &
      - run: (sleep 602 &); trap '' TERM; sleep 603
        timeout-minutes: 0.05
      - if: always()
        run: note "$(ps | grep -o 'sleep 60[0-9]' | xargs)"; hold
"""
    pr = await provisioner.play(job("test", "true", container=image) + steps)
    await provisioner.repo.noted("test")

    [log] = (cluster.cluster.folder / "pod-logs").glob(f"{cluster.name}_*/job/0.log")
    assert not log.read_text()
    provisioner.repo.release()
    await pr.check("failure", says="timed out")
    assert provisioner.repo.notes() == {"sleep 601": 1, "test": 1}


async def test_a_bad_image_and_a_wish_for_privileges_fail_the_job_at_once(provisioner):
    never = f"{{image: '{SHELL_IMAGE}', options: '%s'}}"
    pr = await provisioner.play(
        job("no-shell", container=NO_SHELL_IMAGE),
        job("outage", container="localhost:1/absent:1"),
        job("root", container=never % "--user 0"),
        job("privileged", container=never % "--privileged"),
        job("secret", container="'localhost:1/x:${{ secrets.TAG }}'"),
        job("harmless", container=never % "--shm-size 1g"),
        flags=["--allow-privilege=*"],
    )

    ended = await results(provisioner.repo, 6)

    assert {name: each.outcome for name, each in ended.items()} == {
        **dict.fromkeys(["no-shell", "root", "privileged", "secret"], "failed"),
        **{"outage": "machine_fault", "harmless": "passed"},
    }
    assert "cannot run /bin/sh" in ended["no-shell"].reason
    assert "connection refused" in ended["outage"].reason
    assert "only the operator's pod template" in ended["privileged"].reason
    assert "cannot depend on `secrets`" in ended["secret"].reason
    assert provisioner.repo.notes() == {"harmless": 1}
    await pr.check("failure")
    await provisioner.nothing_left()


async def test_an_image_that_is_not_there_fails_the_job(provisioner, cluster):
    cluster.write_template({"imagePullPolicy": "Never"})

    pr = await provisioner.play(job("test", container="localhost:1/absent:1"))

    await pr.check("failure", says="localhost:1/absent:1 cannot be pulled")
    await provisioner.nothing_left()


async def test_running_out_of_memory_fails_the_job(provisioner, cluster):
    """Shared memory belongs to no process, so the kernel ends all, as it does with cgroup v2."""
    cluster.write_template({"resources": {"limits": {"memory": "32Mi"}}})
    fill = "while :; do head -c 1000000 /dev/zero >> /dev/shm/full || true; done"

    pr = await provisioner.play(boxed("test", f"note; {fill}"))

    summary = (await pr.check("failure")).summary
    assert "ran out of memory" in summary or "exited with code 137" in summary
    assert provisioner.repo.notes() == {"test": 1}


@pytest.mark.parametrize(
    ("fault", "says"),
    [("preempt", "preempted"), ("drain", "evicted"), ("suspend", "by suspending it")],
)
@pytest.mark.parametrize("is_watched", [True, False])
async def test_the_clusters_fault_is_named_and_retried(
    provisioner, cluster, fault, says, is_watched
):
    repo = provisioner.repo
    pr = await provisioner.play(boxed("test", "trap 'exit 0' TERM; hold & wait", gpus=1))
    await repo.noted("test")
    [pod] = (each["metadata"]["name"] for each in cluster.get("pods"))
    if not is_watched:
        await provisioner.kill()

    if fault == "preempt":
        cluster.preempt()
    elif fault == "drain":
        await asyncio.to_thread(cluster.kubectl, "drain", NODE, "--force", "--delete-emptydir-data")
        cluster.resume()
    else:
        suspended = json.dumps({"spec": {"suspend": True}})
        cluster.kubectl("patch", "job", pod.rpartition("-")[0], f"--patch={suspended}")
    if not is_watched:
        await asyncio.to_thread(cluster.kubectl, "wait", "--for=delete", f"pod/{pod}")
        await provisioner.start()

    await repo.noted("test", times=2)
    await pr.check("in_progress", says=says)
    repo.release()
    await pr.check("success")
    await provisioner.nothing_left()


async def test_a_node_that_falls_silent_is_named(provisioner, cluster):
    repo = provisioner.repo
    pr = await provisioner.play(boxed("test", "hold"))
    await repo.noted("test")
    # A step may run before the kubelet says so, and only a ready pod is marked as no longer ready.
    await asyncio.to_thread(cluster.kubectl, "wait", "pods", "--all", "--for=condition=Ready")

    with cluster.cluster.silent_node():
        await pr.check(says="does not answer")

    await repo.noted("test", times=2)
    repo.release()
    await pr.check("success")
    await provisioner.nothing_left()


async def test_without_its_api_server_no_job_is_lost_or_run_twice(provisioner, cluster):
    repo, api_server = provisioner.repo, cluster.cluster.api_server
    first = await provisioner.play(boxed("test", "hold"))
    await repo.noted("test")

    api_server.crash()
    try:
        await repo.until(provisioner.view, lambda view: "API server" in (view.reason or ""))
        second = await repo.open_pull_request({"a.py": "2"})
        repo.release()
        await first.check("success")
    finally:
        api_server.start()  # Not in a thread, with whose end it would be killed.

    await second.check("success")
    assert repo.notes() == {"test": 2}
    await provisioner.nothing_left()


async def test_a_node_whose_gpu_is_sick_is_avoided_and_costs_no_retry(provisioner):
    probe = '--probe=echo "ECC on $(echo $FLOPGATE_GPUS)"; false'

    pr = await provisioner.play(boxed("test", gpus=1), flags=[probe])

    await pr.check("queued", says="didn't match Pod's node affinity")
    [declined, _] = await stored_attempts(provisioner.repo)
    assert declined.result.declined
    assert "ECC on sim-0" in (await provisioner.view()).reason
    assert not provisioner.repo.notes()


async def test_an_exclusive_job_has_its_node_to_itself(provisioner):
    jobs = boxed("alone", "hold", exclusive="true"), boxed("other", "hold")
    pr = await provisioner.play(*jobs)

    await pr.check(says="anti-affinity")

    provisioner.repo.release()
    await pr.check("success")


async def test_a_step_that_kills_its_container_passes_nothing(provisioner):
    await provisioner.play(boxed("test", "kill -9 -1"))

    ended = (await results(provisioner.repo, 1))["test"]

    assert ended.outcome == "machine_fault"
    assert "The container job" in ended.reason


async def test_a_quota_holds_a_job_and_a_policy_refuses_it(provisioner, cluster):
    cluster.create("v1", "ResourceQuota", "none", spec={"hard": {"pods": 0}})
    pr = await provisioner.play(boxed("test"))
    await pr.check("queued", says="exceeded quota")

    cluster.kubectl("label", "namespace", cluster.name, f"{POLICY}=baseline")

    assert states(await pr.check("action_required", says="violates PodSecurity")) == {
        "test": "stuck"
    }
    await provisioner.nothing_left()


async def test_a_job_whose_secret_was_never_made_is_submitted_again(provisioner, cluster):
    cluster.pause()
    pr = await provisioner.play(boxed("test"))
    await pr.check("queued", says="Pending in ")

    cluster.kubectl("delete", "secrets", "--all")
    cluster.resume()

    await pr.check("success")
    assert [each.result.declined for each in await stored_attempts(provisioner.repo)] == [
        True,
        False,
    ]


async def test_an_actions_job_runs_in_flopgates_image(provisioner, cluster):
    repo, program = provisioner.repo, runner_program()
    allow_runners(repo.github)
    await repo.restart_server(actions_hold_seconds=3600)
    steps = [{"run": 'note "$FLOPGATE_GPUS as $(id -u)"'}]
    await repo.configure(served.PIPELINE, served.workflow({"test": served.job(steps=steps)}))
    await repo.sweep()
    cluster.write_template(mounts={"program": program.parents[1]})  # With its libraries.
    await provisioner.start("--label", "h100-1", "--actions-runner", program)
    pr = await repo.open_pull_request(CHANGE)

    await pr.command("/run-ci")

    await pr.check("success")
    assert repo.notes() == {"sim-0 as 10001": 1}
    await provisioner.nothing_left()
    await served.nothing_registered(repo)


async def test_with_500_jobs_pending_a_poll_takes_two_requests(provisioner, cluster):
    repo = provisioner.repo
    repo.patience = 200
    cluster.pause()
    legs = f"{{matrix: {{n: {list(range(250))}}}}}"
    jobs = (boxed(name, strategy=legs) for name in "ab")
    await provisioner.play(*jobs, flags=["--slots=500", "--poll-seconds=1"])
    await repo.until(provisioner.view, lambda view: len(view.jobs) == 500)
    await repo.until(lambda: asyncio.to_thread(cluster.get, "pods"), lambda p: len(p) == 500)
    before = len(cluster.cluster.requests_from(cluster.home))

    async def since():
        return cluster.cluster.requests_from(cluster.home)[before:]

    requests = await repo.until(since, lambda each: each.count("list jobs") >= 6)

    assert requests.count("list pods") <= requests.count("list jobs") + 1
    assert len([each for each in requests if each not in ("list jobs", "list pods")]) <= 3


async def test_the_doctor_names_a_missing_right_and_a_misspelt_key(cluster):
    async def doctor():
        return await flopgate("doctor", *cluster.flags, env=cluster.environment)

    good = await doctor()
    cluster.write_template(toleration=[{"operator": "Exists"}])
    misspelt = await doctor()
    cluster.kubectl("delete", "rolebindings", "--all")
    powerless = await doctor()

    assert (good.returncode, misspelt.returncode, powerless.returncode) == (0, 1, 1)
    assert "up to 4 of nvidia.com/gpu" in good.stdout
    assert "does not know the pod template's spec.toleration." in misspelt.stdout
    assert "create secrets" in powerless.stdout
