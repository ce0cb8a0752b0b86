"""What a trial's results say of its commit. The figures are made up."""

import pytest

from bot.model import Attempt, JobState, JobStatus, Phase, PlannedJob
from bot.model.bisections import Target
from bot.policy.bisection.findings import result_of
from bot.protocol import BaselineReport, Outcome, Result, Side
from bot.results.junit import JunitCase, TestReport
from bot.results.model import CaseResult, Comparison

TEST = "tests.test_k::test_x[fp8]"
PASSED = Result(outcome=Outcome.PASSED)
NO_REPORT = Result(outcome=Outcome.FAILED, tests=TestReport(problems=["None was written."]))


def leg(result, state=None):
    attempt = Attempt(
        id="", run_id=1, job="", number=1, phase=Phase.DONE, created_at=0, result=result
    )
    state = state or (JobState.PASSED if result.outcome is Outcome.PASSED else JobState.FAILED)
    return PlannedJob("", "test", "test", JobStatus(state, "Why.", attempt))


def finding(first, *results, **target):
    target = Target(job_id="test", leg="test", **target)
    at_the_end = result_of(target, [leg(first)], None)
    assert at_the_end.finding == "bad"
    return result_of(target, list(map(leg, results)), at_the_end).finding


def failed(*names, passed=5):
    cases = [JunitCase(name=name, outcome="failed") for name in names]
    report = TestReport(counts={"failed": len(names), "passed": passed}, failed=cases)
    return Result(outcome=Outcome.FAILED, tests=report)


def measured(verdict, change=None, *, case="gemm", unavailable=None, **fields):
    head = None if change is None else 1 + change
    result = CaseResult(
        case=case, metric="time", verdict=verdict, base=1, head=head, change=change, **fields
    )
    other = CaseResult(case="norm", metric="time", verdict="regressed", change=0.05)
    side = Side(name="base", label="main", sha="", unavailable=unavailable)
    report = BaselineReport(side=side, comparison=Comparison(cases=[other, result], rounds=3))
    return Result(outcome=Outcome.REGRESSED, baselines=[report])


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([PASSED, PASSED], "good"),
        ([Result(outcome=Outcome.TIMED_OUT)], "bad"),
        ([Result(outcome=Outcome.CANCELLED), failed()], "bad"),
        ([Result(outcome=Outcome.MACHINE_FAULT), PASSED], "skipped"),
        ([Result(outcome=Outcome.CONFLICT)], "skipped"),
        ([], "skipped"),
    ],
)
def test_a_job_is_good_only_if_all_of_it_has_passed(results, expected):
    assert finding(failed(), *results) == expected


def test_a_pass_that_the_decision_does_not_accept_is_not_good():
    legs = [leg(PASSED, JobState.FAILED)]

    assert result_of(Target(job_id="test", leg="test"), legs, None).finding == "skipped"


@pytest.mark.parametrize("name", [TEST, "tests/test_k.py::test_x", "test_x", "tests/test_k.py"])
@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([failed("other", TEST)], "bad"),
        ([failed("tests.test_k2::test_xy")], "good"),
        ([failed("other", passed=2), failed(TEST, passed=2)], "bad"),
        ([failed("other", passed=0)], "skipped"),
        ([failed(passed=9)], "skipped"),
        ([NO_REPORT], "skipped"),
        ([PASSED], "good"),
    ],
)
def test_another_failure_is_good_only_if_the_test_was_surely_reached(name, results, expected):
    assert finding(failed(TEST), *results, test=name) == expected


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (failed("old", passed=2), "good"),
        (failed("old", "other", passed=2), "skipped"),
        (failed("tests.test_unimportable", passed=0), "skipped"),
    ],
)
def test_fewer_tests_are_enough_if_the_suite_is_seen_to_go_on_after_failures(result, expected):
    assert finding(failed("old", TEST), result, test=TEST) == expected


def test_the_tests_of_another_shard_do_not_show_that_the_test_was_reached():
    target = Target(job_id="test", leg="test", test=TEST)
    first = result_of(target, [leg(failed(TEST, passed=50)), leg(failed("old", passed=2))], None)
    whole = Result(outcome=Outcome.PASSED, tests=TestReport(counts={"passed": 100}))

    def beside_a_whole_shard(result):
        return result_of(target, [leg(result), leg(whole)], first).finding

    assert beside_a_whole_shard(failed("other", passed=4)) == "skipped"
    assert beside_a_whole_shard(failed("other", passed=60)) == "good"


@pytest.mark.parametrize(
    ("first", "result", "expected"),
    [
        (failed(TEST, passed=0), failed(passed=0), "good"),
        (failed(TEST, passed=0), failed("tests.test_k", passed=0), "skipped"),
        (failed(TEST, passed=0), NO_REPORT, "skipped"),
        (NO_REPORT, NO_REPORT, "bad"),
    ],
)
def test_a_test_that_runs_alone_is_judged_by_its_report_if_it_writes_one(first, result, expected):
    assert finding(first, result, test=TEST, runs_alone=True) == expected


@pytest.mark.parametrize("case", ["gemm", "ge*", None])
@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (measured("regressed", 0.12), "bad"),
        (measured("regressed", 0.03), "good"),
        (measured("improved", -0.2), "good"),
        (measured("inconclusive", 0.01, blind_spot=0.25), "good"),
        (measured("inconclusive", 0.01, blind_spot=0.35), "inconclusive"),
        (measured("inconclusive", 0.15, blind_spot=0.25), "inconclusive"),
        (measured("inconclusive", -0.15, blind_spot=0.25, better="higher"), "inconclusive"),
        (measured("broken"), "skipped"),
        (measured("regressed", 0.3, case="gemm2"), "skipped"),
        (measured("new", unavailable="main does not build."), "skipped"),
        (failed(), "skipped"),
    ],
)
def test_a_case_is_bad_if_it_has_a_fair_share_of_the_regression(case, result, expected):
    assert finding(measured("regressed", 0.3), result, case=case) == expected


def test_a_broken_case_is_bad_only_where_it_is_broken():
    assert finding(measured("broken"), measured("missing"), case="gemm") == "bad"
    assert finding(measured("broken"), measured("regressed", 0.5), case="gemm") == "good"
