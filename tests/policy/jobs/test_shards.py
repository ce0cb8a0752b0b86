"""How many shards a job has, and when their passes count."""

from dataclasses import replace

import pytest

from bot.model import JobState, PinnedTimes, RunOptions
from bot.policy.jobs.decide import decide
from bot.policy.jobs.dry_run import plan, with_result
from bot.policy.jobs.keys import leg_key
from bot.protocol import Outcome, Result, ShardReport
from tests.pipeline.files import assert_one_problem, with_job
from tests.policy.builders import effect_of, ended, starting, state_of, states

TWO = "shards: {count: 2, list: ls}\n"
AUTO = "junit: r.xml\nshards: {count: auto, minutes: 5, list: ls}\n"
GPUS = "strategy: {matrix: {gpu: [a, b]}}\n"
FIRST, SECOND = "a, shard 1/2", "a, shard 2/2"


def listed(state, name, split="one", outcome=Outcome.PASSED):
    [job] = [job for job in decide(state).jobs if job.name == name]
    report = ShardReport(split=split, listed=len(split))
    return with_result(state, job, Result(outcome=outcome, shard=report))


def times(number, seconds, longest=1, **matrix):
    key = leg_key("a", matrix, {})
    return PinnedTimes(id=number, job_id="a", leg_key=key, seconds=seconds, longest=longest)


@pytest.mark.parametrize(
    ("pinned", "count"),
    [
        ([], 4),
        ([times(1, 0.001)], 1),
        ([times(1, 900)], 3),
        ([times(1, 901)], 4),
        ([times(1, 1200, longest=600)], 2),
        ([times(1, 10**9)], 256),
    ],
)
def test_auto_aims_at_its_minutes(pinned, count):
    assert len(starting(replace(state_of(with_job(AUTO)), test_times=pinned))) == count


def test_each_leg_goes_by_its_own_times_or_else_by_the_newest():
    pinned = [times(1, 600, gpu="a"), times(3, 300, gpu="gone"), times(2, 900, gpu="other")]

    jobs = decide(replace(state_of(with_job(AUTO + GPUS)), test_times=pinned)).jobs

    assert {job.name: job.status.action.task.shard.times_id for job in jobs} == {
        "a (a), shard 1/2": 1,
        "a (a), shard 2/2": 1,
        "a (b)": 3,
    }


def test_the_plan_lists_the_shards_and_what_needs_them():
    file = with_job(TWO + GPUS + "if: strategy.job-index == 0") + "  b: {needs: a, wait-for: x}"

    assert {row.name: row.runs for row in plan(state_of(file))} == {
        "a (a), shard 1/2": True,
        "a (a), shard 2/2": True,
        "a (b), shard 1/2": False,
        "a (b), shard 2/2": False,
        "b": True,
    }


def test_shards_that_disagree_all_fail_and_block_what_needs_them():
    file = with_job(TWO) + "  b: {needs: a, runs-on: x, steps: [{run: x}]}"
    state = listed(listed(state_of(file), FIRST), SECOND, "other")

    assert states(state) == {FIRST: "failed", SECOND: "failed", "b": "blocked"}
    assert "this one listed 3, and a, shard 2/2 5." in decide(state).jobs[0].status.reason
    assert [job.name for job in effect_of("rerun-failed-ci", state).rerun] == [FIRST, SECOND, "b"]


def test_legs_may_list_different_tests():
    state = state_of(with_job(TWO + GPUS))
    for name in starting(state):
        state = listed(state, name, split=name[:5])

    assert decide(state).verdict == "passed"


def test_a_try_that_is_repeated_does_not_disagree():
    state = listed(state_of(with_job(TWO + "retries: 1")), FIRST)
    state = listed(state, SECOND, "other", Outcome.FAILED)
    assert states(state)[FIRST] is JobState.PASSED

    assert decide(listed(state, SECOND)).verdict == "passed"


def test_a_pass_that_says_nothing_of_its_tests_is_none():
    state = ended(listed(state_of(with_job(TWO)), FIRST), SECOND)

    assert states(state) == {FIRST: "passed", SECOND: "failed"}


def test_a_legs_name_stands_for_its_shards_and_no_others():
    state = state_of(with_job(TWO + GPUS))

    def cancelled(name):
        return [job.name for job in effect_of(f"cancel-ci {name}", state).cancel]

    assert cancelled("a (b)") == ["a (b), shard 1/2", "a (b), shard 2/2"]
    assert cancelled("a (b), shard 2/2") == ["a (b), shard 2/2"]


def test_chosen_tests_run_once_for_each_leg():
    state = state_of(with_job(TWO + GPUS + "rerun-test: {paths: '**', run: x}"))
    run = state.run.model_copy(update={"options": RunOptions(chosen_tests=[["t.py"]])})

    chosen = [job for job in decide(replace(state, run=run)).jobs if not job.counted]

    assert [job.name for job in chosen] == ["a (a), chosen tests 1", "a (b), chosen tests 1"]
    assert [job.status.action.task.shard for job in chosen] == [None, None]


def test_a_computed_matrix_with_too_many_shards_fails():
    file = with_job("outputs: {n: x}") + (
        "  b: {needs: a, runs-on: x, steps: [{run: x}], shards: {count: 200, list: ls},\n"
        "      strategy: {matrix: {n: '${{ fromJSON(needs.a.outputs.n) }}'}}}"
    )

    status = decide(ended(state_of(file), "a", n="[1, 2]")).jobs[1].status

    assert status.state is JobState.FAILED
    assert "2 legs have 400 shards" in status.reason


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("shards: {count: 0, list: ls} #!", "from 1 to 256, or `auto`"),
        ("shards: {count: true, list: ls} #!", "from 1 to 256, or `auto`"),
        ("shards: {count: 2} #!", "`list`"),
        ("shards: {count: 2, minutes: 5, list: ls} #!", "`minutes` is for `count: auto`"),
        ("shards: {count: auto, list: ls} #!", "times from `junit`"),
        (f"check: true\n{AUTO.strip()} #!", "would change their names"),
        (f"autofix: {{message: m}}\n{TWO.strip()} #!", "cannot be combined"),
        (f"benchmark: {{run: b}}\n{TWO.strip()} #!", "cannot be combined"),
        (f"shards: {{count: 200, list: ls}}\n{GPUS.strip()} #!", "2 legs have 400 shards"),
        ("shards: {count: 2, list: 'ls ${{ github.head_ref }}'} #!", "could run as code"),
    ],
)
def test_a_mistake_is_named(keys, words):
    assert_one_problem(with_job(keys), words)
