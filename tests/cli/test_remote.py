"""The operator's commands from a machine that has only the server's address and a token."""

import asyncio
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.cli import following
from tests.service.pipelines import CHANGE, job, pipeline
from tests.support.api import api_token, remote
from tests.support.processes import FLOPGATE, environment, flopgate_in_thread, free_port

FAILS_ONCE = 'echo before; hold; echo after; test "$(grep -c test "$NOTES")" -gt 1'


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(following, "POLL_SECONDS", 0.05)


@pytest.fixture
async def laptop(idle_repo):
    made = await flopgate_in_thread(
        "api-token", "create", "laptop", "--role", "admin", env=idle_repo.environment
    )
    env = remote(idle_repo, made.stdout.split()[-1])

    async def run(*arguments, stdin=None):
        return await flopgate_in_thread(*map(str, arguments), env=env, stdin=stdin)

    return run


async def test_each_command_prints_what_it_prints_on_the_server(repo, laptop, tmp_path):
    name, saves = repo.access.repo, {"artifacts": "[out]", "strategy": "{matrix: {n: [a/b, a.b]}}"}
    build = job("build", "mkdir out; echo '${{ matrix.n }}' > out/n", **saves)
    await repo.configure(
        pipeline(build, job("test", "echo oh no; false"), job("gated", gate="extra"))
    )
    pull = await repo.open_pull_request(CHANGE)
    await pull.check("failure")
    await laptop("runs", "watch", 1)
    await repo.settled()
    assert (
        await laptop("secret", "set", name, "hf", stdin=b"\xef\xbb\xbfdummy\r\n")
    ).exit_code == 0

    for line, code, says in [
        ("runs list", 0, f"1   {name}  pull_request  #1   {pull.sha[:7]}  failed"),
        (f"runs list {name} --pull 1 --author WRITER --verdict failed --json", 0, pull.sha),
        ("runs list --event push --json", 0, '"runs": []'),
        ("runs list --limit 0", 2, "Invalid value for '--limit'"),
        ("runs list kernels", 1, "knows no repository kernels"),
        ("runs list --author \udcff", 2, "'--author': it is not UTF-8 text"),
        ("api-token create ci --role read --repo kernels", 2, "'--repo': write OWNER/NAME"),
        ("runs show 1", 0, "Run 1 failed"),
        ("runs show 1 --json", 0, '"finished": true'),
        ("runs watch 1", 1, "test: failed\n"),
        ("runs cancel 1", 1, "no jobs left to cancel"),
        ("runs rerun 1 --job gated", 2, "'--job': gated is no finished job"),
        ("logs 1", 0, "\noh no\n"),
        ("logs 1 gated --follow", 1, "gated has no log here"),
        ("logs 1 tset", 1, "It has: test, build (a/b), build (a.b), gated."),
        ("logs 2", 1, "There is no run 2"),
        ("artifacts download 1 test", 1, "test has no artifacts"),
        (f"start {name} --ref nowhere", 2, "'--ref': there is no branch"),
        ("fleet drain box --reason Später", 0, "Still running: 0"),
        ("fleet list", 0, "Später"),
        ("fleet queue --json", 0, "[]"),
        ("fleet usage", 0, "0.00 GPU-hours in 7 days"),
        ("fleet restore ..", 1, "No runner is called ..."),
        (f"fleet pause {name}", 0, "is paused"),
        (f"fleet resume {name}", 0, "is not paused"),
        (f"secret list {name}", 0, "HF\n"),
        ("token list", 0, "box\t*\n"),
        ("api-token list", 0, "laptop  admin  *             never"),
        (f"audit {name}", 0, '"who": "laptop", "how": "api", "what": "set-secret"'),
    ]:
        there = await laptop(*line.split())
        here = await flopgate_in_thread(*line.split(), env=repo.environment)
        assert (there.exit_code, there.stdout, there.stderr) == (code, here.stdout, here.stderr), (
            line
        )
        assert says in there.output and here.exit_code == code, line

    assert "'RUNNER': it is empty" in (await laptop("fleet", "drain", "")).stderr

    saved = tmp_path / "new/place"
    assert (await laptop("artifacts", "download", 1, "--dir", saved)).exit_code == 0
    files = {path.relative_to(saved).as_posix(): path.read_text() for path in saved.rglob("n")}
    assert files == {"build-a-b/out/n": "a/b\n", "build-a-b.2/out/n": "a.b\n"}
    again = await laptop("artifacts", "download", 1, "build (a.b)", "--dir", saved)
    assert again.exit_code == 1 and "build-a-b is there already" in again.stderr


async def test_a_run_is_followed_to_its_own_verdict_and_its_log_through_a_restart(repo, laptop):
    top = f"env: {{NOTES: {repo.folder / 'notes'}}}"
    await repo.configure(pipeline(job("test", FAILS_ONCE), top=top))
    started = await laptop("start", repo.access.repo)
    assert started.stdout.endswith(f"\n{repo.access.bot_url}/runs/1\n")
    env = environment(remote(repo, await api_token(repo, "read")))
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    follower = await asyncio.create_subprocess_exec(FLOPGATE, "logs", "1", "-f", env=env, **pipes)
    try:
        log = await follower.stdout.readuntil(b"\nbefore\n")
        await repo.stop_server()
        assert b"Trying again" in await follower.stderr.readline()
        await repo.start_server()
        repo.release()
        log += await follower.stdout.read()
        assert await follower.wait() == 0
    finally:
        if follower.returncode is None:
            follower.kill()

    assert b"\nafter\n" in log and log == (await laptop("logs", 1)).stdout_bytes
    assert (await laptop("runs", "watch", 1)).exit_code == 1
    assert (await laptop("runs", "rerun", 1, "--wait")).exit_code == 0
    assert (await laptop("start", repo.access.repo, "--wait")).exit_code == 0
    (repo.folder / "notes").unlink()
    failed_now = await laptop("runs", "rerun", 1, "--wait")
    assert (failed_now.exit_code, failed_now.stdout.splitlines()[-2]) == (1, "test: failed")


async def test_an_invalid_run_is_shown_with_its_mistakes(idle_repo, laptop):
    sha = await idle_repo.configure("version: 1\non: push\njobs: {test: {stepz: []}}\n")
    await idle_repo.check(sha, "failure", name="flopgate (push)")

    shown = (await laptop("runs", "show", 1)).stdout

    assert "\n.github/flopgate.yml:3: " in shown and "stepz" in shown and "RUNNER" not in shown


async def test_a_server_that_is_not_there_or_not_flopgate_gets_one_line():
    async def answer(request):
        return {
            "moved": web.Response(status=301, headers={"Location": "/elsewhere"}),
            "proxy": web.Response(status=502, text="<html>\nBad Gateway\n</html>"),
            "site": web.Response(text="<html>"),
        }[request.match_info["kind"]]

    app = web.Application()
    app.router.add_get("/{kind}/{rest:.*}", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        for address, token, says in [
            (f"http://me:dummy@127.0.0.1:{free_port()}", "t", "cannot be reached"),
            (server.make_url("/moved"), "t", "answered 301 Moved Permanently to /elsewhere"),
            (server.make_url("/proxy/"), "t", "answered 502 Bad Gateway"),
            (server.make_url("/site"), "t", "does not answer as Flopgate does"),
            ("ci.example", "t", "FLOPGATE_SERVER must be an address"),
            ("", "t", "FLOPGATE_SERVER must name its server"),
            (server.make_url("/site"), "dummy\nb", "must hold one token"),
        ]:
            env = {"FLOPGATE_SERVER": str(address), "FLOPGATE_API_TOKEN": token}
            done = await flopgate_in_thread("runs", "list", env=env)
            [line] = done.stderr.splitlines()
            assert (done.exit_code, done.stdout) == (1, "") and says in line and "dummy" not in line


def test_bash_completes_commands_options_and_choices():
    script = f"""
        eval "$({FLOPGATE} completion bash)"
        for line in 'ru' '--v' 'completion z'; do
            COMP_WORDS=(flopgate $line) COMPREPLY=()
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _flopgate_completion {FLOPGATE}
            echo "${{COMPREPLY[@]}}"
        done
    """
    printed = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout

    assert printed.splitlines() == ["run runner runs", "--version", "zsh"]
