"""GitHub's real runner program against the fake's broker and run service."""

import asyncio
import contextlib
import os
import shutil
import signal
import uuid

import psutil
import pytest

from tests.devtools.fake_github.actors import REPO
from tests.devtools.fake_github.self_hosted import (
    ONE_JOB,
    REPOSITORY_RUNNERS,
    WORKFLOW,
    last_run,
    register,
    states,
    until,
    with_runner_access,
)
from tests.support.actions import runner_program
from tests.support.docker import IMAGE, require_docker

pytestmark = pytest.mark.slow


@pytest.fixture
def app(app):
    return with_runner_access(app)


@pytest.fixture
async def start_runner(bot, tmp_path):
    """Registers a runner, and starts the program from a root of its own."""
    program, processes = runner_program(), []

    async def start(hook=None, path=os.environ["PATH"]):
        root = tmp_path / f"runner-{uuid.uuid4().hex}"
        await asyncio.to_thread(shutil.copytree, program / "bin", root / "bin")
        (root / "externals").symlink_to(program / "externals")
        config = (await register(bot, root.name))["encoded_jit_config"]
        env = {"PATH": path, "HOME": str(root), "ACTIONS_RUNNER_INPUT_JITCONFIG": config}
        if hook:
            (root / "hook.sh").write_text(hook)
            env["ACTIONS_RUNNER_HOOK_JOB_STARTED"] = str(root / "hook.sh")
        process = await asyncio.create_subprocess_exec(
            root / "bin/Runner.Listener", "run", env=env, start_new_session=True
        )
        processes.append((process, root))
        return process

    yield start
    for process, root in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        shutil.rmtree(root / "bin")


async def log_of(bot, job):
    return (await bot.get(f"actions/jobs/{job.id}/logs")).decode()


def waiting_job(flag):
    steps = f"[run: touch {flag} && exec sleep 300, {{if: always(), run: echo tidied $((1 + 1))}}]"
    return ONE_JOB.replace("[run: echo]", steps)


FULL = """
on: pull_request
env: {LEVEL: workflow, KEPT: "it's {kept}"}
defaults: {run: {shell: bash}}
jobs:
  build: {runs-on: ubuntu-latest}
  test:
    needs: build
    runs-on: [self-hosted, "${{ matrix.gpu }}"]
    strategy: {matrix: {gpu: [gpu], cuda: [12]}}
    env: {LEVEL: "job ${{ matrix.cuda }}"}
    defaults: {run: {working-directory: src}}
    outputs: {answer: "${{ steps.first.outputs.answer }}"}
    steps:
      - uses: actions/checkout@v4
      - id: first
        name: Cuda ${{ matrix.cuda }}
        env: {SECRET: "${{ secrets.KEY }}"}
        run: |
          echo "1: $LEVEL, $KEPT, ${PWD##*/}, $(cat gemm.py), $(git rev-parse HEAD^{tree})"
          echo '2: {${{ github.event.number }}} ${{ needs.build.result }}' $SECRET ${#SECRET}
          echo answer=42 >>"$GITHUB_OUTPUT"
      - {run: exit 3, continue-on-error: true}
      - {run: echo never, if: "github.event.action == 'closed'"}
      - {uses: ./composite, with: {word: "${{ steps.first.outputs.answer }}"}}
      - uses: tools/actions/greet@main
        with: {who: "${{ github.actor }}"}
      - shell: sh
        run: echo "5:" $GITHUB_JOB $GITHUB_EVENT_NAME $GITHUB_RUN_ID $GITHUB_REPOSITORY_ID
"""
COMPOSITE = """
inputs: {word: {}}
runs: {using: composite, steps: [{shell: sh, run: 'echo "3: ${{ inputs.word }}"'}]}
"""
JAVASCRIPT = {
    "greet/action.yml": "inputs: {who: {}}\nruns: {using: node20, main: index.js}",
    "greet/index.js": "console.log(`4: ${process.env.INPUT_WHO}`)",
}


async def test_it_runs_a_workflow_with_actions_and_expressions(
    github, work, writer, bot, start_runner
):
    github.state.actions.pass_hosted_jobs = True
    github.state.actions.secrets["KEY"] = "hunter2"
    await github.create_repository("tools/actions", files=JAVASCRIPT, install=False)
    files = {WORKFLOW: FULL, "composite/action.yml": COMPOSITE, "src/gemm.py": "fast"}
    await work.push("topic", files)
    await writer.open_pull("topic")

    assert await (await start_runner()).wait() == 0

    run = last_run(github)
    job = run.jobs["test (gpu, 12)"]
    log, shown = await log_of(bot, job), await bot.get(f"actions/jobs/{job.id}")
    assert run.conclusion == "success", log
    tree = await work.git("rev-parse", "HEAD^{tree}")
    for line in [
        f"1: job 12, it's {{kept}}, src, fast, {tree}",
        "2: {1} success *** 7",
        "3: 42",
        "4: writer",
        f"5: test pull_request {run.id} {github.state.repository(REPO).id}",
    ]:
        assert f"Z {line}\n" in log
    assert "never" not in log
    assert job.outputs == {"answer": "42"}
    assert shown["runner_name"].startswith("runner-")
    assert "Cuda 12" in [step["name"] for step in shown["steps"]]
    assert (await bot.get(REPOSITORY_RUNNERS))["runners"] == []


async def test_it_runs_a_job_in_a_container(github, work, bot, start_runner, tmp_path):
    require_docker()
    wrapper = tmp_path / "path/docker"  # The runner always pulls, and no registry has the image.
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = pull ] || exec {shutil.which("docker")} "$@"\n')
    wrapper.chmod(0o755)
    steps = '[uses: actions/checkout@v4, run: echo "$PWD $(cat README.md) $WHERE"]'
    container = f"container: {{image: '{IMAGE}', env: {{WHERE: inside}}}}"
    await work.push("main", {WORKFLOW: ONE_JOB.replace("[run: echo]", f"{steps}, {container}")})

    await (await start_runner(path=f"{wrapper.parent}:{os.environ['PATH']}")).wait()

    log = await log_of(bot, last_run(github).jobs["test"])
    assert last_run(github).conclusion == "success", log
    assert "/__w/kernels/kernels Kernels inside" in log


async def test_a_job_that_the_hook_refuses_fails_once_with_its_log(
    github, work, bot, start_runner, tmp_path
):
    await work.push("main", {WORKFLOW: waiting_job(tmp_path / "started")})
    hook = 'echo "::error::The gate is closed."\nkill -TERM "$PPID"\nexec sleep infinity\n'

    await (await start_runner(hook)).wait()

    job = last_run(github).jobs["test"]
    # The program's listener may or may not report again what its worker has.
    assert (job.check.conclusion, len(job.reports)) in [("failure", 1), ("failure", 2)]
    assert "The gate is closed." in await log_of(bot, job)
    annotations = await bot.get(f"check-runs/{job.id}/annotations")
    assert "The gate is closed." in [each["message"] for each in annotations]
    assert [each.name for each in github.webhooks.log].count("workflow_job.completed") == 1


async def test_cancelling_a_run_interrupts_its_step(github, work, bot, start_runner, tmp_path):
    runner = await start_runner()
    await until(lambda: any(each.online for each in github.state.runners.registered.values()))
    await work.push("main", {WORKFLOW: waiting_job(tmp_path / "started")})
    await until((tmp_path / "started").exists)

    await bot.post(f"actions/runs/{last_run(github).id}/cancel")

    assert await runner.wait() == 0
    assert states(last_run(github)) == {"test": "cancelled"}
    assert "tidied 2" in await log_of(bot, last_run(github).jobs["test"])


async def test_the_job_of_a_killed_runner_fails(github, work, start_runner, tmp_path):
    await work.push("main", {WORKFLOW: waiting_job(tmp_path / "started")})
    runner = await start_runner()
    await until((tmp_path / "started").exists)
    github.state.runners.lost_seconds = 0.5

    for process in [*psutil.Process(runner.pid).children(recursive=True), runner]:
        process.kill()

    assert await until(lambda: last_run(github).conclusion) == "failure"
    assert github.state.runners.registered == {}


async def test_an_action_that_does_not_exist_fails_the_job(github, work, bot, start_runner):
    await work.push("main", {WORKFLOW: ONE_JOB.replace("run: echo", "uses: no/such@v1")})

    await (await start_runner()).wait()

    assert last_run(github).conclusion == "failure"
    assert "Missing download info for no/such@v1" in await log_of(
        bot, last_run(github).jobs["test"]
    )


async def test_a_runner_that_is_too_old_exits(github, start_runner, capfd):
    github.state.runners.too_old = True

    assert await (await start_runner()).wait() == 1
    assert "is deprecated and cannot receive messages" in "".join(capfd.readouterr())


async def test_a_runner_whose_registration_is_deleted_exits(github, bot, start_runner):
    process = await start_runner()
    (runner,) = github.state.runners.registered.values()
    await until(lambda: runner.online)

    await bot.delete(f"{REPOSITORY_RUNNERS}/{runner.id}")

    assert await process.wait() == 1
