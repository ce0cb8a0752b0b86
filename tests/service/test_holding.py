"""Jobs are prepared while they wait, and give back their GPUs before they upload."""

import asyncio
import html
import re
import sys
from contextlib import closing
from dataclasses import dataclass, field
from uuid import uuid4

import docker
import pytest
from sqlalchemy import select

from bot.fleet.views import fleet_view, usage_view
from bot.model import Attempt
from bot.protocol import PREFIX, Outcome, Result
from bot.runner.agent import gpu_use, preparation
from bot.runner.gpus import nvidia
from bot.runner.machine import disk
from bot.store.errors import FullError
from bot.store.tables import attempts
from tests.runner.drivers import Nvml
from tests.runner.registry import Registry
from tests.service.fleet import fleet, gpu_states, listed
from tests.service.pipelines import CHANGE, job, log_url, pipeline, states
from tests.support.docker import IMAGE, require_docker
from tests.support.fleet import offer_of
from tests.support.processes import running

LONG = [pytest.mark.slow, pytest.mark.long]
BUSY = job("busy", "hold", gpus=1)
NEXT = job("next", gpus=1, gate="multi-gpu")
BUILD = job("build", 'note; note "in $PWD"; echo 42 > wheel', gpus=1, artifacts="[wheel]")
BENCHMARK = """\
  speed:
    runs-on: [box]
    gpus: 1
    gate: extra
    steps: [{run: hold}]
    benchmark:
      run: printf '[{"name":"gemm","unit":"us","value":100}]' > out.json
      results: out.json
"""


@dataclass
class Uploads:
    """Holds back the archives that reach the server."""

    begun: int = 0
    allowed: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None

    async def arrived(self, repo, count=1):
        async def look():
            return self.begun >= count

        await repo.until(look)


@pytest.fixture
def uploads(idle_repo, monkeypatch):
    held, kind = Uploads(), type(idle_repo.services.store.blobs)
    write = kind.write_archive

    async def write_later(blobs, name, chunks):
        held.begun += 1
        await held.allowed.wait()
        if held.error:
            raise held.error
        return await write(blobs, name, chunks)

    monkeypatch.setattr(kind, "write_archive", write_later)
    yield held
    held.allowed.set()


def prepared_jobs(errors):
    return [entry["job"] for entry in errors if entry["event"] == "Job prepared"]


def prepared_folders(repo):
    return list(repo.folder.glob("box/jobs/*/workspace"))


async def until(repo, condition):
    async def look():
        return condition()

    await repo.until(look)


async def stored(repo, name):
    async with repo.services.store.engine.begin() as connection:
        rows = await connection.execute(select(attempts).filter_by(job=name).order_by("place"))
        return [Attempt.model_validate(row) for row in rows.mappings()]


async def next_is_prepared(repo, errors, *jobs, **options):
    await repo.configure(pipeline(BUSY, *jobs or [NEXT]))
    await repo.start_runner(gpus=1, **options)
    pr = await repo.open_pull_request(CHANGE)
    await repo.noted("busy")
    await pr.label("multi-gpu")
    await until(repo, lambda: "next" in prepared_jobs(errors))
    return pr


async def test_a_waiting_job_is_prepared_without_its_secrets_and_then_runs_with_them(
    idle_repo, errors
):
    repo = idle_repo
    await repo.set_secret("TOKEN", "s3cret")
    caches = "[{path: plain, key: one}, {path: keyed, key: 'has-${{ !!env.TOKEN }}'}]"
    shared = {"cache": caches, "env": "{TOKEN: '${{ secrets.TOKEN }}'}"}
    make = job(
        "make", "echo 1 > wheel; echo 2 > plain; echo 3 > keyed", artifacts="[wheel]", **shared
    )
    use = 'note "$(cat a.py wheel plain keyed | xargs) $TOKEN $FLOPGATE_CACHE_HIT $FLOPGATE_GPUS"'
    needing = job("next", use, gpus=1, gate="multi-gpu", needs="[make]", **shared)
    pr = await next_is_prepared(repo, errors, make, needing, slots=2)

    [folder] = [each for each in prepared_folders(repo) if (each / "wheel").exists()]
    assert {each.name for each in folder.iterdir()} >= {"a.py", "wheel", "plain"}
    assert not (folder / "keyed").exists()
    assert [each.phase for each in await stored(repo, "next")] == ["queued"]
    (folder / "wheel").write_text("prepared\n")
    repo.release()

    check = await pr.check("success", says="3 of 3")
    assert repo.notes()["1 prepared 2 3 s3cret true sim-0"] == 1
    assert "Restored the artifacts of make" in await repo.page(log_url(check, "next"))
    await until(repo, lambda: not list(repo.folder.glob("box/jobs/*")))


@pytest.mark.parametrize("saved", [True, pytest.param(False, marks=LONG)])
async def test_an_older_cache_that_was_prepared_gives_way_to_the_exact_one(
    idle_repo, errors, saved
):
    repo, cache = idle_repo, "{{path: kept, key: deps-{}, restore-keys: deps-}}".format
    old = job("old", "mkdir kept; touch kept/old", cache=cache(1))
    new = job("new", "rm kept/*; touch kept/new", cache=cache(2), gate="extra")
    use = 'note "$(ls kept | xargs) $FLOPGATE_CACHE_HIT"'
    waiting = job("next", use, gpus=1, gate="multi-gpu", needs="[old]", cache=cache(2))
    pr = await next_is_prepared(repo, errors, old, new, waiting)
    assert any((each / "kept/old").exists() for each in prepared_folders(repo))

    if saved:
        await pr.label("run-ci", "run-ci-extra")
        await repo.until(lambda: stored(repo, "new"), lambda tries: tries and tries[0].result)
    repo.release()

    check = await pr.check("success")
    assert repo.notes()["new true" if saved else "old false"] == 1
    assert ("Prepared while" in await repo.page(log_url(check, "next"))) != saved


@pytest.mark.slow
@pytest.mark.long
async def test_an_image_is_pulled_ahead_but_none_is_built(idle_repo, errors):
    require_docker()
    repo, label = idle_repo, f"ahead={idle_repo.folder.name}"
    await repo.push({"Dockerfile": f"FROM {IMAGE}\nLABEL {label}\n"})
    async with Registry().serving() as registry:
        registry.private = False
        registry.publish("ahead")
        keys = {"gpus": 1, "gate": "multi-gpu"}
        pulled = f"{{image: '{registry.image}', options: --network none}}"
        script = "test $VERSION = ahead; cp a.py out"
        built = "{image: 'localhost:1/absent:1', dockerfile: Dockerfile}"
        jobs = [job("next", script, container=pulled, artifacts="[out]", **keys)]
        jobs += [job("built", "true", container=built, gpus=1, gate="extra")]
        pr = await next_is_prepared(repo, errors, *jobs)
        await pr.label("run-ci", "run-ci-extra")
        await until(repo, lambda: "built" in prepared_jobs(errors))

        with closing(docker.from_env()) as client:
            assert client.api.images(registry.image)
            assert not client.api.images(filters={"label": label})

        await pr.unlabel("run-ci-extra")
        await repo.until(lambda: stored(repo, "built"), lambda tries: tries[0].result)
        repo.release()
        await pr.check("success", says="2 of 2")
        [attempt] = await stored(repo, "next")
        assert attempt.artifact
        assert attempt.released_at


@pytest.mark.slow
@pytest.mark.long
async def test_a_prepared_job_starts_on_another_machine_that_is_free_first(idle_repo, errors):
    repo = idle_repo
    await next_is_prepared(repo, errors)

    await repo.start_runner("other", gpus=1)

    await repo.noted("next")
    assert [each.runner for each in await stored(repo, "next")] == ["other"]
    await until(repo, lambda: not prepared_folders(repo))


@pytest.mark.parametrize("event", ["gate closed", "disk short", pytest.param("paused", marks=LONG)])
async def test_a_prepared_workspace_goes_when_it_may_not_stay(
    idle_repo, errors, event, monkeypatch
):
    repo = idle_repo
    pr = await next_is_prepared(repo, errors)
    assert prepared_folders(repo)

    if event == "gate closed":
        await pr.unlabel("multi-gpu")
    elif event == "paused":
        await fleet(repo, "pause", repo.access.repo)
    else:
        monkeypatch.setattr(disk, "free_bytes", lambda _: preparation.SPARE_DISK_BYTES - 1)

    await until(repo, lambda: not prepared_folders(repo))
    if event == "disk short":
        repo.release()
        await pr.check("success", says="2 of 2")
    assert prepared_jobs(errors).count("next") == 1


async def test_only_the_runner_that_was_told_to_prepare_reads_and_only_while_the_job_is_queued(
    idle_repo,
):
    repo, fleet_service = idle_repo, idle_repo.services.fleet
    await repo.set_secret("TOKEN", "s3cret", forks=True)
    await repo.configure(
        pipeline(job("next", gpus=1, gate="ci", env="{T: '${{ secrets.TOKEN }}'}"))
    )
    tokens = {name: await repo.runner_token(name) for name in ("box", "bystander")}
    offer = offer_of(1).model_copy(
        update={"labels": ["box"], "fork_host_jobs": True, "prepares": 1}
    )
    async with repo.services.store.transaction() as tx:  # It is online, but asks for no job.
        await tx.runners.change("box", offer=offer, seen_at=repo.services.clock() + 1000)
        box = await tx.runners.with_token(tokens["box"])

    async def send(runner, route, method="POST", **body):
        url, headers = f"{repo.access.bot_url}{PREFIX}/{route}", {"Authorization": tokens[runner]}
        async with repo.session.request(method, url, json=body, headers=headers) as response:
            return response.status, await response.text()

    pr = await repo.open_pull_request(CHANGE, by="outsider")
    await pr.check("action_required")
    assert await fleet_service.preparations(box, []) is None
    await pr.command(f"/run-ci {pr.sha}")
    status, told = await send("box", "prepare", attempts=[])
    [attempt] = await stored(repo, "next")
    routes = f"queued/{attempt.id}"

    assert (status, attempt.id in told, "s3cret" in told) == (200, True, False)
    assert (await send("box", f"{routes}/git-token"))[0] == 200
    assert '"digest":null' in (await send("box", f"{routes}/image", image="a", digest="a@b"))[1]
    assert (await send("bystander", f"{routes}/git-token"))[0] == 409
    assert (await send("box", f"{routes}/cache?key=k", "PUT"))[0] == 405
    assert (await send("box", f"attempts/{attempt.id}/result", outcome="passed"))[0] == 401

    await pr.push({"b.py": ""})
    await pr.check("action_required")
    assert (await send("box", f"{routes}/git-token"))[0] == 409
    assert await send("box", "prepare", attempts=[attempt.id]) == (200, '{"keep":[],"new":{}}')


@pytest.mark.core
async def test_the_next_job_has_the_gpu_and_the_path_while_the_last_one_uploads(idle_repo, uploads):
    repo = idle_repo
    await repo.configure(pipeline(BUILD))
    await repo.start_runner(gpus=1, slots=1)
    pulls = [await repo.open_pull_request({name: ""}) for name in ("a", "b")]

    await uploads.arrived(repo, 2)

    assert sorted(repo.notes().values()) == [2, 2]
    assert await gpu_states(repo) == {"sim-0": "idle"}
    [runner] = (await fleet_view(repo.services.store, repo.services.clock())).runners
    assert [(each.uploading, each.gpus) for each in runner.jobs] == [(True, [])] * 2
    for pr in pulls:
        await pr.check("in_progress")
    repo.clock_offset += 30
    uploads.allowed.set()
    for pr in pulls:
        await pr.check("success")
    held = [each.released_at - each.started_at for each in await stored(repo, "build")]
    usage = await usage_view(repo.services.store, 0, repo.services.clock())
    assert usage.gpu_hours == pytest.approx(sum(held) / 3600)
    assert all(each.finished_at > each.released_at + 30 for each in await stored(repo, "build"))


async def test_an_upload_that_fails_after_the_release_does_not_pass(idle_repo, uploads):
    repo, uploads.error = idle_repo, FullError("full")
    await repo.configure(pipeline(BUILD))
    await repo.start_runner(gpus=1)
    uploads.allowed.set()
    pr = await repo.open_pull_request(CHANGE)

    await pr.check("action_required", says="store is full")

    tries = await stored(repo, "build")
    assert {(each.outcome, bool(each.released_at)) for each in tries} == {("machine_fault", True)}


@pytest.mark.parametrize(
    "event",
    [
        "cancel",
        "lease lost",
        *(pytest.param(each, marks=LONG) for each in ("runner stops", "server restarts")),
    ],
)
async def test_an_upload_that_is_interrupted_leaves_nothing_and_loses_no_job(
    idle_repo, uploads, event
):
    repo = idle_repo
    await repo.configure(pipeline(BUILD))
    await repo.start_runner(gpus=1)
    pr = await repo.open_pull_request(CHANGE)
    await uploads.arrived(repo)

    if event == "cancel":
        await pr.command("/cancel-ci")
        await pr.check("cancelled")
    elif event == "runner stops":
        await repo.stop_runner()
        await repo.start_runner(gpus=1)
    elif event == "lease lost":
        [attempt] = await stored(repo, "build")
        async with repo.services.store.transaction() as tx:
            lost = Result(outcome=Outcome.MACHINE_FAULT, reason="The lease ran out.")
            await tx.attempts.finish(attempt.id, lost, repo.services.clock())
            await tx.subjects.wake_run(attempt.run_id, repo.services.clock())
    else:
        await repo.restart_server()
    uploads.allowed.set()

    await pr.check("cancelled" if event == "cancel" else "success")
    assert repo.notes()["build"] == (2 if event in ("runner stops", "lease lost") else 1)
    await until(repo, lambda: not list(repo.folder.glob("box/jobs/*")))

    async def active():
        async with repo.services.store.transaction() as tx:
            return await tx.leases.active_attempts()

    await repo.until(active, lambda found: not found)


@pytest.mark.slow
@pytest.mark.long
async def test_a_runner_killed_with_a_job_in_each_phase_leaves_nothing_and_loses_none(
    idle_repo, uploads
):
    repo = idle_repo
    await repo.configure(pipeline(BUILD, job("busy", "hold", gpus=1, gate="extra"), NEXT))
    command = [sys.executable, "-m", "bot", "runner", "--name", uuid4().hex, "--label", "box"]
    command += ["--host-jobs", "--simulated-gpus", 1, "--work-dir", repo.folder / "box"]
    env = {"FLOPGATE_SERVER": repo.access.bot_url}
    env["FLOPGATE_RUNNER_TOKEN"] = await repo.runner_token("box")

    async with running(*command, env=env) as runner:
        pr = await repo.open_pull_request(CHANGE)
        await uploads.arrived(repo)
        await pr.label("run-ci", "run-ci-extra")
        await repo.noted("busy")
        await pr.label("multi-gpu")
        await until(repo, lambda: any((each / "a.py").exists() for each in prepared_folders(repo)))
        runner.kill()
    assert len(list(repo.folder.glob("box/jobs/*"))) == 3
    repo.release()
    uploads.allowed.set()

    async with running(*command, env=env):
        await pr.check("success", says="3 of 3")
        await until(repo, lambda: not list(repo.folder.glob("box/jobs/*")))
    assert [repo.notes()[name] for name in ("build", "busy", "next")] == [2, 2, 1]


@pytest.mark.slow
@pytest.mark.long
async def test_a_prepared_workspace_outlasts_a_restart_of_the_server(idle_repo, errors):
    repo = idle_repo
    pr = await next_is_prepared(repo, errors)

    await repo.restart_server()
    repo.release()

    check = await pr.check("success", says="2 of 2")
    assert "Prepared while the job was queued" in await repo.page(log_url(check, "next"))


@pytest.mark.slow
@pytest.mark.long
async def test_a_benchmark_waits_for_uploads_and_then_they_and_preparations_wait_for_it(
    shell_benchmarks, idle_repo, uploads, errors
):
    repo = idle_repo
    late = job("late", "note; echo 1 > wheel", gpus=1, artifacts="[wheel]", gate="multi-gpu")
    whole = job("whole", gpus=2, gate="multi-gpu")
    await repo.configure(pipeline(BUILD, BENCHMARK, late, whole))
    await repo.start_runner(gpus=2)
    pr = await repo.open_pull_request(CHANGE)
    await uploads.arrived(repo)

    await pr.label("run-ci", "run-ci-extra")
    await until(repo, lambda: "speed" in prepared_jobs(errors))
    assert [each.phase for each in await stored(repo, "speed")] == ["queued"]
    uploads.allowed.set()
    await repo.noted("speed")

    await pr.label("multi-gpu")
    await repo.until(lambda: stored(repo, "late"), lambda tries: tries and tries[0].released_at)
    await repo.until(pr.check, lambda check: states(check).get("whole") == "queued")
    await repo.settled()
    assert (uploads.begun, "whole" in prepared_jobs(errors)) == (1, False)

    repo.release()
    await pr.check("success", says="4 of 4")
    assert uploads.begun == 2


async def test_the_usage_names_the_step_that_leaves_a_gpu_idle(idle_repo, monkeypatch):
    repo, samples, read = idle_repo, [], nvidia.busy_percents

    async def noting(gpus):
        samples.append(await read(gpus))
        return samples[-1]

    for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    Nvml(repo.folder / "nvml", monkeypatch).change(0, busy=80)
    monkeypatch.setattr(nvidia, "busy_percents", noting)
    monkeypatch.setattr(gpu_use, "SAMPLE_SECONDS", 0.05)
    step = "<i>Compile</i>"
    await repo.configure(pipeline(job("test", "hold", gpus=2) + f"        name: {step}\n"))
    await repo.start_runner(gpus=None)
    pr = await repo.open_pull_request(CHANGE)
    await repo.noted("test")
    count = len(samples)
    await until(repo, lambda: len(samples) >= count + 2)
    repo.release()
    await pr.check("success")

    [idle] = (await listed(repo, "usage"))["idle"]
    assert (idle["name"], idle["idle_hours"]) == ("test", pytest.approx(idle["gpu_hours"] / 2))
    assert re.search(f"test +{step} .* 50%", await fleet(repo, "usage"))
    page = await repo.page(f"{repo.access.bot_url}/usage")
    assert re.search(f"{html.escape(step)}.*50% idle", page)
    assert (await usage_view(repo.services.store, 0, 0, repository_ids=[])).idle == []
