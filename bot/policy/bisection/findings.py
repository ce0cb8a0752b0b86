"""Reads a trial's results: is its commit good or bad, or must it be skipped?"""

import re
from collections.abc import Sequence
from typing import Any

from bot.model import Attempt, JobState, PlannedJob
from bot.model.bisections import Finding, Target, TrialResult
from bot.protocol import Outcome
from bot.render import macro
from bot.results.junit import TestReport
from bot.results.model import FAILING_VERDICTS, CaseResult
from bot.results.options import matches

LEAST_SHARE = 1 / 3
"""So much of the range's regression makes a commit bad. A smaller one is not the one looked for."""


def result_of(target: Target, legs: Sequence[PlannedJob], first: TrialResult | None) -> TrialResult:
    """`legs` are the target's, once they have ended. `first` is the result at the bad end."""
    if not legs:
        return _result(Finding.SKIPPED, "leg_absent")
    attempts = [each for leg in legs if (each := leg.status.attempt) and _has_run(each, leg)]
    result = _by_attempts(target, attempts, first) if attempts else None
    if result and (result.finding is Finding.BAD or len(attempts) == len(legs)):
        return result
    idle = next(leg for leg in legs if leg.status.attempt not in attempts)
    return TrialResult(finding=Finding.SKIPPED, reason=idle.status.reason)


def failing_cases(attempt: Attempt, name: str) -> list[CaseResult]:
    """Against the base, worst first. Without a name, all of them."""
    return [case for case in _cases(attempt, name) if case.verdict in FAILING_VERDICTS]


def failures_named(attempt: Attempt, test: str) -> list[str]:
    """A test may be named by its path or its dotted name, or by whole parts of either."""
    wanted = re.compile(rf"(^|\.){re.escape(_dotted(test))}($|[.\[])")
    return [case.name for case in _report(attempt).failed if wanted.search(_dotted(case.name))]


def _has_run(attempt: Attempt, leg: PlannedJob) -> bool:
    if attempt.outcome is Outcome.PASSED:
        return leg.state is JobState.PASSED
    return attempt.failed and attempt.outcome is not Outcome.CONFLICT


def _by_attempts(target: Target, attempts: list[Attempt], first: TrialResult | None) -> TrialResult:
    if target.test:
        return _by_test(target, target.test, attempts, first)
    # A benchmark whose steps pass at the bad end is bisected for its worst case there.
    [attempt, *_] = sorted(attempts, key=lambda each: not _steps_failed(each))
    is_measured = not _steps_failed(attempt) and attempt.result and attempt.result.baselines
    if target.case or (first.case if first else is_measured):
        return _by_case(attempt, target.case or "", first.case if first else None)
    if _steps_failed(attempt):
        return _result(Finding.BAD, "job_failed", attempt=attempt)
    return _result(Finding.GOOD, "job_passed")


def _by_test(
    target: Target, test: str, attempts: list[Attempt], first: TrialResult | None
) -> TrialResult:
    failed = list(filter(_steps_failed, attempts))
    # Of the test's own shard, since the others may go on after it has stopped.
    if ran := [_report(each).ran for each in attempts if failures_named(each, test)]:
        counts = {"tests_run": max(ran), "failures": max(len(_report(e).failed) for e in attempts)}
        return _result(Finding.BAD, "test_failed").model_copy(update=counts)
    has_report = first.tests_run if first else any(_report(each).ran for each in attempts)
    if failed and target.runs_alone and not has_report:
        return _result(Finding.BAD, "job_failed", attempt=failed[0])
    for each in failed:
        if not (_lacks_the_test(each) if target.runs_alone else _clears(each, test, first)):
            return _result(Finding.SKIPPED, "test_not_reached", attempt=each)
    return _result(Finding.GOOD, "test_passed")


def _clears(attempt: Attempt, test: str, first: TrialResult | None) -> bool:
    """A suite may stop at other failures. It has not if the bad end's went on after as many."""
    report = _report(attempt)
    if not (report.failed and report.clears(test)):
        return False
    if first is None or report.ran >= first.tests_run:
        return True
    return report.ran > len(report.failed) and len(report.failed) < first.failures


def _lacks_the_test(attempt: Attempt) -> bool:
    """Asked for a test that a commit does not have yet, pytest fails with an empty report."""
    report = attempt.result and attempt.result.tests
    return (
        bool(report and not (report.ran or report.problems)) and attempt.outcome is Outcome.FAILED
    )


def _by_case(attempt: Attempt, name: str, sought: CaseResult | None) -> TrialResult:
    assert attempt.result
    if _steps_failed(attempt):
        return _result(Finding.SKIPPED, "job_failed", attempt=attempt)
    if cause := next((each.side.unavailable for each in attempt.result.baselines), None):
        return _result(Finding.SKIPPED, "start_unmeasured", cause=cause)
    cases = _cases(attempt, name)
    if sought:
        cases = [each for each in cases if (each.case, each.metric) == (sought.case, sought.metric)]
    if not cases:
        return _result(Finding.SKIPPED, "case_absent")
    worse = [each for each in cases if each.verdict in FAILING_VERDICTS]
    if cases[1:] and not (worse or cases[0].looks_worse):
        return _result(Finding.GOOD, "no_case_regressed")
    case = (worse or cases)[0]
    result = _result(_finding(case, sought or case), "case_measured", case=case)
    return result.model_copy(update={"case": case})


def _finding(case: CaseResult, sought: CaseResult) -> Finding:
    whole = abs(sought.change or 0)
    if case.verdict in ("unchanged", "improved"):
        return Finding.GOOD
    if sought.verdict in ("broken", "missing"):
        return Finding.BAD if case.head is None else Finding.GOOD
    if case.verdict == "regressed":
        is_slight = case.change and abs(case.change) < LEAST_SHARE * whole
        return Finding.GOOD if is_slight else Finding.BAD
    if case.verdict != "inconclusive":
        return Finding.SKIPPED
    # It may be too noisy for the check, and still rule out a change of this size.
    if case is sought or case.blind_spot is None or case.change is None:
        return Finding.INCONCLUSIVE
    worse_by = -case.change if case.better == "higher" else case.change
    is_ruled_out = case.blind_spot < whole and worse_by < LEAST_SHARE * whole
    return Finding.GOOD if is_ruled_out else Finding.INCONCLUSIVE


def _cases(attempt: Attempt, name: str) -> list[CaseResult]:
    """The name is a case's own, or else a glob."""
    reports = attempt.result.baselines if attempt.result else []
    cases = [
        case for each in reports if each.side.name == "base" for case in each.comparison.ranked
    ]
    exact = [case for case in cases if case.case.split() == name.split()]
    return exact or [case for case in cases if matches(case.case, name or "*")]


def _steps_failed(attempt: Attempt) -> bool:
    return attempt.outcome in (Outcome.FAILED, Outcome.TIMED_OUT)


def _report(attempt: Attempt) -> TestReport:
    return (attempt.result and attempt.result.tests) or TestReport()


def _dotted(name: str) -> str:
    return re.sub(r"(\.py)?(::|$)|/", ".", " ".join(name.split())).rstrip(".")


def _result(finding: Finding, code: str, /, **values: Any) -> TrialResult:
    return TrialResult(finding=finding, reason=macro("bisection.txt.j2", code, **values))
