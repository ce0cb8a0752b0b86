"""Tests of the benchmark scripts' own logic."""

import random

import pytest
from click.testing import CliRunner
from scipy import stats

from benchmarks import bisect_runs, fleet_day, replay, shard_times, triton_bisect
from benchmarks.faults.oracle import DOUBLED, GREEN, SHARED, Oracle
from benchmarks.faults.served.oracle import UNADMITTED, ServedOracle
from benchmarks.rules import RULES, two_sided_p


def test_mann_whitney_agrees_with_scipy():
    chance = random.Random(0)
    base, head = ([chance.gauss(mean, 1) for _ in range(10)] for mean in (0, 1))

    exact = stats.mannwhitneyu(base, head, method="exact")

    assert two_sided_p(base, head) == pytest.approx(exact.pvalue)


def test_the_replay_prints_a_row_for_every_rule():
    result = CliRunner().invoke(replay.main, ["--trials", "2"])

    assert [line.split(" | ")[0] for line in result.stdout.splitlines()[2:]] == [
        f"| {name}" for name in [*RULES, "Flopgate"]
    ]


def test_the_simulated_day_prints_a_row_for_each_load():
    result = CliRunner().invoke(fleet_day.main, ["--days", "1", "--load", "0.3"])
    assert result.exit_code == 0
    assert result.output.splitlines()[-1].startswith("| 30% |")


@pytest.mark.slow
@pytest.mark.long
def test_the_search_meets_its_target():
    assert CliRunner().invoke(bisect_runs.main).exit_code == 0


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.timeout(900)
async def test_bisect_names_the_one_commit_of_eight_that_slowed_a_cpu_benchmark(tmp_path):
    comment, slowed = await triton_bisect.bisect_slowdown(tmp_path, on_cpu=True)

    assert f"first bad commit is {slowed}" in comment


def test_shards_are_split_by_the_earlier_times_and_measured_by_the_later(tmp_path):
    (earlier := tmp_path / "earlier.json").write_text('{"a::A::t": 1, "a::u": 1, "b::t": 2}')
    cases = [("a.A", "t", 3), ("a", "u", 2), ("b", "t", 1)]
    xml = "".join('<testcase classname="{}" name="{}" time="{}"/>'.format(*case) for case in cases)
    (later := tmp_path / "later.xml").write_text(f"<testsuite>{xml}</testsuite>")

    result = CliRunner().invoke(shard_times.main, [str(earlier), str(later), "--shards", "2"])

    assert "| test ids | 3 | 1.667 | 1.333 |" in result.output
    assert "| files | 2 | 1.000 | 1.000 |" in result.output


def test_the_oracle_objects_to_each_thing_that_must_not_happen(tmp_path):
    def objections():
        return {promise: len(cases) for promise, cases in oracle.broken.items() if cases}

    def write(*lines):
        with (tmp_path / "ledger").open("a") as ledger:
            ledger.writelines(f"{line}\n" for line in lines)

    def green(sha):
        oracle.see_check({"name": "flopgate", "conclusion": "success", "head_sha": sha})

    oracle = Oracle(tmp_path / "ledger")
    oracle.required = {"good": ["build", "test"], "bad": ["build", "test"]}
    write("a/0 1 good build passed", "a/0 2 good test started", "b/0 3 bad build passed")
    write("a/0 2 good test passed", "a/0 4 bad test failed")
    green("good")
    oracle.see_comments(1, ["<!-- 1 -->No such command.", "A table."], 2)
    assert objections() == {}

    green("bad")
    green("never asked for")
    write("a/0 2 good test working")
    oracle.catch_up()
    oracle.see_comments(2, ["<!-- 1 -->No such command.", "<!-- 2 -->No such command."], 2)
    oracle.see_comments(3, ["A table.", "A newer table."], 1)
    assert objections() == {GREEN: 2, SHARED: 1, DOUBLED: 2}


def test_the_oracle_objects_to_a_step_that_comes_before_the_approval(tmp_path):
    oracle = ServedOracle(ledger := tmp_path / "ledger")
    oracle.required["approved"] = ["test"]
    ledger.write_text("a/0 1 approved test pre\na/0 2 early test always\n")
    oracle.catch_up()

    oracle.required["early"] = ["test"]
    oracle.see_jobs([])

    assert oracle.broken[UNADMITTED] == {"test of early, which nobody had asked for"}
