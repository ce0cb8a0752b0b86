"""Bisections: what each looks for, among which commits, and what its trials have found."""

import re
from enum import StrEnum

from pydantic import Field, JsonValue

from bot.model.base import Inputs, Value
from bot.model.runs import RunSpec
from bot.model.subjects import PullRequest, Subject
from bot.results.model import CaseResult


class Target(Value):
    """What a bisection looks at: one leg of a job, or one test or benchmark case of it."""

    job_id: str
    leg: str
    matrix: dict[str, JsonValue] | None = None
    """None if the leg is known only by its name."""
    inputs: Inputs = Field(default_factory=dict)
    test: str | None = None
    runs_alone: bool = False
    """The job's `rerun-test` can run the test without the others."""
    case: str | None = None

    @property
    def names(self) -> list[str]:
        return list(filter(None, [self.leg, self.test, self.case]))


class CommitRange(Value):
    """A line of first parents, oldest first. The first should be good, and the last bad."""

    shas: list[str]
    merges: list[str] = Field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.shas[0]}..{self.shas[-1]}"


class BisectionPlan(Value):
    """A bisection's fixed inputs. Nothing that happens later adds a commit or changes a job."""

    target: Target
    commits: CommitRange
    spec: RunSpec
    """Of the run at the bad end. Every trial has its pipeline file and its trust."""
    run_id: int | None = None
    """That run, if there was one. Its test times split every trial's shards."""
    origin: Subject
    """That run's subject, whose event the jobs see."""
    pull: PullRequest | None = None
    started_by: str
    rests_on_approval: bool = False
    """The commits are a fork's, and may run only because somebody approved them."""


class Finding(StrEnum):
    """What a trial says of its commit."""

    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"
    INCONCLUSIVE = "inconclusive"
    """Its benchmark was too noisy, which another trial may not be."""


class TrialResult(Value):
    finding: Finding
    reason: str
    case: CaseResult | None = None
    """The benchmark case that it goes by, compared with the range's start."""
    tests_run: int = 0
    failures: int = 0
    """Both are from the JUnit reports in which it found the test failed."""


class Trial(Value):
    """One run of a bisection, on one commit."""

    run_id: int
    sha: str
    result: TrialResult | None = None


class Bisection(Value):
    subject_id: int
    plan: BisectionPlan
    trials: list[Trial]
    """Oldest first. Only the last can lack a result."""
    stopped: str | None = None
    """Why it is to end without an answer."""
    going: bool = True

    @property
    def sought(self) -> TrialResult | None:
        """What the bad end has shown, which the other commits' results are compared with."""
        results = (trial.result for trial in self.trials)
        return next((each for each in results if each and each.finding is Finding.BAD), None)


def ref_of_pull(number: int) -> str:
    """What a pull request's bisection has in place of a branch."""
    return f"refs/pull/{number}/head"


def pull_of_ref(ref: str) -> int | None:
    found = re.fullmatch(r"refs/pull/(\d+)/head", ref)
    return int(found[1]) if found else None
