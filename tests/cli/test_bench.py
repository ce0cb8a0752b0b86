"""`flopgate bench`, in a checkout with no pipeline file."""

import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bot.runner.benchmark import flopgate_bench
from tests.runner.repository import Repository
from tests.support.processes import FLOPGATE, flopgate_in_thread, running

SCRIPT = """
import time
from flopgate_bench import measure
from kernel import MICROSECONDS
now = [0.0]
time.perf_counter = lambda: now[0]
measure("<b>kernel</b>", lambda: now.append(now.pop() + MICROSECONDS / 1e6))
"""


@pytest.fixture
def checkout(tmp_path, home, programs_but_python, monkeypatch):
    repository = Repository(tmp_path / "project")
    repository.commit({"bench.py": SCRIPT, "kernel.py": "MICROSECONDS = 1000"})
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", str(programs_but_python))
    for name in ("GITHUB_BASE_REF", "GITHUB_EVENT_NAME", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("bot.cli.bench.log_to_stderr", lambda level: None)  # It is process-wide.
    return tmp_path / "project"


def git(*words):
    return subprocess.check_output(["git", *words], text=True).strip()


def bench(*words, env=None):
    return flopgate_in_thread("bench", *words, env=env or {})


async def test_an_uncommitted_slowdown_is_found_and_goes_into_the_step_summary(checkout, tmp_path):
    (checkout / "kernel.py").write_text("MICROSECONDS = 1100")
    summary = tmp_path / "summary.md"

    done = await bench(
        "--json", "--", sys.executable, "bench.py", env={"GITHUB_STEP_SUMMARY": str(summary)}
    )

    assert done.exit_code == 1, done.output
    [case] = json.loads(done.stdout)["cases"]
    assert (case["verdict"], round(case["change"], 3)) == ("regressed", 0.1)
    assert "**1 of 1 benchmarks regressed**" in summary.read_text()
    assert "| `<b>kernel</b>` |" in summary.read_text()


async def test_an_editable_install_does_not_give_both_sides_the_working_tree(checkout):
    (checkout / "kernel.py").write_text("MICROSECONDS = 1100")
    (checkout / "scripts").mkdir()
    (checkout / "scripts/new.py").write_text(SCRIPT)

    done = await bench(
        "--", sys.executable, str(checkout / "scripts/new.py"), env={"PYTHONPATH": str(checkout)}
    )

    assert (done.exit_code, "+10.0%" in done.stdout) == (1, True), done.output
    assert "has no scripts/new.py, so it is given this one" in done.stderr


@pytest.mark.parametrize(("module", "pairs"), [("", 1), ("# It may call do_bench.", 4)])
async def test_a_script_that_times_by_itself_starts_no_batch(checkout, monkeypatch, module, pairs):
    monkeypatch.setattr(
        "bot.runner.benchmark.session.batch_size", lambda b, _: b.pairs_at_once or 4
    )
    (checkout / "own").mkdir()
    (checkout / "own/helpers.py").write_text(module)
    (checkout / "own/sum.py").write_text("print('BenchmarkSum-8 1000 1234.5 ns/op')")

    done = await bench("--verbose", "--results", "-", "--", sys.executable, "own/sum.py")

    assert (done.exit_code, "ran separately" in done.stdout) == (0, True), done.output
    assert ("==> Benchmark, pairs 1 to 4" in done.stderr) == (pairs == 4)


async def test_any_commands_output_can_be_judged(checkout):
    script = "echo 'BenchmarkSum-8 1000 1234.5 ns/op ${{ x }}' | cut -c1-32; echo PASS"

    done = await bench("--results", "-", "--", "sh", "-c", script)

    assert (done.exit_code, "1 unchanged" in done.stdout) == (0, True), done.output
    assert "ran separately" in done.stdout
    assert "so this measures noise" in done.stderr


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["--", "true"], "timed nothing"),
        (["--", "sh", "-c", "echo broken; exit 3"], "exited with code 3.\nbroken"),
        (["--base", "nowhere", "--", "true"], "there is no commit nowhere"),
        (["--results", "../out.json", "--", "true"], "is outside the checkout"),
    ],
)
async def test_what_cannot_be_compared_exits_2_with_the_cause(checkout, words, says):
    done = await bench(*words)

    assert (done.exit_code, says in done.stderr) == (2, True), done.output


async def test_a_pull_requests_base_that_was_not_fetched_is_no_pass(checkout):
    done = await bench("--", sys.executable, "bench.py", env={"GITHUB_BASE_REF": "release"})

    assert (done.exit_code, "there is no commit origin/release" in done.stderr) == (2, True)


def test_outside_flopgate_the_helper_measures_and_prints(checkout):
    env = {"PYTHONPATH": flopgate_bench.__file__.rpartition("/")[0]}

    done = subprocess.run(
        [sys.executable, "-S", "bench.py"], env=env, capture_output=True, text=True, check=True
    )

    assert done.stdout == "<b>kernel</b>: 1000 us\n"


async def test_an_import_through_a_link_to_a_module_that_moved_is_the_sides_own(checkout, tmp_path):
    (tmp_path / "link").symlink_to(checkout)
    (checkout / "kernel.py").unlink()
    for name, text in {"kernel/__init__.py": "MICROSECONDS = 1100", "new/run.py": SCRIPT}.items():
        (checkout / name).parent.mkdir()
        (checkout / name).write_text(text)

    done = await bench(
        "--", sys.executable, f"{tmp_path}/link/new/run.py", env={"PYTHONPATH": f"{tmp_path}/link"}
    )

    assert (done.exit_code, "+10.0%" in done.stdout) == (1, True), done.output


async def test_a_module_that_only_the_working_tree_has_is_not_lent_to_the_commit(checkout):
    (checkout / "faster.py").write_text("MICROSECONDS = 1100")
    (checkout / "new.py").write_text(SCRIPT.replace("from kernel", "from faster"))

    done = await bench("--", sys.executable, "new.py", env={"PYTHONPATH": str(checkout)})

    assert (done.exit_code, "No baseline" in done.stderr) == (2, True), done.output


async def test_a_program_that_git_ignores_is_each_sides_own_build(checkout):
    (checkout / ".git/info").mkdir(exist_ok=True)
    (checkout / ".git/info/exclude").write_text("program\n")
    (checkout / "kernel.py").write_text("MICROSECONDS = 1100")
    build = f"(echo '#!{sys.executable}'; cat kernel.py; grep -v '^from kernel' bench.py) > program"
    build += "; chmod +x program"
    subprocess.run(["sh", "-c", build], check=True)

    refused = await bench("--", "./program")
    done = await bench("--setup", build, "--", str(checkout / "program"))

    assert (refused.exit_code, "Build it with --setup" in refused.stderr) == (2, True)
    assert (done.exit_code, "+10.0%" in done.stdout) == (1, True), done.output


async def test_the_checkout_as_an_argument_leads_each_side_to_its_copy(checkout):
    (checkout / "kernel.py").write_text("MICROSECONDS = 1100")

    done = await bench("--", "env", f"--chdir={checkout}", sys.executable, "bench.py")
    refused = await bench("--", "sh", "-c", f"cd {checkout} && python bench.py")

    assert (done.exit_code, "+10.0%" in done.stdout) == (1, True), done.output
    assert (refused.exit_code, "Use a relative path" in refused.stderr) == (2, True)


async def test_a_push_is_compared_with_the_commit_before_it(checkout, tmp_path):
    before = git("rev-parse", "HEAD")
    (checkout / "kernel.py").write_text("MICROSECONDS = 1100")
    git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-am", "Slower")
    (event := tmp_path / "event.json").write_text(json.dumps({"before": before}))
    env = {"GITHUB_EVENT_NAME": "push", "GITHUB_EVENT_PATH": str(event)}

    done = await bench("--", sys.executable, "bench.py", env=env)

    assert (done.exit_code, "+10.0%" in done.stdout) == (1, True), done.output


async def test_a_branch_is_not_compared_with_itself_for_want_of_a_main(checkout):
    git("branch", "--move", "develop")

    done = await bench("--", sys.executable, "bench.py")

    assert (done.exit_code, "Name a commit with --base" in done.stderr) == (2, True)


async def test_too_few_rounds_to_judge_anything_are_no_pass(checkout):
    done = await bench("--max-rounds", "1", "--", sys.executable, "bench.py")

    assert (done.exit_code, "No case could be compared" in done.stderr) == (2, True), done.output


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_both_sides_and_leaves_no_copy(checkout, tmp_path, number):
    sides = asyncio.Queue()
    server = await asyncio.start_server(lambda *ends: sides.put_nowait(ends), "127.0.0.1", 0)
    (checkout / "bench.py").write_text(
        "import os, socket\n"
        f"test = socket.create_connection({server.sockets[0].getsockname()})\n"
        "test.sendall(os.getcwdb() + b'\\n')\n"
        "test.recv(1)\n"
    )
    words = "bench", "--overlay", "bench.py", "--", sys.executable, "bench.py"
    # A shell's background job, as in CI, inherits signals that are ignored.
    default_signals = "/usr/bin/env", "--default-signal"

    async with server, running(*default_signals, FLOPGATE, *words) as process:
        connections = [await sides.get(), await sides.get()]
        copies = {Path((await reader.readline()).decode().strip()) for reader, _ in connections}
        assert [each.exists() for each in copies] == [True, True]
        process.send_signal(number)

        assert await process.wait() == 130
        for reader, writer in connections:
            assert await reader.read() == b""
            writer.close()
    assert not any(each.exists() for each in copies)
