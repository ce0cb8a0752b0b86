"""Slurm's tables and options, for kinds of sites that the test cluster cannot be."""

import math
import re

import pytest

from bot.pipeline.spec import JobSpec
from bot.protocol import Start
from bot.runner.agent import client
from bot.runner.clusters.base import JobRequest, OneShotSettings, RefusedError
from bot.runner.clusters.slurm import commands, containers
from bot.runner.clusters.slurm.cluster import SlurmCluster
from bot.runner.clusters.slurm.containers import enroot_name
from bot.runner.clusters.slurm.partitions import read_gres, read_minutes
from bot.runner.config import RunnerConfig
from bot.runner.errors import JobError, RunnerError
from tests.support.jobs import plain_task
from tests.support.processes import free_port

SINFO = """\
short|a1|gpu:a100:4(S:0-1),shard:a100:16|30:00|ib,hbm80|
short|h1|gpu:H100:8(S:0,1)|30:00|ib|
long|h1|gpu:H100:8(S:0,1)|2-00:00:00|ib|
long|h2|gpu:H100:8(S:0,1)|2-00:00:00|(null)|
long|c1|(null)|2-00:00:00|(null)|
other|m1|gpu:mi300x:16|infinite|(null)|
"""


@pytest.fixture
def says(monkeypatch):
    outputs = {"sinfo": SINFO, "sbatch": "7;cluster"}

    async def run(command, *options, **_):
        outputs["options"] = " ".join(options)
        if isinstance(outputs[command], Exception):
            raise outputs[command]
        return outputs[command]

    monkeypatch.setattr(commands, "run", run)
    return outputs


@pytest.fixture
async def site(says, tmp_path):
    cluster = SlurmCluster(["short", "long"], ["--qos=ci"], tmp_path, has_containers=False)
    await cluster.inventory()
    return cluster


def request(site, labels, gpus, avoided=(), **job):
    changes = {"runs_on": labels, "gpus": gpus, "timeout_seconds": 3600, "job": JobSpec(**job)}
    config = RunnerConfig("lab", site.work_dir)
    count = 8 if gpus == "all" else gpus
    settings = OneShotSettings(server="", config=config, gpus=count)
    return JobRequest("own", settings, "", plain_task("a", 1).model_copy(update=changes), avoided)


@pytest.mark.parametrize(
    ("labels", "gpus", "more", "wanted"),
    [
        (["box"], 0, {}, "--partition=long --nodes=1 --time=75"),
        (["a100"], 0, {"avoided": ["a1"]}, "--partition=short --nodes=1 --time=30 --begin=now+300"),
        (["long", "h100"], 2, {}, "--partition=long --nodes=1 --time=75 --gres=gpu:H100:2"),
        (
            ["long", "IB"],
            1,
            {},
            "--partition=long --nodes=1 --time=75 --gres=gpu:1 --constraint=ib",
        ),
        (["a100"], "all", {}, "--partition=short --nodes=1 --time=30 --gres=gpu:a100:4"),
        (
            ["long"],
            0,
            {"nodes": 2, "exclusive": True},
            "--partition=long --nodes=2 --time=75 --exclusive",
        ),
        (
            ["long"],
            8,
            {"avoided": ["h1", "a1"]},
            "--partition=long --nodes=1 --time=75 --gres=gpu:8 --exclude=h1",
        ),
    ],
)
async def test_a_job_asks_for_the_nodes_with_its_labels(site, says, labels, gpus, more, wanted):
    job = await site.submit(request(site, labels, gpus, **more))

    options = says["options"]
    assert job.name == "7"
    assert options.startswith("--qos=ci ")
    assert options[options.index("--partition") :] == wanted


async def test_the_operators_options_are_narrowed_and_never_replaced(site, says):
    site.options = ["--time=0:20:00", "--exclude=x[1-2]", "--constraint=new|fast"]

    await site.submit(request(site, ["ib"], 1, ["a1"]))

    assert "--partition=short,long --nodes=1 --time=20 " in says["options"]
    assert says["options"].endswith("--constraint=(new|fast)&ib --exclude=x[1-2],a1")


@pytest.mark.parametrize(
    ("labels", "gpus", "said", "for_now"),
    [
        (["a100"], 8, "No node has 8 GPUs and the labels a100", False),
        (["a100", "long"], 0, "the labels a100, long", False),
        ([], 1, "Invalid qos specification", False),
        ([], 1, "QOSMaxSubmitJobPerUserLimit", True),
        ([], 1, "Required partition not available (inactive or drain)", True),
    ],
)
async def test_a_refusal_says_whether_it_may_pass(site, says, labels, gpus, said, for_now):
    says["sbatch"] = commands.CommandError(said if not labels else "")

    with pytest.raises(RefusedError, match=re.escape(said)) as refusal:
        await site.submit(request(site, labels, gpus))

    assert refusal.value.for_now == for_now


@pytest.mark.parametrize(
    ("said", "outcome"),
    [
        ("GET /v2/dev/manifests/1: MANIFEST_UNKNOWN: manifest unknown", "failed"),
        ("URL /v2/dev/manifests/1 returned error code: 401 Unauthorized", "failed"),
        ("mkdir /scratch/build-temp: permission denied", "machine_fault"),
        ("apptainer: not found", "machine_fault"),
    ],
)
def test_only_a_registrys_no_is_the_jobs_fault(said, outcome):
    with pytest.raises(JobError) as error:
        containers._check_pull(1, said)

    assert error.value.outcome == outcome


@pytest.mark.parametrize(
    ("row", "state", "outcome", "reason"),
    [
        (
            "PENDING|N/A||{}|ReqNodeNotAvail, a|b",
            "pending",
            "machine_fault",
            "ReqNodeNotAvail, a|b",
        ),
        ("COMPLETING|N/A|h1|{}|None", "running", "machine_fault", ""),
        ("OUT_OF_MEMORY|N/A|h1|{}|None", "ended", "failed", "job 7 on h1 ran out of memory"),
        ("TIMEOUT|N/A|h1|{}|TimeLimit", "ended", "timed_out", "at its time limit"),
        ("FAILED|2026-01-01T00:00:00|h1|{}|None", "ended", "machine_fault", "preempted job 7"),
        ("COMPLETED|N/A|h1|{}|None", "ended", "machine_fault", "last line: No module named bot"),
    ],
)
async def test_only_memory_and_time_are_the_jobs_fault(site, says, row, state, outcome, reason):
    says["squeue"] = f"7|{row.format('flopgate-own-a')}|\n8|RUNNING|N/A|h1|flopgate-else-b|None|\n"
    (outputs := site.work_dir / "output").mkdir()
    for name in ("own-a", "own-forgotten", "else-b"):
        (outputs / f"flopgate-{name}").write_text("starting\nNo module named bot\n")

    [job] = await site.list_jobs("own")

    assert (job.attempt_id, job.state, job.outcome) == ("a", state, outcome)
    assert reason in job.reason
    assert {each.name for each in outputs.iterdir()} == {"flopgate-own-a", "flopgate-else-b"}


def test_slurms_and_enroots_notations():
    assert read_gres("gpu:8,mps:400,gpu:1g.10gb:7(S:0)") == {"": 8, "1g.10gb": 7}
    times = {"infinite": math.inf, "5:00": 5, "90": 90, "1:00:00": 60, "1-1": 1500, "1-01:30": 1530}
    assert {text: read_minutes(text) for text in times} == times
    images = ["ubuntu:24.04", "rocm/pytorch", "registry.example.com:5000/team/dev:1"]
    assert [*map(enroot_name, images)] == [*images[:2], "registry.example.com:5000#team/dev:1"]


async def test_a_runner_that_cannot_reach_the_server_gives_its_allocation_back(monkeypatch):
    monkeypatch.setattr(client, "START_SECONDS", 0.1)
    async with client.ServerClient.connect(f"http://127.0.0.1:{free_port()}") as server:
        with pytest.raises(RunnerError, match=r"h1 cannot reach the server at 127\.0\.0\.1"):
            await server.start("a", "dummy", Start(token="0" * 32, node="h1", gpus=[]))
