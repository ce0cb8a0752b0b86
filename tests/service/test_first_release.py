"""The first release's own code, taken from git history, beside today's."""

import asyncio
import json
import subprocess
import sys
import sysconfig
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

from bot.pipeline.spec import JobSpec
from tests.pipeline.files import EVERY_KIND, FULL, load
from tests.service.pipelines import CHANGE, job, log_url, pipeline, states
from tests.support.backends import backends
from tests.support.jobs import plain_task
from tests.support.needs import ROOT, require
from tests.support.processes import environment, listening, running

RELEASE = "06a824dce9ce000912930962881bb3317da2ad73"

BUILD = job(
    "build",
    'note; echo built-here; mkdir dist; echo 42 > dist/wheel; echo n=7 >> "$GITHUB_OUTPUT"',
    artifacts="[dist]",
    outputs="{n: '${{ steps.make.outputs.n }}'}",
    cache="{path: dist, key: wheels}",
).replace("- run:", "- id: make\n        run:")
USE_BUILD = 'note "$(cat dist/wheel) ${{ needs.build.outputs.n }} $TOKEN"'
NEEDS_BUILD = {"needs": "[build]", "env": "{TOKEN: '${{ secrets.TOKEN }}'}"}
BENCHMARK = """\
  speed:
    runs-on: [box]
    benchmark:
      run: printf '[{"name":"gemm","unit":"us","value":%s}]' "$(cat time)" > out.json
      results: out.json
"""


class Install(NamedTuple):
    python: str
    env: dict

    def command(self, *arguments):
        return self.python, "-P", *arguments  # Or the working folder's code would come first.


TODAY = Install(sys.executable, {})


def python_for_the_release():
    """The release misreads expressions before Python 3.11.5, as on Debian 12."""
    if sys.version_info >= (3, 11, 5):
        return sys.executable
    script = "import sys; (3, 11, 5) <= sys.version_info < (3, 12) and print(sys.executable)"
    found = subprocess.check_output(["python3", "-c", script], text=True).strip()
    require(found, "a python3 on PATH from 3.11.5 to 3.11.x")
    return found


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the first release in git history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    path = f"{folder}:{sysconfig.get_path('purelib')}"
    install = Install(python_for_the_release(), {"PYTHONPATH": path})
    where = install.command("-c", "import bot; print(bot.__file__)")
    assert subprocess.check_output(where, env=install.env, text=True).startswith(str(folder))
    return install


async def run_released(released, *arguments, stdin=b""):
    done = await asyncio.to_thread(
        subprocess.run,
        released.command(*arguments),
        env=environment(released.env),
        input=stdin,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def runner_process(install, repo, token, label):
    options = (
        f"--name {uuid4().hex} --label {label} --host-jobs --slots 2 --simulated-gpus 0".split()
    )
    options += ["--server", repo.access.bot_url, "--work-dir", repo.folder / f"runner-{label}"]
    env = install.env | {"FLOPGATE_RUNNER_TOKEN": token}
    return running(*install.command("-m", "bot", "runner", *options), env=env)


@pytest.fixture
async def empty_storage(tmp_path):
    """Settings for a server that makes its own tables."""
    folder = {"data_dir": str(tmp_path / "released-data")}
    if not backends.postgresql:
        yield folder
        return
    async with backends.database(migrated=False) as url:
        yield folder | {"database_url": url}


@pytest.mark.core
async def test_its_data_opens_and_its_queued_job_runs(released, empty_storage, idle_repo):
    """In the order of an upgrade: first a runner, then the server."""
    repo = idle_repo
    await repo.stop_server()
    repo.values |= empty_storage
    test = job("test", USE_BUILD, runs_on="[later]", gate="ci", **NEEDS_BUILD)
    await repo.configure(pipeline(BUILD, job("early", runs_on="[upgraded]"), test))
    old = released._replace(env=released.env | repo.environment)
    port = urlsplit(repo.access.bot_url).port

    async def command(*words, stdin=b""):
        return (await run_released(old, "-m", "bot", *words, stdin=stdin)).strip()

    tokens = [await command("token", "create", name) for name in ("old", "new")]
    async with running(*old.command("-m", "bot", "serve", "--port", port), env=old.env):
        await listening(port)
        async with (
            runner_process(released, repo, tokens[0], "box"),
            runner_process(TODAY, repo, tokens[1], "upgraded"),
        ):
            pr = await repo.open_pull_request(CHANGE)
            await pr.command("/run-ci")
            await command("secret", "set", repo.access.repo, "TOKEN", stdin=b"s3cret")
            await pr.check(says="1 of 3 jobs waiting, 2 passed")
            await pr.check(says="Waiting for a runner with the labels later")

    await repo.start_server()
    await repo.start_runner(labels=["later"])

    check = await pr.check("success", says="3 of 3")
    assert repo.notes() == {"build": 1, "early": 1, "42 7 s3cret": 1}
    assert "built-here" in await repo.page(log_url(check, "build"))


async def test_its_runner_serves_this_server_and_gets_no_key_that_it_lacks(released, idle_repo):
    repo = idle_repo
    newer = job("newer", artifacts="{paths: [logs], when: failure}")
    await repo.configure(
        pipeline(BUILD, job("test", USE_BUILD, **NEEDS_BUILD), BENCHMARK, newer), {"time": "100"}
    )
    await repo.set_secret("TOKEN", "s3cret")

    async with runner_process(released, repo, await repo.runner_token("old"), "box"):
        pr = await repo.open_pull_request({"time": "200"})
        await repo.noted("42 7 s3cret")
        ended = {"build": "passed", "test": "passed", "speed": "failed", "newer": "queued"}
        await repo.until(pr.check, lambda check: states(check) == ended)
        check = await pr.check(says="old is too old for the key artifacts.when")

    assert "+100.0%" in check.summary
    assert repo.notes() == {"build": 1, "42 7 s3cret": 1}


async def test_its_runner_fills_in_the_defaults_that_the_specification_has(released):
    jobs = [job for file in (FULL, EVERY_KIND) for job in load(file).jobs.values()]
    specs = [JobSpec.model_validate(job) for job in jobs]
    sent = [plain_task("a", 1).model_copy(update={"job": spec}).model_dump_json() for spec in specs]
    script = """if True:
        import sys
        from bot.protocol import Task
        for line in sys.stdin:
            print(Task.model_validate_json(line).job.model_dump_json(by_alias=True))
    """

    read = await run_released(released, "-c", script, stdin="\n".join(sent).encode())

    assert [JobSpec.model_validate(json.loads(line)) for line in read.splitlines()] == specs
