"""`flopgate demo` and `flopgate sandbox`."""

import asyncio
import re
from unittest.mock import patch

import psutil
import pytest

from bot.devtools.sandbox.client import SandboxInfo, open_project
from bot.pipeline.schema import PIPELINE_PATH
from tests.service.pipelines import job, pipeline
from tests.support.actions import runner_program
from tests.support.docker import require_docker
from tests.support.processes import FLOPGATE, flopgate, flopgate_in_thread, free_port, running


@pytest.mark.slow
async def test_the_demo_goes_from_a_closed_gate_to_a_measured_slowdown(home):
    closed = f"127.0.0.1:{free_port()}"
    stray = {"DATABASE_URL": f"postgres://{closed}", "REDIS_URL": f"redis://{closed}"}
    stray |= {"http_proxy": f"http://{closed}", "no_proxy": "", "NO_PROXY": ""}
    code, output, errors = await flopgate("demo", env=stray)

    assert code == 0, errors
    story = ["action_required", "/run-ci", "failure", "success", "/run-ci-extra", "regressed"]
    assert re.search(".*".join(story), output, re.DOTALL), output


@pytest.mark.slow
@pytest.mark.long
async def test_the_actions_demo_holds_a_workflow_and_then_gives_each_job_its_own_gpu():
    require_docker()
    code, output, errors = await flopgate(
        "demo", "--actions", "--actions-runner", str(runner_program())
    )

    assert code == 0, errors
    story = ["Flopgate did not run this job", "action_required", "2 of 3 jobs running", ": success"]
    assert re.search(".*".join(story), output, re.DOTALL), output
    seen = dict(re.findall(r"The (\w+)(?: action)? sees (sim-\d)\.", output))
    assert seen["composite"] == seen["JavaScript"] != seen["container"]


async def access_in(file):
    async with asyncio.timeout(60):
        while not file.exists():
            await asyncio.sleep(0.05)
    return SandboxInfo.model_validate_json(file.read_text())


async def start_a_job(access, pid_file):
    async with open_project(access, pid_file.with_suffix(".clone")) as project:
        script = f"echo $$ > {pid_file}.new; mv {pid_file}.new {pid_file}; exec sleep 600"
        await project.push(
            {PIPELINE_PATH: pipeline(job("test", script, runs_on="[sandbox]", gpus=2))}
        )
        pr = await project.open_pull_request({"a.py": "1"})
        await pr.check("in_progress")
        await project.until(lambda: asyncio.to_thread(pid_file.exists))
    return psutil.Process(int(pid_file.read_text()))


@pytest.mark.slow
async def test_a_sandbox_spares_a_running_one_clears_a_killed_one_and_ends_whole(tmp_path):
    """One story, since starting a sandbox takes seconds."""
    file = tmp_path / "box/sandbox.json"
    command = ("sandbox", "--dir", str(file.parent), "--gpus", "2")
    async with running(FLOPGATE, *command) as killed:
        orphan = await start_a_job(await access_in(file), tmp_path / "orphan")
        with patch("bot.cli.sandbox.log_to_stderr"):  # It is process-wide.
            second = await flopgate_in_thread(*command, env={"no_proxy": "*"})
        assert (second.exit_code, file.exists()) == (1, True)
        assert "Another sandbox is using" in second.stderr
        killed.kill()
    file.unlink()
    assert orphan.is_running()

    async with running(FLOPGATE, *command) as sandbox:
        access = await access_in(file)
        assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
        assert len(list(file.parent.glob("state-*"))) == 1
        assert set(access.tokens) == {"admin", "writer", "triager", "outsider"}
        assert "export FLOPGATE_DATABASE_URL=''" in file.with_name("sandbox.env").read_text()
        job_process = await start_a_job(access, tmp_path / "job")

        sandbox.terminate()

        assert await sandbox.wait() == 0
    assert not job_process.is_running()
    assert list(file.parent.iterdir()) == []
