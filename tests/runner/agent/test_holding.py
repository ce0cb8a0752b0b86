"""The release of GPUs and the samples of their use, against a server of the first release."""

import asyncio
import json

import pytest

from bot.runner.agent import gpu_use
from bot.runner.agent.client import AttemptClient
from bot.runner.gpus import amd, nvidia
from bot.runner.gpus.discovery import discover
from tests.runner.fake_server import until

SAVES = {"artifacts": ["out"]}


@pytest.fixture
def releases(monkeypatch):
    """What each request to release GPUs said of their health."""
    seen, release = [], AttemptClient.release

    async def noting(client, health):
        seen.append(health)
        await release(client, health)

    monkeypatch.setattr(AttemptClient, "release", noting)
    return seen


@pytest.fixture
def samples(monkeypatch):
    taken, read = [], nvidia.busy_percents

    async def noting(gpus):
        taken.append(await read(gpus))
        return taken[-1]

    monkeypatch.setattr(nvidia, "busy_percents", noting)
    monkeypatch.setattr(gpu_use, "SAMPLE_SECONDS", 0.05)
    return taken


def wait_for(file):
    return f"echo waiting; until [ -e {file} ]; do sleep 0.02; done"


async def test_nothing_of_a_job_runs_when_it_releases_and_a_refusal_costs_nothing(rig, monkeypatch):
    alive, release, pid = [], AttemptClient.release, rig.folder / "pid"

    async def looking(client, health):
        probe = await asyncio.create_subprocess_exec("sh", "-c", f"kill -0 $(cat {pid})")
        alive.append(await probe.wait() == 0)
        await release(client, health)

    monkeypatch.setattr(AttemptClient, "release", looking)

    attempt = await rig.passes(f"sleep 100 & echo $! > {pid}; echo 1 > out", job=SAVES)

    assert alive == [False]
    assert attempt.archive


@pytest.mark.parametrize(
    "keys", [{"artifacts": ["latest/lib.so"]}, {"cache": {"path": "latest/lib.so", "key": "k"}}]
)
async def test_a_file_behind_a_link_that_holds_the_workspaces_path_is_saved(rig, releases, keys):
    attempt = await rig.passes('mkdir v1; touch v1/lib.so; ln -s "$PWD/v1" latest', job=keys)

    assert attempt.archive or rig.server.caches
    assert releases


async def test_a_gpu_that_broke_is_not_released_early_and_excuses_the_failure(rig, nvml, releases):
    rig.serve(gpus := discover())
    script = f"echo 1 > out; {wait_for(rig.folder / 'go')}; false"
    job = {"artifacts": {"paths": ["out"], "when": "always"}}
    attempt = rig.start(script, job=job, gpus=gpus[:1])
    await attempt.prints("waiting")

    nvml.change(0, errors=1)
    (rig.folder / "go").touch()

    assert (await attempt.finished()).result.outcome == "machine_fault"
    assert releases == []


async def test_each_step_is_told_how_long_its_gpus_idled(rig, nvml, samples):
    nvml.change(0, busy=90)
    nvml.change(2, busy="!NotSupported")
    rig.serve(gpus := discover())
    steps = [{"name": name, "run": wait_for(rig.folder / name)} for name in ("half", "all")]
    attempt = rig.start(*steps, gpus=gpus)

    async def sample(step):
        await until(lambda: f"==> {step}" in attempt.lines)
        count = len(samples)
        await until(lambda: len(samples) >= count + 2)

    await sample("half")
    (rig.folder / "half").touch()
    await sample("all")
    nvml.change(0, busy=0)
    await sample("all")
    (rig.folder / "all").touch()

    use = {each.step: each for each in (await attempt.finished()).result.gpu_use}
    assert use["half"].idle_seconds == pytest.approx(use["half"].seconds / 2)
    assert use["all"].seconds / 2 < use["all"].idle_seconds < use["all"].seconds


async def test_no_gpu_is_sampled_and_nothing_uploaded_beside_a_job_that_needs_quiet(
    rig, nvml, samples, releases
):
    rig.serve(gpus := discover())
    quiet = rig.start(wait_for(rig.folder / "go"), job={"exclusive": True}, gpus=gpus[:1])
    await quiet.prints("waiting")
    count = len(samples)

    beside = rig.start("sleep 0.3; echo 1 > out", job=SAVES, gpus=gpus[1:2])
    await until(lambda: releases)
    await rig.passes("true")

    assert (len(samples), beside.archive) == (count, None)
    (rig.folder / "go").touch()
    assert (await beside.finished()).archive


CARD = {"PCI Bus": "0000:05:00.0", "Card Series": "MI300X"}
LISTED = json.dumps([{"gpu": 0, "bdf": "0000:05:00.0"}])


@pytest.mark.parametrize(
    ("tool", "figures", "percents"),
    [
        ("amd-smi", {"gfx_activity": {"value": 37, "unit": "%"}}, [37]),
        ("amd-smi", {"gfx_usage": "0 %"}, [0]),
        ("amd-smi", {"gfx_activity": {"value": "N/A"}}, []),
        ("amd-smi", "N/A", []),
        ("rocm-smi", {"GPU use (%)": "98"}, [98]),
        ("rocm-smi", {}, []),
    ],
)
async def test_an_amd_gpu_that_tells_nothing_is_not_called_idle(
    amd_machine, tool, figures, percents
):
    if tool == "amd-smi":
        amd_machine.install(tool, list=LISTED, otherwise=json.dumps([{"gpu": 0, "usage": figures}]))
    else:
        amd_machine.install(tool, otherwise=json.dumps({"card0": CARD | figures}))

    assert list((await amd.busy_percents(await amd.find())).values()) == percents
