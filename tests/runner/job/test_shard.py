"""A shard lists the tests, and hands its own to the steps."""

import pytest

from bot.protocol import Shard, TestHistory
from bot.results.splitting import key_of

SHOW = 'echo "mine: $(paste -sd, "$FLOPGATE_TESTS_FILE")"'


def listing(script, count=1, number=1, **keys):
    job = {"shards": {"count": count, "list": script}, **keys}
    return {"job": job, "shard": Shard(number=number, count=count)}


async def test_the_list_is_made_after_the_set_up_and_only_from_standard_output(either_rig):
    set_up = r"printf '\357\273\277a b.py\r\n\r\n  c.py::t[$x] \r\na b.py' > list"

    attempt = await either_rig.passes(set_up, SHOW, **listing("echo a warning >&2; cat list"))

    assert "mine: a b.py,c.py::t[$x]" in attempt.lines
    assert "a warning" in attempt.lines
    assert attempt.result.shard.listed == 2


async def test_the_list_is_made_first_if_no_step_names_the_file(rig):
    rig.repo.commit({"run.sh": SHOW})

    assert "mine: 1,2" in (await rig.passes("sh run.sh", "true", **listing("seq 2"))).lines


async def test_a_script_that_reads_the_file_before_the_list_is_made_does_not_pass(rig):
    rig.repo.commit({"run.sh": 'for test in $(cat $FLOPGATE_TESTS_FILE); do sh "$test"; done'})

    attempt = await rig.run("sh run.sh", SHOW, **listing("seq 2"))

    assert attempt.result.outcome == "failed"
    assert "name-FLOPGATE_TESTS_FILE-in-this-step" in attempt.log


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo a; exit 3", 'Step "List the tests" exited with code 3.'),
        ("(echo a; exit 3) | sort", 'Step "List the tests" exited with code 3.'),
        ("echo; echo ' '", "shards.list printed no test."),
        (r"printf 'a\0b'", "not lines of UTF-8 text"),
        (r"printf 'a\377'", "not lines of UTF-8 text"),
        (r"printf 'a.py::t\n\n1 test collected in 0.01s'", "pytest's summary"),
        ("echo '== 2/3 tests collected (1 deselected) in 0.01s =='", "pytest's summary"),
        ("seq 200001", "over 200,000 tests"),
        ("head -c 33554433 /dev/zero", "larger than 32 MiB"),
    ],
)
async def test_a_list_that_is_of_no_use_fails_the_shard_before_its_tests(rig, script, reason):
    attempt = await rig.run(SHOW, **listing(script))

    assert (attempt.result.outcome, attempt.result.shard) == ("failed", None)
    assert reason in attempt.result.reason
    assert not any(line.startswith("mine") for line in attempt.lines)


@pytest.mark.parametrize("script", ["(echo a; exit 3) | sort", "(exit 3); echo a"])
async def test_a_list_that_breaks_off_fails_in_the_jobs_own_bash_too(rig, script):
    attempt = await rig.run(SHOW, **listing(script, defaults={"run": {"shell": "bash -u {0}"}}))

    assert attempt.result.reason == 'Step "List the tests" exited with code 3.'


async def test_a_shard_without_tests_runs_no_further_step_and_saves_no_cache(rig):
    keys = listing("echo a", count=2, number=2, cache={"path": "built", "key": "k"})

    attempt = await rig.passes("touch built", SHOW, {"run": "exit 1", "if": "always()"}, **keys)

    assert not any(line.startswith("mine") for line in attempt.lines)
    assert not rig.server.caches


async def test_a_failure_does_not_lower_a_tests_time(rig):
    cases = '<testcase name="1" time="1"><failure/></testcase><testcase name="2" time="2"/>'
    step = f"echo '<testsuite>{cases}</testsuite>' > r.xml; false"
    history = TestHistory(times={key_of(test): 9000 for test in "123"})
    assignment = rig.assignment(step, **listing("seq 3", junit="r.xml"))
    rig.serve([])

    attempt = rig.server.submit(assignment.model_copy(update={"test_history": history}))

    report = (await attempt.finished()).result.shard
    assert report.times == {key_of("1"): 9000, key_of("2"): 2000, key_of("3"): None}
    assert report.failed == [key_of("1")]
