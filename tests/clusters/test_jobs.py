"""What holds in every kind of cluster. The GPUs are simulated, and the figures made up."""

import random

import pytest
from sqlalchemy import select

from bot.fleet.views import usage_view
from bot.store.tables import attempts
from tests.service.pipelines import CHANGE, job, log_url, pipeline, states
from tests.service.test_operations import metrics_of
from tests.support.kubernetes_images import SHELL_IMAGE

pytestmark = pytest.mark.slow


def own_image(cluster):
    return {"container": SHELL_IMAGE} if "--kubernetes" in cluster.flags else {}


async def stored_attempts(repo):
    async with repo.services.store.engine.begin() as connection:
        return (await connection.execute(select(attempts).order_by(attempts.c.place))).all()


async def test_from_run_ci_through_a_build_and_a_gpu_job_to_the_table(
    shell_benchmarks, provisioner
):
    repo, times = provisioner.repo, "case,time_us\ngemm,{}\n".format
    build = job("build", "mkdir dist; echo 42 > dist/wheel", gate="ci", artifacts="[dist]")
    use = 'note "$(cat dist/wheel) on ${FLOPGATE_GPUS%%-*}"; echo "got $TOKEN"'
    secret = {"env": "{TOKEN: '${{ secrets.TOKEN }}'}"}
    test = job("test", use, gate="ci", needs="[build]", gpus=1, **secret)
    measure = "{run: 'cp times.csv out.csv', results: out.csv}"
    bench = job("bench", "true", gate="ci", gpus=1, benchmark=measure)
    await repo.configure(pipeline(build, test, bench), {"times.csv": times(100)})
    await repo.set_secret("TOKEN", "s3cret")
    await provisioner.start()
    pr = await repo.open_pull_request({"times.csv": times(80)})

    await pr.command("/run-ci")

    check = await pr.check("success")
    assert repo.notes() == {"42 on sim": 1}
    assert "got ***" in await repo.page(log_url(check, "test"))
    [table] = await repo.until(pr.benchmark_comments)
    assert "`gemm` | 100 µs | 80 µs" in table
    await provisioner.nothing_left()


@pytest.mark.long
async def test_a_cache_comes_back_and_a_failed_test_is_named(provisioner, cluster):
    report = (
        """<testsuite><testcase name="test_gemm"><failure message="off"/></testcase></testsuite>"""
    )
    keys = {"cache": "{key: one, path: kept}", "junit": "report.xml"}
    keys |= own_image(cluster)
    first = job("first", "echo 42 > kept", **keys)
    script = f"note $(cat kept); echo '{report}' > report.xml; false"

    pr = await provisioner.play(first, job("second", script, needs="[first]", **keys))

    await pr.check("failure", says="test_gemm")
    assert provisioner.repo.notes() == {"42": 1}


async def test_a_pending_job_says_why_and_uses_up_no_time(provisioner, cluster):
    repo = provisioner.repo
    secret = {"env": "{TOKEN: '${{ secrets.TOKEN }}'}"}
    await repo.configure(pipeline(job("test", gpus=1, timeout_minutes=5, **secret)))
    await repo.set_secret("TOKEN", "s3cret")
    cluster.pause()
    await provisioner.start()
    pr = await repo.open_pull_request(CHANGE)

    assert states(await pr.check("queued", says="Pending in ")) == {"test": "queued"}
    [pending] = (await provisioner.view()).jobs
    assert pending.pending.endswith(").")
    shown = cluster.shown()
    assert pending.attempt_id in shown
    assert "s3cret" not in shown
    assert "fg_" not in shown
    await provisioner.kill()  # It starts all the same.
    repo.clock_offset = 1800
    cluster.resume()

    await pr.check("success")
    assert 0 < (await usage_view(repo.services.store, 0, repo.services.clock())).gpu_hours < 0.05


async def test_cancelling_ends_a_running_and_a_pending_job(provisioner, cluster):
    repo = provisioner.repo
    running = await provisioner.play(job("test", "trap 'note stopped' TERM; hold & wait"))
    await repo.noted("test")
    cluster.pause()
    pending = await repo.open_pull_request({"a.py": "2"})
    await pending.check("queued", says="Pending in ")

    for pr in (running, pending):
        await pr.command("/cancel-ci")
        await pr.check("cancelled")

    await provisioner.nothing_left()
    assert repo.notes() == {"test": 1, "stopped": 1}


async def test_a_preempted_job_runs_again_though_its_step_exits_with_0(provisioner, cluster):
    repo = provisioner.repo
    pr = await provisioner.play(job("test", "trap 'exit 0' TERM; hold & wait", gpus=1))
    await repo.noted("test")
    fleet = await repo.page(f"{repo.access.bot_url}/fleet")
    assert "<b>1</b>GPUs busy" in fleet
    assert (await metrics_of(repo))["flopgate_gpus busy"] == 1

    cluster.preempt()

    await repo.noted("test", times=2)
    await pr.check("in_progress", says="preempted")
    repo.release()
    await pr.check("success")


async def test_a_provisioner_that_was_killed_finds_its_jobs_again(provisioner, cluster):
    repo = provisioner.repo
    running = await provisioner.play(job("test", "hold"))
    await repo.noted("test")
    cluster.pause()
    kept, dropped = [await repo.open_pull_request({"a.py": text}) for text in "23"]
    before = await provisioner.submitted(lambda jobs: len(jobs) == 3)
    await provisioner.kill()
    await dropped.command("/cancel-ci")

    await provisioner.start()

    assert (await provisioner.submitted(lambda jobs: len(jobs) == 2)).keys() < before.keys()
    cluster.resume()
    repo.release()
    for pr in (running, kept):
        await pr.check("success")
    await provisioner.nothing_left()
    assert repo.notes() == {"test": 2}


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_fifty_pull_requests_lose_nothing_and_leave_nothing(provisioner, cluster):
    repo, chance = provisioner.repo, random.Random(0)
    repo.patience = 300
    repo.github.limits.lift()
    script = 'note "began $FLOPGATE_SHA"; sleep 2; grep -q good state; note "passed $FLOPGATE_SHA"'
    await repo.configure(pipeline(job("test", script, gpus=1, **own_image(cluster))))
    await provisioner.start()
    pulls, cancelled = [], set()
    for number in range(50):
        state = f"{'bad' if number % 7 == 0 else 'good'} {number}"
        pulls.append(pr := await repo.open_pull_request({"state": state}))
        if chance.random() < 0.2:
            await pr.check()
            await pr.command("/cancel-ci")
            cancelled.add(pr.sha)
        if number % 10 == 4:
            await provisioner.kill()
            await provisioner.start()
        if number in (20, 45):  # A third fault of one job would hold it.
            await provisioner.submitted(lambda jobs: "RUNNING" in map(str.upper, jobs.values()))
            cluster.preempt()

    for number, pr in enumerate(pulls):
        right = "failure" if number % 7 == 0 else "success"
        check = await pr.check("success", "failure", "cancelled", "action_required")
        assert check.state == right or (check.state == "cancelled" and pr.sha in cancelled)
        assert check.state != "success" or repo.notes()[f"passed {pr.sha}"]
    await provisioner.nothing_left()
    tried = await stored_attempts(repo)
    assert any("preempted" in each.result.reason for each in tried)
    for pr in pulls:
        started = [each for each in tried if each.task.side.sha == pr.sha and each.node]
        assert repo.notes()[f"began {pr.sha}"] <= len(started)
        assert sum(each.result.outcome in ("passed", "failed") for each in started) <= 1
