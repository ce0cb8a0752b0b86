"""The real agent, GitHub's real runner program and real Docker, against the fake GitHub."""

import asyncio
import io
import signal
import sys
import tarfile
from contextlib import closing
from hashlib import sha256

import docker
import psutil
import pytest

from bot.devtools.fake_github.runners import RunnerDownload
from bot.fleet.views import fleet_view
from bot.runner.actions import run as actions_run
from bot.runner.actions.program import LISTENER, link_into
from bot.runner.executors.docker.job_containers import JOB_LABEL
from tests.support.actions import requests_to, runner_program
from tests.support.docker import require_docker
from tests.support.served import job, nothing_registered, reached, workflow
from tests.support.services import IMAGE, environment_with

pytestmark = pytest.mark.slow

HOOKED_ACTION = {
    "action.yml": "runs: {using: node20, pre: pre.js, main: main.js, post: post.js}",
    **{
        f"{stage}.js": f"require('child_process').execSync('note {stage}')"
        for stage in ("pre", "main", "post")
    },
}
EVERY_KIND_OF_STEP = [
    {"uses": "acme/hooked@main"},
    {"run": "note step"},
    {"run": "note always", "if": "always()"},
    {"run": "note failure", "if": "failure()"},
]


@pytest.fixture
async def box(site):
    await site.start_runner(gpus=2, actions_runner=runner_program())


@pytest.fixture
async def hooked(site, adopt):
    await site.github.create_repository("acme/hooked", files=HOOKED_ACTION, install=False)
    await adopt(workflow({"test": job(steps=EVERY_KIND_OF_STEP)}))


async def opened(site):
    await site.restart_server(actions_hold_seconds=3600)  # Or a refusal could beat the command.
    pull = await site.open_pull_request({"kernel.py": "1"})
    await pull.command("/run-ci")
    return pull


async def log_of(site, name="test", attempt=0):
    def ended():
        runs = list(site.github.state.actions.runs.values())
        found = runs and runs[-1].attempts[attempt].get(name)
        return found and found.check.conclusion and found.log

    return (await reached(site, ended)).decode()


async def nothing_left(site):
    await nothing_registered(site)
    await reached(site, lambda: not list(site.folder.glob("box/jobs/*")))
    lines = (" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    assert [line for line in lines if str(site.folder / "box/jobs") in line] == []


async def test_nothing_of_a_refused_job_runs_and_all_of_it_once_approved(site, hooked, box):
    pull = await site.open_pull_request({"kernel.py": "1"}, by="outsider")

    assert f"comment /run-ci {pull.sha} on the pull request" in await log_of(site)
    await nothing_left(site)
    assert site.notes() == {}

    await pull.command(f"/run-ci {pull.sha}")
    await pull.check("success")
    assert set(site.notes()) == {"pre", "main", "step", "always", "post"}
    await nothing_left(site)


async def test_a_job_is_refused_while_the_server_is_away(site, hooked, monkeypatch):
    monkeypatch.setattr(actions_run, "ADMISSION_SECONDS", 1)
    link_into(held := site.folder / "held", runner_program())
    (held / LISTENER).rename(held / "bin/real")
    (held / LISTENER).write_text('#!/bin/sh\nhold listener; exec bin/real "$@"\n')
    (held / LISTENER).chmod(0o755)
    pull = await opened(site)
    await site.start_runner(gpus=1, actions_runner=held)
    await site.noted("listener")

    await site.stop_server()
    site.release()

    assert "could not be reached" in await log_of(site)
    assert site.notes() == {"listener": 1}
    monkeypatch.setattr(actions_run, "ADMISSION_SECONDS", 60)
    await site.start_server()
    await pull.check("success")


async def test_jobs_side_by_side_see_only_their_own_gpus_in_containers_too(site, adopt, box):
    require_docker()
    says = 'echo "sees $FLOPGATE_GPUS and $CUDA_VISIBLE_DEVICES."'
    script = f"docker run --rm --gpus all --device /dev/dri {IMAGE} sh -c '{says}'"
    leave = f"docker run -d {IMAGE} sleep 600; setsid env -i sleep 600 $RUNNER_TEMP &"
    on_host = [
        {"run": f"hold host; {says}; {script}"},
        {"run": leave.replace(" $RUNNER_TEMP", "1")},
    ]
    inside = job(container={"image": IMAGE, "options": "--gpus all"}, steps=[{"run": says}])
    env = {"CUDA_VISIBLE_DEVICES": "7"}
    await adopt(workflow({"test": job(steps=on_host), "test-inside": inside}, env=env))
    pull = await opened(site)
    await site.noted("host")

    contained = await log_of(site, "test-inside")
    site.release()
    await pull.check("success")

    [theirs] = [gpu for gpu in ("sim-0", "sim-1") if f"sees {gpu} and {gpu}." in contained]
    ours = {"sim-0": "sim-1", "sim-1": "sim-0"}[theirs]
    assert (await log_of(site)).count(f"sees {ours} and {ours}.") == 2
    await nothing_left(site)
    assert ["sleep", "6001"] not in [
        each.info["cmdline"] for each in psutil.process_iter(["cmdline"])
    ]
    assert _docker_objects(site) == []


def _docker_objects(site):
    identity = sha256(bytes((site.folder / "box").resolve())).hexdigest()[:16]
    with closing(docker.from_env()) as client:
        found = client.api.containers(all=True) + client.api.networks()
    return [e for e in found if (e["Labels"] or {}).get(JOB_LABEL, "").startswith(identity)]


async def test_what_a_killed_runner_left_is_removed_and_its_job_runs_again(site, adopt):
    require_docker()
    first = {"run": '[ "$GITHUB_RUN_ATTEMPT" = 2 ] || sleep 600'}
    await adopt(workflow({"test": job(container=IMAGE, steps=[first])}))
    site.github.state.runners.lost_seconds = 1
    token = await site.runner_token("box")
    command = [sys.executable, "-m", "bot", "runner", "--server", site.access.bot_url]
    command += ["--work-dir", site.folder / "box", "--simulated-gpus", "1", "--grace-seconds", "1"]
    command += ["--actions-runner", runner_program(), "--min-free-disk", "0"]
    env = environment_with({"runner_token": token})
    agent = await asyncio.create_subprocess_exec(*command, env=env)
    try:
        pull = await opened(site)
        await reached(site, lambda: len(_docker_objects(site)) == 2)
        agent.kill()
        await agent.wait()

        agent = await asyncio.create_subprocess_exec(*command, env=env)

        await pull.check("success", says="The runner restarted")
        await nothing_left(site)
        assert _docker_objects(site) == []
    finally:
        agent.send_signal(signal.SIGINT)
        await agent.wait()


async def test_cancel_ci_stops_a_running_job_and_lets_it_tidy_up(site, adopt, box):
    steps = [{"run": "exec hold step"}, {"run": "note tidied", "if": "always()"}]
    await adopt(workflow({"test": job(steps=steps)}))
    pull = await opened(site)
    await site.noted("step")

    await pull.command("/cancel-ci")

    await site.noted("tidied")
    await pull.check("cancelled")
    await nothing_left(site)


async def test_a_program_that_is_too_old_is_named_and_not_started_again(site, adopt, box):
    site.github.state.runners.too_old = True
    await adopt(workflow({"test": job()}))

    pull = await opened(site)

    await pull.check("queued", says="is too old")
    [runner] = (await fleet_view(site.services.store, site.services.clock())).runners
    assert "is too old. Put a newer one there." in runner.reason
    await nothing_left(site)
    assert requests_to(site, "generate-jitconfig") == [201]


def _release(listener):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        entry = tarfile.TarInfo("bin/Runner.Listener")
        entry.size, entry.mode = len(listener), 0o755
        archive.addfile(entry, io.BytesIO(listener))
    return content.getvalue()


async def test_the_named_version_is_downloaded_and_replaced_once_it_is_too_old(site, adopt):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=0) as archive:
        archive.add(runner_program() / "bin", "bin")
    downloads = site.github.state.runners.downloads
    downloads.append(RunnerDownload("2.1.0", _release(b"#!/bin/sh\nhold old; exit 7\n")))
    await site.start_runner(gpus=1, actions=True)
    await adopt(workflow({"test": job()}))
    pull = await opened(site)
    await site.noted("old")

    downloads[:] = [RunnerDownload("2.324.0", content.getvalue())]
    site.release()

    await pull.check("success")
    assert site.notes() == {"old": 1}


async def test_a_download_with_a_wrong_checksum_is_not_run(site, adopt):
    release = RunnerDownload("2.1.0", _release(b"#!/bin/sh\nnote ran\n"), sha256="0" * 64)
    site.github.state.runners.downloads.append(release)
    await site.start_runner(gpus=1, actions=True)
    await adopt(workflow({"test": job()}))

    pull = await opened(site)

    await pull.check("queued", says="has a wrong checksum")
    assert site.notes() == {}
