"""What is particular to Slurm, on a real one with two nodes. The GPUs are simulated."""

import shutil
import time
from collections import Counter

import psutil
import pytest

from bot.devtools.sandbox.environment import allow_runners
from tests.clusters.test_jobs import stored_attempts
from tests.runner.registry import PASSWORD, USERNAME, Registry
from tests.service.pipelines import CHANGE, job, log_url, pipeline, states
from tests.support import served
from tests.support.actions import runner_program
from tests.support.docker import require_docker
from tests.support.needs import require
from tests.support.processes import flopgate

EXITS_WITH_0 = """srun sh -c 'trap "exit 0" TERM; hold test & wait'"""

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("cluster", ["slurm"], indirect=True)]


async def test_labels_gpus_and_nodes_become_slurms_own_request(provisioner):
    repo = provisioner.repo
    where = 'note "$FLOPGATE_JOB $SLURM_JOB_PARTITION $SLURMD_NODENAME $FLOPGATE_GPUS"'
    linked = job("linked", where, runs_on="[Graceful, NVLink, fake]", gpus="all")
    wide = job("wide", "srun sh -c 'note $SLURMD_NODENAME-$SLURM_GPUS_ON_NODE'", nodes=2, gpus=1)
    never = job("large", gpus=3), job("wider", nodes=3), job("boxed", container="ubuntu")
    pr = await provisioner.play(
        linked, wide, *never, flags=["--slurm", "graceful", "--slurm-containers", "none"]
    )

    await pr.check(says="2 passed")

    assert repo.notes() == {"linked graceful node1 sim-0,sim-1": 1, "node1-1": 1, "node2-1": 1}
    await pr.check(says="lab has 2 of the 3 GPUs needed")
    await pr.check(says="lab can give a job 2 of the 3 nodes needed")
    await pr.check(says="lab cannot run containers (it has neither Apptainer nor Pyxis")
    assert {each.job: each.gpu_count for each in await stored_attempts(repo)}["wide"] == 2


async def test_the_gpus_of_every_node_count_as_busy_until_the_job_ends(provisioner):
    repo = provisioner.repo
    pr = await provisioner.play(job("wide", "hold", nodes=2, gpus=1))
    await repo.noted("wide")

    assert "<b>2</b>GPUs busy" in await repo.page(f"{repo.access.bot_url}/fleet")

    repo.release()
    await pr.check("success")
    assert (await provisioner.view()).busy_in_cluster == 0


async def test_a_node_whose_gpu_is_sick_is_avoided_and_costs_no_retry(provisioner):
    repo = provisioner.repo
    test = job("test", "note $SLURMD_NODENAME", gpus=1, needs="[build]")
    pr = await provisioner.play(
        job("build", "true"), test, flags=["--probe", 'echo ECC; [ "$SLURMD_NODENAME" != node1 ]']
    )

    await pr.check("success", says="lab/node1")

    assert repo.notes() == {"node2": 1}
    assert [each.result.declined for each in await stored_attempts(repo)] == [False, True, False]
    assert "It avoids node1 (The operator's probe failed: ECC)" in (await provisioner.view()).reason


@pytest.mark.long
async def test_a_job_that_sees_too_few_gpus_does_not_start(provisioner):
    repo = provisioner.repo
    wrapper = repo.folder / "bin/sbatch"
    hide = "sed 's/^exec /CUDA_VISIBLE_DEVICES=0 exec /'"
    wrapper.write_text(f'#!/bin/sh\n{hide} | {shutil.which("sbatch")} "$@"\n')
    wrapper.chmod(0o755)
    pr = await provisioner.play(job("test", gpus="all"))

    check = await pr.check("queued", says="(BeginTime)")

    assert "The job sees 1 of the 2 GPUs" in check.summary
    assert repo.notes() == {}


async def test_a_step_that_ends_in_a_preemptions_grace_time_passes_and_saves_nothing(
    provisioner, slurm
):
    repo = provisioner.repo
    script = f"note hit=$FLOPGATE_CACHE_HIT; touch half; {EXITS_WITH_0}"
    cached = job("test", script, runs_on="[graceful]", cache="{key: one, path: half}")
    pr = await provisioner.play(cached, flags=["--slurm", "graceful"])
    await repo.noted("test")

    slurm.preempt()

    await repo.noted("test", times=2)
    await pr.check("in_progress", says="Slurm preempted job")
    assert repo.notes()["hit=false"] == 2


@pytest.mark.long
async def test_a_failed_node_is_named_and_the_job_runs_on_another(provisioner, slurm):
    repo = provisioner.repo
    pr = await provisioner.play(job("test", "hold $SLURMD_NODENAME"))
    await repo.noted("node1")

    slurm.run("scontrol", "update", "NodeName=node1", "State=DOWN", "Reason=test")

    try:
        await repo.noted("node2")
        repo.release()
        await pr.check("success", says="The node failed under Slurm's job")
    finally:
        slurm.run("scontrol", "update", "NodeName=node1", "State=RESUME")


@pytest.mark.long
async def test_jobs_outlast_the_controller(provisioner, slurm):
    repo = provisioner.repo
    first = await provisioner.play(job("test", "hold"))
    await repo.noted("test")

    slurm.controller.crash()
    try:
        view = await repo.until(provisioner.view, lambda view: view.state == "unhealthy")
        assert "Unable to contact slurm controller" in view.reason
        second = await repo.open_pull_request({"a.py": "2"})
        await second.check("queued")
    finally:
        slurm.controller.start()
    repo.release()

    for pr in (first, second):
        await pr.check("success")
    assert repo.notes() == {"test": 2}


async def test_a_refusal_of_sbatch_is_shown_and_nothing_passes(provisioner):
    pr = await provisioner.play(job("test"), flags=["--slurm-options", "--mem=900T"])

    await pr.check("action_required", says="Memory specification can not be satisfied")


async def test_a_container_keeps_its_files_and_sees_nothing_of_the_runner(provisioner):
    require(shutil.which("apptainer"), "Apptainer")
    require_docker()
    repo, registry = provisioner.repo, Registry()
    registry.publish("7")
    async with registry.serving():
        login = f"credentials: {{username: {USERNAME}, password: {PASSWORD}}}"
        env = f"{{APPTAINER_BIND: '{repo.folder}', TOKEN: s3cret}}"
        first = "echo $VERSION > /etc/kept; "
        first += """printf "a;b=1\\nQUOTED=it's" >> $GITHUB_ENV; sleep 601 &"""
        second = f"""\
set -x
test "$(cat /etc/kept) $TOKEN $PWD" = "7 s3cret /flopgate/workspace"
test ! -e {repo.folder} && test -e a.py && test "$FLOPGATE_GPUS" = sim-0
test "$QUOTED" = "it's"
if cat /proc/[0-9]*/cmdline | grep 's3cre[t]'; then exit 1; fi
if ls /proc/[0-9]*/root{repo.folder} 2>/dev/null | grep cluster; then exit 1; fi"""
        good = job(
            "good", first, container=f"{{image: '{registry.image}', {login}}}", env=env, gpus=1
        )
        good += job("", second).partition("steps:\n")[2]
        await repo.configure(pipeline(good, job("denied", container=f"'{registry.image}'")))
        cache = {"APPTAINER_CACHEDIR": str(repo.folder / "layers")}
        await provisioner.start(env=cache | {"APPTAINER_BIND": str(repo.folder)})
        pr = await repo.open_pull_request(CHANGE)

        check = await pr.check("failure", says="Cannot pull the image")
        await provisioner.nothing_left()

    log = await repo.page(log_url(await pr.check(), "good"))
    assert "The job passed." in log, log
    assert states(check)["denied"] == "failed"
    assert ["sleep", "601"] not in (
        each.info["cmdline"] for each in psutil.process_iter(["cmdline"])
    )


@pytest.mark.long
async def test_an_actions_job_runs_in_an_allocation_and_again_if_preempted(provisioner, slurm):
    repo = provisioner.repo
    allow_runners(repo.github)
    await repo.restart_server(actions_hold_seconds=3600)
    steps = [
        {"run": 'note "$CUDA_VISIBLE_DEVICES in ${SLURM_JOB_PARTITION}"'},
        {"run": EXITS_WITH_0},
    ]
    await repo.configure(served.PIPELINE, served.workflow({"test": served.job(steps=steps)}))
    await repo.sweep()
    flags = "--label", "h100-1", "--slurm", "graceful", "--actions-runner", runner_program()
    slurm.pause()
    await provisioner.start(*flags)
    pr = await repo.open_pull_request(CHANGE)

    await pr.command("/run-ci")
    await repo.noted("test")

    slurm.preempt()

    await repo.noted("test", times=2)
    assert not (await pr.check()).conclusion
    repo.release()
    await pr.check("success")
    assert repo.notes() == {"sim-0 in graceful": 2, "test": 2}
    await provisioner.nothing_left()
    await served.nothing_registered(repo)


async def test_the_doctor_and_the_runner_name_a_wrong_setting(cluster):
    env = cluster.environment
    good = await flopgate("doctor", "--slurm", "gpu", env=env)
    refused = await flopgate("doctor", "--slurm", "gpu", "--slurm-options=--mem=900T", env=env)
    flags = "--server", "http://127.0.0.1:1", "--token", "dummy", "--slurm", "gpus"
    unknown = await flopgate("runner", *flags, env=env)

    assert (good.returncode, refused.returncode, unknown.returncode) == (0, 1, 1)
    assert "Up to 2 nodes of 2 GPUs a job. Labels: slurm, gpu, fake, nvlink." in good.stdout
    assert "gpu: sbatch failed: " in refused.stdout
    assert "no partition gpus with nodes. It has: gpu, graceful, urgent." in unknown.stderr


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_five_hundred_pending_jobs_cost_one_query_a_poll(provisioner, slurm):
    repo, calls = provisioner.repo, provisioner.repo.folder / "calls"
    repo.patience = 300
    for name in ("squeue", "sinfo", "scontrol", "scancel"):
        wrapper = repo.folder / "bin" / name
        log = f'[ -n "$COUNTED" ] && echo {name} >> {calls}'
        wrapper.write_text(f'#!/bin/sh\n{log}\nexec {shutil.which(name)} "$@"\n')
        wrapper.chmod(0o755)
    legs = f"{{matrix: {{leg: {list(range(250))}}}}}"
    await repo.configure(pipeline(job("test", strategy=legs)))
    slurm.pause()
    began = time.monotonic()
    await provisioner.start("--slots", "500", "--poll-seconds", "1", env={"COUNTED": "yes"})
    pulls = [await repo.open_pull_request({"a.py": text}) for text in "12"]
    await provisioner.submitted(lambda jobs: len(jobs) == 500)
    for pr in pulls:
        await pr.check("queued", says="Pending in Slurm")
        await pr.command("/cancel-ci")
    await provisioner.nothing_left()

    counts, seconds = Counter(calls.read_text().split()), time.monotonic() - began
    assert counts["squeue"] <= 1 + seconds
    assert counts["sinfo"] + counts["scontrol"] <= 1 + seconds / 60
    assert counts["scancel"] <= len(pulls)
