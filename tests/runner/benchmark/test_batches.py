"""Pairs that start together, and are timed one after the other."""

import sys
from functools import partial
from itertools import groupby
from types import SimpleNamespace

import psutil
import pytest

from bot.pipeline.spec import BenchmarkSpec
from bot.runner.benchmark import batches, timing
from tests.runner.benchmark.test_interleaving import (  # noqa: F401
    MEASURED,
    UNEDITED,
    before_the_calls,
    compare,
    pytestmark,
    report_of,
    traced,
    verdicts,
)

SLOWER = {"steady": "unchanged", "kernel": "regressed"}
ONE_AT_A_TIME = "Notice: The pairs started one at a time, since"
# Each pair's figures differ, so that one pair's results cannot pass for another's.
DRIFT = 'speed *= 1 + int(os.environ["FLOPGATE_ROUND"]) / 700 * (side == "head")'
BY_ROUND = UNEDITED.replace("rows = []", f"rows = []\n{DRIFT}")


@pytest.fixture
def in_batches(compare):  # noqa: F811
    return partial(compare, **{"pairs-at-once": 4})


async def test_all_start_before_any_is_timed_and_each_pair_ends_before_the_next(rig, in_batches):
    script = before_the_calls('trace("started")') + 'trace("ended")'

    attempt = await in_batches(script, {"speed": "104"})

    assert verdicts(attempt) == SLOWER
    assert [name for _, _, name in traced(rig)[:8]] == ["started"] * 8
    timed = [int(number) for number, _, name in traced(rig) if name != "started"]
    rounds = report_of(attempt).comparison.rounds
    assert [number for number, _ in groupby(timed)] == [*range(1, rounds + 1)]
    assert "[head 2] kernel: 1040 us" in attempt.lines


# It runs as Python exits, after the helper's own handler.
LAST_WORDS = """
class Last:
    def __init__(self): self.log = os.open(os.environ["TRACE"], os.O_WRONLY | os.O_APPEND)
    def __del__(self, write=os.write, line=f"{os.environ['FLOPGATE_ROUND']} {side} exits\\n"):
        write(self.log, line.encode())
last = Last()
"""


async def test_later_pairs_exit_together_when_the_last_has_been_timed(rig, in_batches):
    await in_batches(UNEDITED + LAST_WORDS, {}, results="results.json")

    events = [(number, name == "exits") for number, _, name in traced(rig)]
    order = [event for event, _ in groupby(events[:-4])]
    assert order == [("1", False), ("1", True), ("2", False), ("3", False)]
    assert sorted(events[-4:]) == [("2", True), ("2", True), ("3", True), ("3", True)]


async def test_a_process_that_fails_as_it_exits_fails_the_job(in_batches):
    fails = 'raise SystemExit(3 * (side == "head" and os.environ["FLOPGATE_ROUND"] == "2"))'

    result = (await in_batches(UNEDITED + fails, {}, results="results.json")).result

    assert (result.outcome, "exited with code 3" in result.reason) == ("failed", True)


async def test_a_pair_that_is_not_needed_is_stopped_before_it_computes(rig, in_batches):
    attempt = await in_batches(UNEDITED, {}, results="results.json")

    assert (attempt.result.outcome, report_of(attempt).comparison.rounds) == ("passed", 3)
    assert {number for number, _, _ in traced(rig)} == {"1", "2", "3"}
    steps = [(step.name, step.outcome) for step in attempt.result.steps if "Bench" in step.name]
    assert steps == [("Benchmark, pairs 1 to 4", "passed")]


async def test_no_more_pairs_start_than_may_be_timed(rig, in_batches):
    await in_batches(before_the_calls('trace("started")'), {}, **{"max-rounds": 2})

    assert {number for number, _, _ in traced(rig)} == {"1", "2"}


async def test_a_batch_stops_at_the_limit_of_minutes(in_batches):
    attempt = await in_batches(MEASURED, {}, **{"max-minutes": 1e-6})

    comparison = report_of(attempt).comparison
    assert (comparison.rounds, comparison.another_round) == (1, False)


PRINTS_ROWS = BY_ROUND.replace("rows = []", 'rows = []\nprint("name,GB/s", flush=True)').replace(
    'json.dump(rows, open("results.json", "w"))',
    'for row in rows: print(row["name"], row["value"], sep=",")',
)


@pytest.mark.parametrize(
    ("script", "rest", "name"),
    [
        (BY_ROUND, "", "results.json"),
        (PRINTS_ROWS, " > out.csv", "out.csv"),
        (
            BY_ROUND.replace("rows = []", 'rows = []\nout = open("results.json", "w")').replace(
                'rows, open("results.json", "w"))', "rows, out); out.close()"
            ),
            "",
            "results.json",
        ),
        (
            BY_ROUND.replace('open("results.json", "w")', 'out := open("results.json", "w")'),
            "",
            "results.json",
        ),
        (BY_ROUND, " && mv results.json out.json", "out.json"),
    ],
    ids=["at the end", "redirected", "opened at the start", "flushed by the exit", "by the shell"],
)
async def test_each_pair_is_judged_by_its_own_results(in_batches, script, rest, name):
    run = f"{sys.executable} bench.py{rest}"

    attempt = await in_batches(script, {"speed": "110"}, run=run, results=name)

    assert verdicts(attempt) == SLOWER
    assert report_of(attempt).comparison.interleaved
    assert ONE_AT_A_TIME not in attempt.log


async def test_a_pair_that_writes_nothing_is_not_given_the_results_of_the_last(in_batches):
    lazy = 'if (side, os.environ["FLOPGATE_ROUND"]) != ("head", "2"): json.dump('

    attempt = await in_batches(UNEDITED.replace("json.dump(", lazy), {}, results="results.json")

    assert (attempt.result.outcome, attempt.result.reason) == (
        "failed",
        "The benchmark wrote no results.json.",
    )


async def test_results_that_mix_the_pairs_of_a_batch_are_not_believed(in_batches):
    mixes = """
print(rows[1]["value"], file=raw, flush=True)
values = [float(line) for line in open(temp + "/raw.txt")]
rows[1]["value"] = sum(values) / len(values)
json.dump("""
    script = BY_ROUND.replace(
        "rows = []",
        'rows = []\nraw = open(temp + "/raw.txt", "a"); raw.truncate(0)',
    )

    attempt = await in_batches(
        script.replace("\njson.dump(", mixes), {"speed": "110"}, results="results.json"
    )

    assert f"{ONE_AT_A_TIME} the result of kernel is not its own pair's." in attempt.lines
    assert (verdicts(attempt), report_of(attempt).comparison.interleaved) == (SLOWER, True)


@pytest.mark.parametrize("flag", ["| fcntl.LOCK_NB", ""], ids=["no room", "they hang"])
async def test_pairs_that_do_not_fit_together_start_one_at_a_time(in_batches, monkeypatch, flag):
    if not flag:
        monkeypatch.setattr(timing, "PATIENCE_SECONDS", 2)
    lock = f'import fcntl\nfcntl.flock(held := open(temp + "/lock", "w"), fcntl.LOCK_EX {flag})'

    attempt = await in_batches(before_the_calls(lock), {"speed": "150"})

    report = report_of(attempt)
    assert (verdicts(attempt), report.comparison.interleaved) == (SLOWER, True)
    assert report.note.startswith("The pairs started one at a time, since ")


@pytest.mark.parametrize("longer", ["1", "2"])
async def test_lines_that_overlap_in_a_shared_file_are_not_believed(in_batches, longer):
    greets = f'print("started", "." * (os.environ["FLOPGATE_ROUND"] == "{longer}"), flush=True)'
    script = UNEDITED.replace("rows = []", f"rows = []\n{greets}").replace(
        'json.dump(rows, open("results.json", "w"))',
        """for row in rows[::-1]: print(f"Benchmark_{row['name']} 9 {row['value']} MB/s")""",
    )

    attempt = await in_batches(
        script, {"speed": "150"}, run=f"{sys.executable} bench.py > out.txt", results="out.txt"
    )

    assert f"{ONE_AT_A_TIME} their lines overlap in out.txt." in attempt.lines
    assert sorted(verdicts(attempt).values()) == ["regressed", "unchanged"]


# What it writes depends on who else is running, as a file that is read when half written does.
CACHES = """
import fcntl
held = open(temp + "/lock", "w")
try: fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
except OSError: open({path}, "w").write("0.5")
if os.path.exists({path}): {use}"""


async def test_a_side_whose_processes_write_in_the_checkout_is_set_up_again(in_batches):
    use = 'speed *= float(open("inputs").read() or 1) if side == "head" else 1'
    script = before_the_calls(CACHES.format(path='"inputs"', use=use))

    attempt = await in_batches(script, {"speed": "150"})

    assert f"{ONE_AT_A_TIME} the script writes inputs before its first timed call." in attempt.lines
    assert verdicts(attempt) == SLOWER


async def test_a_baseline_is_not_lost_to_a_file_that_its_batch_spoiled(in_batches):
    path = 'os.path.expanduser("~/inputs")'
    script = before_the_calls(CACHES.format(path=path, use='assert side == "head"'))

    attempt = await in_batches(script, {"speed": "150"})

    assert ONE_AT_A_TIME in attempt.log
    assert verdicts(attempt) == SLOWER


async def test_a_lock_that_only_an_exit_releases_does_not_hang_the_batch(in_batches, monkeypatch):
    monkeypatch.setattr(timing, "PATIENCE_SECONDS", 3)
    monkeypatch.setattr(timing, "PATIENCE_FACTOR", 0)
    locks = 'import fcntl; fcntl.flock(log := open("history", "a"), fcntl.LOCK_EX)'

    attempt = await in_batches(MEASURED + locks, {"speed": "150"})

    assert (ONE_AT_A_TIME in attempt.log, verdicts(attempt)) == (True, SLOWER)


async def test_sides_that_disagree_go_straight_to_separate_rounds(in_batches):
    script = MEASURED + 'if side == "head": measure("new", lambda: work("n", 5))'

    attempt = await in_batches(script, {"speed": "150"})

    assert ONE_AT_A_TIME not in attempt.log
    assert "base times nothing more" in report_of(attempt).note


async def test_a_shared_program_is_noticed_though_the_batch_that_wrote_it_failed(rig, in_batches):
    (shared := rig.folder / "shared").mkdir()
    builds = """
import fcntl, sys
if not os.path.exists(sys.argv[1]): open(sys.argv[1], "w").write("#!/bin/sh\\n" + side)
fcntl.flock(held := open(temp + "/lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)"""

    attempt = await in_batches(
        before_the_calls(builds), {}, run=f"{sys.executable} bench.py {shared}/tool"
    )

    assert f"both would use {shared}/tool" in attempt.log


@pytest.fixture
def size(monkeypatch):
    for name in ("SLURM_JOB_ID", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)

    def size(run="python bench.py", cores=64, gib=512, asked=None, **job):
        monkeypatch.setattr(batches, "_usable_cores", lambda: cores)
        memory = SimpleNamespace(available=gib * 2**30)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
        head = SimpleNamespace(**{"shared_container": None, "has_memory_limit": False} | job)
        return batches.batch_size(BenchmarkSpec(run=run, results=[], pairs_at_once=asked), head)

    return size


@pytest.mark.parametrize(
    ("run", "pairs"),
    [
        ("python3 bench.py > results.json 2>&1\n", 4),
        ("env PYTHONPATH=src .venv/bin/python3.12 -m bench \\\n  --fast | tee out.txt", 4),
        ("make && python bench.py", 1),
        ("A=1; python bench.py", 1),
        ("python setup.py build_ext -i\npython bench.py", 1),
        ("python server.py & python bench.py", 1),
        ("python bench.py | python convert.py", 1),
        ("sh bench.sh python x", 1),
        ("./bench-python.sh all", 1),
    ],
)
def test_only_a_lone_python_command_starts_several_times_unasked(size, run, pairs):
    assert size(run) == pairs


def test_a_batch_fits_the_machine(size, monkeypatch):
    assert [size(cores=1), size(cores=6), size(gib=3), size(gib=40)] == [1, 3, 1, 2]
    assert [size(has_memory_limit=True), size(asked=2, shared_container=object())] == [1, 1]
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert [size(), size("make run", asked=8)] == [1, 8]
