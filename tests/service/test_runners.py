"""The server and its runners: leases, tokens, logs, GPUs and outages."""

import signal
from contextlib import asynccontextmanager, closing
from uuid import uuid4

import docker
import pytest

from tests.service.pipelines import CHANGE, job, log_url, pipeline
from tests.support.docker import IMAGE, require_docker
from tests.support.processes import FLOPGATE, flopgate, running


@asynccontextmanager
async def runner_process(repo, name, *flags):
    _, token, _ = await flopgate("token", "create", name, env=repo.environment)
    settings = {"FLOPGATE_SERVER": repo.access.bot_url, "FLOPGATE_RUNNER_TOKEN": token.strip()}
    command = ["runner", "--name", name, "--label", "box", "--work-dir", repo.folder / name]
    async with running(FLOPGATE, *command, "--min-free-disk", "0", *flags, env=settings) as process:
        yield process


async def log_says(repo, check, name, words):
    return await repo.until(lambda: repo.page(log_url(check, name)), lambda log: words in log)


def containers_of(runner):
    with closing(docker.from_env()) as client:
        listed = client.api.containers(all=True)
    return [each["Id"] for each in listed if runner in each["Labels"].values()]


@pytest.mark.slow
async def test_a_silent_runners_job_moves_on_and_its_late_result_is_refused(idle_repo):
    require_docker()
    repo, name = idle_repo, f"frozen-{uuid4().hex[:8]}"
    await repo.restart_server(lease_seconds=3)
    script = 'echo "on $RUNNER_NAME"\ncase $RUNNER_NAME in frozen*) sleep 600;; *) exit 7;; esac'
    await repo.configure(pipeline(job("test", script, container=f'{{image: "{IMAGE}"}}')))
    pr = await repo.open_pull_request(CHANGE)

    async with runner_process(repo, name, "--grace-seconds", "1") as frozen:
        running_check = await pr.check("in_progress")
        await log_says(repo, running_check, "test", f"on {name}")
        frozen.send_signal(signal.SIGSTOP)
        await pr.check("queued", says="silent for 3 seconds")
        assert containers_of(name)
        await repo.restart_server(lease_seconds=90)
        await repo.start_runner()
        failed = await pr.check("failure", says="code 7")

        frozen.send_signal(signal.SIGCONT)

        async def left():
            async with repo.services.store.transaction() as tx:
                return containers_of(name) + await tx.leases.active_attempts(name)

        await repo.until(left, lambda found: not found)
    await repo.settled()
    assert await pr.check() == failed


@pytest.mark.slow
async def test_a_revoked_runner_stops_and_its_job_goes_to_another(idle_repo):
    repo = idle_repo
    await repo.configure(pipeline(job("test", "hold")))
    pr = await repo.open_pull_request(CHANGE)

    async with runner_process(repo, "old", "--host-jobs") as process:
        await repo.noted("test")
        assert (await flopgate("token", "revoke", "old", env=repo.environment))[0] == 0
        assert await process.wait() != 0
    await repo.restart_server(lease_seconds=1)
    await pr.check("queued")
    await repo.restart_server(lease_seconds=90)
    repo.release()
    await repo.start_runner()

    await pr.check("success")
    assert repo.notes() == {"test": 2}


async def test_the_log_streams_while_the_job_runs_and_outlasts_a_server_outage(repo):
    await repo.configure(pipeline(job("test", "echo before\nhold\necho after\nnote done")))
    pr = await repo.open_pull_request(CHANGE)
    check = await pr.check("in_progress")
    assert (
        "after\n" not in (await log_says(repo, check, "test", "\nbefore\n")).split("\nbefore")[-1]
    )

    await repo.stop_server()
    repo.release()
    await repo.noted("done")
    await repo.start_server()

    assert "\nbefore\nafter\n" in await repo.page(log_url(await pr.check("success"), "test"))
    assert repo.notes() == {"test": 1, "done": 1}


async def test_jobs_get_the_exact_commit_and_their_own_gpus_but_no_token(idle_repo):
    repo = idle_repo
    await repo.start_runner(gpus=3)
    script = """\
test "$(git rev-parse HEAD)" = "$FLOPGATE_SHA"
{ env; git config --list --show-origin; find .git -name config -o -name '*HEAD' | xargs cat; } \\
  > "$(dirname "$(command -v note)")/seen-$FLOPGATE_JOB"
hold "$FLOPGATE_SHA $FLOPGATE_GPUS"
"""
    await repo.configure(pipeline(job("one", script, gpus=1), job("two", script, gpus=2)))
    pr = await repo.open_pull_request(CHANGE)

    await pr.check(says="2 of 2 jobs running")
    await repo.until(lambda: _notes(repo), lambda notes: len(notes) == 2)
    repo.release()
    await pr.check("success")

    shas, gpus = zip(*(note.split() for note in repo.notes()), strict=True)
    assert set(shas) == {pr.sha}
    assert sorted(len(each.split(",")) for each in gpus) == [1, 2]
    assert len(set(",".join(gpus).split(","))) == 3
    minted = [each for each in repo.github.exchanges if each.path.endswith("/access_tokens")]
    scoped = [each.response_body for each in minted if each.request_body]
    assert scoped
    assert all(token["permissions"].get("contents") == "read" for token in scoped)
    seen = "".join(path.read_text() for path in repo.folder.glob("bin/seen-*"))
    assert pr.sha in seen
    assert [token for token in scoped if token["token"] in seen] == []
    assert "authorization" not in seen.lower()


async def _notes(repo):
    return repo.notes()


async def test_the_doctor_tries_a_runners_token(idle_repo):
    repo = idle_repo
    _, token, _ = await flopgate("token", "create", "box", env=repo.environment)
    (file := repo.folder / "token").write_text(token)

    async def examine(token, variable="FLOPGATE_RUNNER_TOKEN"):
        env = {"FLOPGATE_SERVER": repo.access.bot_url, variable: token}
        code, output, _ = await flopgate("doctor", "--host-jobs", env=env)
        return code, next(line for line in output.splitlines() if "runner token" in line)

    taken = await examine(str(file), "FLOPGATE_RUNNER_TOKEN_FILE")
    assert taken == (0, "ok       runner token  The server takes it.")
    assert await examine("wrong") == (
        1,
        "fault    runner token  The server refuses it: wrong or revoked.",
    )
