"""Base and head as two live processes that take turns, with real Python on the CPU."""

import os
import sys
from itertools import groupby, pairwise
from textwrap import dedent

import pytest

from bot.protocol import Side
from bot.runner.benchmark import timing

pytestmark = pytest.mark.usefixtures("home")

# Its clock moves only by `work`, so that a test's verdict does not depend on the machine's load.
CLOCK = """
import os, time
now, side, temp = 0.0, os.environ["FLOPGATE_SIDE"], os.environ["RUNNER_TEMP"]
time.perf_counter = lambda: now
def trace(text):
    with open(os.environ["TRACE"], "a") as file:
        print(os.environ["FLOPGATE_ROUND"], side, text, file=file)
def work(name, microseconds):
    global now
    now += microseconds / 1e6
    trace(name)
speed = float(open("speed").read())
"""
MEASURED = """
from clock import *
from flopgate_bench import measure
measure("steady", lambda: work("steady", 1000))
measure("kernel", lambda: work("kernel", 10 * speed))
"""
TRITON = {
    "triton/__init__.py": "from . import testing",
    "triton/testing.py": dedent("""
        import time
        def do_bench(fn, warmup=25, rep=100, grad_to_none=None, quantiles=None, return_mode="mean"):
            start = time.perf_counter()
            fn()
            ms = 1000 * (time.perf_counter() - start)
            print("Triton itself timed it")
            return [ms] * len(quantiles) if quantiles else ms
    """),
    "triton/autotuner.py": "import triton\ndef tune(fn): return triton.testing.do_bench(fn)",
}
UNEDITED = """
import json
from clock import *
from triton.testing import do_bench
rows = []
for name, us in {"steady": 1003.7, "kernel": 10.013 * speed}.items():
    median, low, high = do_bench(lambda: work(name, us), quantiles=[0.5, 0.2, 0.8])
    rows.append({"name": name, "unit": "GB/s", "value": 777 / median})
json.dump(rows, open("results.json", "w"))
"""


@pytest.fixture
def compare(rig, programs_but_python, monkeypatch):
    monkeypatch.setenv("PATH", str(programs_but_python))
    monkeypatch.setenv("TRACE", str(rig.folder / "trace"))

    async def compare(script, head, run=f"{sys.executable} bench.py", steps=(), **settings):
        files = {"clock.py": CLOCK, "bench.py": script, "speed": "100", **TRITON}
        base = Side(name="base", label="main", sha=rig.repo.commit(files), fails=True)
        rig.repo.commit({"other": "1", **head})
        job = {"benchmark": {"run": run, "interleave": True, "pairs-at-once": 1, **settings}}
        return await rig.run(*steps, job=job, baselines=[base])

    return compare


def report_of(attempt):
    assert attempt.result.baselines, attempt.log
    return attempt.result.baselines[0]


def verdicts(attempt):
    return {case.case: case.verdict for case in report_of(attempt).comparison.cases}


def traced(rig):
    return [line.split() for line in (rig.folder / "trace").read_text().splitlines()]


async def test_the_sides_take_turns_and_later_pairs_time_only_what_is_in_doubt(rig, compare):
    attempt = await compare(MEASURED, {"speed": "104"})

    assert verdicts(attempt) == {"steady": "unchanged", "kernel": "regressed"}
    comparison = report_of(attempt).comparison
    assert (attempt.result.outcome, comparison.interleaved) == ("regressed", True)
    assert [round(case.change, 3) for case in comparison.cases] == [0, 0.04]
    first = [side for number, side, name in traced(rig) if (number, name) == ("1", "steady")]
    turns = [(side, len([*calls])) for side, calls in groupby(first[-2 * 24 * 2 :])]
    # Two calls make a burst, and the order is ab, ba, ab: nobody ran in another's turn.
    assert [count for _, count in turns[1:-1]] == [4] * 23
    assert all(one != other for one, other in pairwise(turns))


async def test_a_case_that_is_settled_is_called_once_and_not_timed(rig, compare):
    swings = (
        'speed *= 1 if side == "base" else (1.5, 0.95)[int(os.environ["FLOPGATE_ROUND"]) % 3 == 0]'
    )
    script = MEASURED.replace('measure("steady"', f'{swings}\nmeasure("steady"')

    attempt = await compare(script, {}, **{"max-rounds": 4})

    last = [name for number, side, name in traced(rig) if (number, side) == ("4", "head")]
    assert (last.count("steady"), last.count("kernel") > 20) == (1, True)
    assert verdicts(attempt)["steady"] == "unchanged"


async def test_an_unedited_triton_script_is_judged_by_its_own_file(compare):
    attempt = await compare(UNEDITED, {"speed": "110"}, results="results.json")

    assert verdicts(attempt) == {"steady": "unchanged", "kernel": "regressed"}
    assert report_of(attempt).comparison.interleaved
    assert "Triton itself timed it" not in attempt.log.partition("Profile")[0]


async def test_without_a_file_calls_are_named_by_their_arguments(compare):
    script = """from clock import *; import triton
def run(size, provider): triton.testing.do_bench(lambda: work("k", size * speed))
run(10, "own"); run(20, "own"); run(20, "own")"""

    attempt = await compare(script, {})

    names = [
        "run(size=10, provider=own)",
        "run(size=20, provider=own)",
        "run(size=20, provider=own) #2",
    ]
    assert verdicts(attempt) == dict.fromkeys(names, "unchanged")


async def test_calls_that_only_their_order_tells_apart_must_be_as_many(compare):
    script = """from clock import *; import triton
def run(us): triton.testing.do_bench(lambda: work("k", us))
for us in [1e3, 2e3, 2e3][: 2 + (side == "head")]: run(us)"""

    attempt = await compare(script, {})

    assert (attempt.result.outcome, "cannot be paired" in attempt.result.reason) == ("failed", True)


async def test_an_autotuner_within_an_autotuner_does_not_wait_for_itself(compare):
    tunes = "import triton.autotuner as a\na.tune(lambda: a.tune(lambda: 1))\n"

    attempt = await compare(MEASURED + tunes, {})

    assert report_of(attempt).comparison.interleaved


async def test_the_autotuners_calls_are_left_alone_and_need_not_agree(compare):
    tunes = (
        'import triton.autotuner as a\nfor _ in range(1 + (side == "head")): a.tune(lambda: 1)\n'
    )

    attempt = await compare(MEASURED + tunes, {})

    assert (report_of(attempt).comparison.interleaved, len(verdicts(attempt))) == (True, 2)
    assert "Triton itself timed it" in attempt.log


async def test_a_command_that_sets_its_own_python_path_still_has_the_helper(compare, monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.executable.rpartition('/')[0]}:/usr/bin:/bin")

    attempt = await compare(MEASURED, {}, run="PYTHONPATH=. python bench.py")

    assert report_of(attempt).comparison.interleaved


async def test_the_jobs_own_sitecustomize_still_runs(compare, rig, monkeypatch):
    (rig.folder / "sitecustomize.py").write_text("print('customised')")
    monkeypatch.setenv("PYTHONPATH", str(rig.folder))

    attempt = await compare(MEASURED, {}, **{"max-rounds": 1})

    printed = sorted(line for line in attempt.lines if "customised" in line)
    assert printed == ["[base] customised", "[head] customised"]


async def test_a_line_that_a_side_has_begun_is_not_broken_by_the_other(compare):
    script = """
from clock import *
from triton.testing import do_bench
print("begun", end="", flush=True)
do_bench(lambda: work("kernel", 1000))
print(" and ended by", side, end="")
"""

    attempt = await compare(script, {}, **{"max-rounds": 1})

    assert sorted(line for line in attempt.lines if "begun" in line) == [
        "[base] begun and ended by base",
        "[head] begun and ended by head",
    ]


LOCK = """
import fcntl
fcntl.flock(held := open(os.environ["TRACE"] + ".lock", "w"), fcntl.LOCK_EX{})
"""


def before_the_calls(line):
    return MEASURED.replace('measure("steady"', f'{line}\nmeasure("steady"')


@pytest.mark.parametrize(
    ("script", "says"),
    [
        (
            before_the_calls('if side == "head": measure("new", lambda: work("n", 5))'),
            "head times new where base times steady",
        ),
        (
            MEASURED + 'if side == "head": measure("new", lambda: work("n", 5))',
            "base times nothing more",
        ),
        (before_the_calls(LOCK.format("| fcntl.LOCK_NB")), "failed beside the other"),
        (before_the_calls(LOCK.format("")), "kept the other waiting"),
    ],
    ids=["another call", "one more call", "no room for both", "one hangs"],
)
async def test_sides_that_cannot_take_turns_run_separately(compare, monkeypatch, script, says):
    if "waiting" in says:
        monkeypatch.setattr(timing, "PATIENCE_SECONDS", 0.5)

    attempt = await compare(script, {"speed": "150"})

    report = report_of(attempt)
    assert (says in report.note, report.comparison.interleaved) == (True, False), report.note
    assert {"steady": "unchanged", "kernel": "regressed"}.items() <= verdicts(attempt).items()


async def test_a_head_that_dies_in_a_call_fails_the_job(compare):
    dies = MEASURED + 'measure("last", lambda: side == "head" and os._exit(3))'

    attempt = await compare(dies, {})

    assert (attempt.result.outcome, "exited with code 3" in attempt.result.reason) == (
        "failed",
        True,
    )


async def test_a_script_that_also_times_by_itself_runs_separately(compare):
    own = 'rows.append({"name": "own", "unit": "ms", "value": 1.2345 * speed ** 2})\njson.dump('

    attempt = await compare(
        UNEDITED.replace("json.dump(", own), {"speed": "110"}, results="results.json"
    )

    assert "the script times own by itself" in report_of(attempt).note
    assert verdicts(attempt)["own"] == "regressed"


async def test_steps_that_leave_a_server_keep_the_sides_apart(compare):
    attempt = await compare(MEASURED, {}, steps=["sleep 600 &"])

    assert "its steps leave a process running" in report_of(attempt).note


async def test_a_program_that_both_write_to_one_place_keeps_the_sides_apart(compare, rig):
    shared = rig.folder / "shared"
    shared.mkdir()
    run = f"(echo '#!/bin/sh'; cat speed) > {shared}/tool; {sys.executable} bench.py"

    attempt = await compare(MEASURED, {"speed": "150"}, run=run)

    assert f"both would use {shared}/tool" in report_of(attempt).note
    assert verdicts(attempt)["kernel"] == "regressed"


async def test_a_benchmark_with_no_file_and_no_call_fails(compare):
    attempt = await compare("print(1)", {})

    assert (attempt.result.outcome, "timed nothing" in attempt.result.reason) == ("failed", True)


@pytest.mark.parametrize("pairs", [1, 4])
async def test_the_sides_take_turns_from_their_own_containers(docker_rig, compare, pairs):
    python = os.path.realpath(sys.executable)
    own = python if sys.base_prefix == "/usr" else sys.base_prefix  # The image has its own /usr.
    folders = [own, "/lib", "/lib64", "/usr/lib"]
    docker_rig.configure(allowed_mounts=[f"{each}:ro" for each in folders])
    container = docker_rig.job_defaults["container"]
    container = {"image": container} if isinstance(container, str) else container
    volumes = [f"{each}:{each}:ro" for each in folders]
    docker_rig.job_defaults = {
        "container": container | {"volumes": volumes},
        "env": {"TRACE": "/tmp/trace"},
    }

    attempt = await compare(
        MEASURED, {"speed": "110"}, run=f"{python} bench.py", **{"pairs-at-once": pairs}
    )

    assert verdicts(attempt) == {"steady": "unchanged", "kernel": "regressed"}
    assert report_of(attempt).comparison.interleaved
    assert "one at a time" not in attempt.log
