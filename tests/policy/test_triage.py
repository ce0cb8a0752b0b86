"""Whether a failing test also fails on the base branch, and lasting steps in its history."""

from types import SimpleNamespace

import pytest

from bot.model import JobRef
from bot.policy.change_points import CommitMeasurements, find_change_points
from bot.policy.triage import findings_of, flaky_tests, shard_findings
from bot.protocol import Outcome, Result, ShardReport
from bot.results import Measurement
from bot.results.junit import report_tests
from tests.results.test_formats import read
from tests.results.test_junit import FAILS, PASSES, suite


def leg(*suites, outcome=None):
    text = f"<testsuites>{''.join(suites)}</testsuites>"
    outcome = outcome or (Outcome.FAILED if FAILS in text else Outcome.PASSED)
    tests = report_tests({"report.xml": text.encode()}) if suites else None
    result = Result(outcome=outcome, tests=tests)
    return SimpleNamespace(outcome=outcome, startup_failed=False, result=result)


FAILING, PASSING = leg(suite("s", FAILS)), leg(suite("s", PASSES))
CRASHED = leg(outcome=Outcome.FAILED)


def shard(like, key="test\t/1/2", split="one"):
    result = like.result.model_copy(update={"shard": ShardReport(split=split, listed=2)})
    return SimpleNamespace(**vars(like) | {"result": result, "ref": JobRef(key, "test")})


@pytest.mark.parametrize(
    ("failure", "base", "expected"),
    [
        (FAILING, [PASSING, FAILING], "fails"),
        (FAILING, [FAILING], "fails"),
        (FAILING, [PASSING, PASSING], "clear"),
        (FAILING, [PASSING], None),
        (FAILING, [PASSING, leg(outcome=Outcome.CANCELLED)], None),
        (FAILING, [PASSING, CRASHED], None),
        (FAILING, [], None),
        (CRASHED, [PASSING, CRASHED], "fails"),
        (CRASHED, [PASSING, PASSING], "clear"),
        (CRASHED, [PASSING], None),
    ],
)
def test_a_failure_is_looked_for_in_both_shards_of_the_base(failure, base, expected):
    assert shard_findings(failure, [], list(map(shard, base)), {})[0].on_base == expected


def test_a_shard_that_passes_with_other_tests_shows_no_flake():
    assert flaky_tests([shard(FAILING), shard(PASSING)]) != []
    assert flaky_tests([shard(FAILING), shard(PASSING, split="other")]) == []


def on_base(failure, base, *others):
    return findings_of(failure, [], base, {}, others)[0].on_base


@pytest.mark.parametrize(
    ("legs", "answer"),
    [
        ([PASSING, FAILING], "fails"),
        ([None, PASSING, FAILING], "fails"),
        ([PASSING, leg(suite("s", FAILS, test="b"))], "clear"),
        ([PASSING, leg()], "clear"),
        ([PASSING, CRASHED], None),
        ([leg()], None),
        ([None], None),
    ],
)
def test_a_test_also_fails_if_it_fails_in_any_leg_of_its_job(legs, answer):
    assert on_base(FAILING, *legs) == answer


def test_a_failure_that_names_no_test_is_compared_with_its_own_leg():
    assert on_base(CRASHED, PASSING, CRASHED) == "clear"


def test_a_namesake_in_another_suite_is_another_test():
    fp16 = leg(suite("fp16", FAILS), suite("bf16", PASSES))
    bf16 = leg(suite("fp16", PASSES), suite("bf16", FAILS))

    assert (on_base(fp16, fp16), on_base(fp16, bf16)) == ("fails", "clear")
    assert on_base(fp16, leg(suite("fp16", FAILS))) is None


def test_a_step_is_found_across_a_change_of_header_and_unit():
    tables = ["M,time_ms\n8,1\n"] * 5 + ["m,time_us\n8,2000\n"] * 3

    (step,) = find_change_points(
        "bench", [CommitMeasurements(str(n), read(text)) for n, text in enumerate(tables)]
    )

    assert (step.since, step.after, step.change) == ("5", 2000, pytest.approx(1))


def test_a_count_that_leaves_zero_is_a_step():
    spills = [Measurement(case="a", metric="spills", value=n, better="lower") for n in (0, 64)]

    (step,) = find_change_points(
        "bench", [CommitMeasurements("sha", [spills[n > 4]]) for n in range(8)]
    )

    assert (step.is_worse, step.change) == (True, None)
