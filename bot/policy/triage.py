"""Failure triage: what failed, and whether it is the commit's doing. It changes no verdict."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bot.model import Attempt, PlannedJob
from bot.pipeline.inputs import input_values
from bot.pipeline.schema import Pipeline
from bot.policy.jobs.keys import shard_count
from bot.protocol import Annotation, Outcome
from bot.results.junit import JunitCase, TestReport

FLAKE_DAYS = 14
WHOLE_JOB = JunitCase(name="", outcome="failed")
"""Stands for a failure that no report pins on a test."""


@dataclass(frozen=True)
class TestFinding:
    """A failed test, with how it fares on the base branch and in other tries."""

    case: JunitCase
    on_base: Literal["fails", "clear"] | None
    passed_on_this_commit: bool
    recent_flakes: int


@dataclass(frozen=True)
class FailureTriage:
    """The findings for one failed job, and the command that reproduces it."""

    findings: list[TestFinding]
    base_sha: str | None
    reproduce: str
    flake_days: int = FLAKE_DAYS

    @property
    def names_tests(self) -> bool:
        return self.findings[0].case is not WHOLE_JOB

    @property
    def annotations(self) -> list[Annotation]:
        return [
            Annotation(
                level="failure",
                title=case.name,
                message=case.message,
                path=case.path,
                line=case.line,
            )
            for case in (finding.case for finding in self.findings)
            if case.path
        ]


def findings_of(
    failure: Attempt,
    same_commit: Sequence[Attempt],
    base: Attempt | None,
    flakes: Mapping[str, int],
    other_legs: Sequence[Attempt] = (),
) -> list[TestFinding]:
    """`base` is the same leg on the base branch, and `other_legs` the rest of its job there."""
    return [
        TestFinding(
            case,
            on_base=_on_base(case, base, other_legs),
            passed_on_this_commit=any(_passed(case, failure, other) for other in same_commit),
            recent_flakes=flakes.get(case.name, 0),
        )
        for case in _failures(failure)
    ]


def shard_findings(
    failure: Attempt,
    same_commit: Sequence[Attempt],
    base: Sequence[Attempt],
    flakes: Mapping[str, int],
) -> list[TestFinding]:
    """`base` has the last try of each of the leg's shards there. Any of them may have the test."""
    judged = [each for each in base if is_judged(each)]
    is_whole = bool(judged) and len(judged) == shard_count(judged[0].ref.key)
    worst = min(judged, key=lambda each: each.outcome is Outcome.PASSED, default=None)
    return [
        finding if is_whole or finding.on_base == "fails" else replace(finding, on_base=None)
        for finding in findings_of(failure, same_commit, worst, flakes, judged)
    ]


def flaky_tests(same_commit: Sequence[Attempt]) -> list[str]:
    """Those that failed and passed, in one attempt or in two. The job as a whole is ""."""
    across = [
        case.name
        for attempt in same_commit
        for case in _failures(attempt)
        if any(_passed(case, attempt, other) for other in same_commit)
    ]
    within = [case.name for attempt in same_commit for case in _report(attempt).flaky]
    return list(dict.fromkeys(across + within))


def is_judged(attempt: Attempt) -> bool:
    """Whether its steps came to a result of their own."""
    ended = attempt.outcome in (Outcome.PASSED, Outcome.FAILED, Outcome.TIMED_OUT)
    return ended and not attempt.startup_failed


def reproduce_line(job: PlannedJob, pipeline: Pipeline) -> str:
    task = job.status.attempt.task if job.status.attempt else None
    inputs = task.contexts["inputs"] if task else {}
    assert isinstance(inputs, dict)
    defaults = input_values(pipeline.inputs, {})
    words = ["flopgate", "run", job.leg]
    for name, value in inputs.items():
        if value != defaults.get(name):
            words += [
                "--input",
                f"{name}={str(value).lower() if value in (True, False) else value}",
            ]
    return shlex.join(words)


def _report(attempt: Attempt) -> TestReport:
    return (attempt.result and attempt.result.tests) or TestReport()


def _split(attempt: Attempt) -> str | None:
    return attempt.result.shard.split if attempt.result and attempt.result.shard else None


def _failures(attempt: Attempt) -> list[JunitCase]:
    if not is_judged(attempt) or attempt.outcome is Outcome.PASSED:
        return []
    return _report(attempt).failed or [WHOLE_JOB]


def _passed(case: JunitCase, failure: Attempt, other: Attempt) -> bool:
    if _split(failure) and _split(failure) != _split(other):  # The shard had other tests then.
        return False
    if case is WHOLE_JOB:
        return other.outcome is Outcome.PASSED
    # A run that stopped at an earlier failure may never have reached this test.
    went_as_far = other.outcome is Outcome.PASSED or _report(other).ran >= _report(failure).ran
    return is_judged(other) and went_as_far and _clears(other, case)


def _clears(attempt: Attempt, case: JunitCase) -> bool:
    report = _report(attempt)
    return report.clears(case.name) and not any(map(case.may_be, report.failed))


def _on_base(
    case: JunitCase, base: Attempt | None, other_legs: Sequence[Attempt]
) -> Literal["fails", "clear"] | None:
    if case is WHOLE_JOB:
        if base is None:
            return None
        return "clear" if base.outcome is Outcome.PASSED else "fails"
    # Sharding moves a test from leg to leg as other tests come and go.
    legs = [base, *other_legs] if base else other_legs
    if any(other.name == case.name for leg in legs for other in _report(leg).failed):
        return "fails"
    unknown = [leg for leg in legs if not _clears(leg, case)]
    # A leg that passed without a report, such as a linter's, hides no failure.
    hidden = any(leg.outcome is not Outcome.PASSED or _report(leg).failed for leg in unknown)
    return None if hidden or len(unknown) == len(legs) else "clear"
