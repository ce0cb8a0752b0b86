"""The search: which commit to try next, or what has been found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from bot.model.bisections import Bisection, Finding

MAX_SKIPPED_COMMITS = 10

Findings = Mapping[str, Sequence[Finding]]
"""By commit, oldest first."""


@dataclass(frozen=True)
class Answer:
    """How a search has ended."""

    kind: Literal["found", "narrowed", "flaky", "end_is_good", "end_is_skipped", "start_is_bad"]
    suspects: Sequence[str]
    """The commits that it is about, oldest first."""


def step_of(bisection: Bisection) -> str | Answer:
    """By the trials that have ended."""
    shas = bisection.plan.commits.shas
    findings: dict[str, list[Finding]] = {}
    for trial in bisection.trials:
        if trial.result:
            findings.setdefault(trial.sha, []).append(trial.result.finding)
    if bisection.sought and bisection.sought.case:
        findings[shas[0]] = [Finding.GOOD]  # It has been measured, as the baseline.
    return next_step(shas, findings)


def next_step(shas: Sequence[str], findings: Findings) -> str | Answer:
    """Both ends come first, and the commit that is found has to be bad twice."""
    start, end = shas[0], shas[-1]
    if end not in findings:
        return end
    if (at_end := _decided(findings[end])) is not Finding.BAD:
        answer = Answer("end_is_good" if at_end else "end_is_skipped", [end])
        return _unless_inconclusive(answer, findings)
    if start not in findings:
        return start
    if Finding.BAD in findings[start]:
        return Answer("start_is_bad", [start])
    return _between_ends(shas, findings)


def _between_ends(shas: Sequence[str], findings: Findings) -> str | Answer:
    tried = {place: _decided(findings[sha]) for place, sha in enumerate(shas) if sha in findings}
    bad = min(place for place in tried if tried[place] is Finding.BAD)
    good = max((place for place in tried if place < bad and tried[place]), default=-1)
    if bad - good == 1:
        return _confirmed(shas[bad], findings[shas[bad]])
    # Commits that do not build come in stretches, so the next one is far from any that was tried.
    gaps = pairwise(place for place in tried if good <= place <= bad)
    low, high = max(gaps, key=lambda gap: gap[1] - gap[0])
    if high - low > 1 and [*tried.values()].count(None) < MAX_SKIPPED_COMMITS:
        return shas[(low + high) // 2]
    return _unless_inconclusive(Answer("narrowed", shas[good + 1 : bad + 1]), findings)


def _decided(findings: Sequence[Finding]) -> Finding | None:
    return next((each for each in findings if each in (Finding.GOOD, Finding.BAD)), None)


def _confirmed(sha: str, findings: Sequence[Finding]) -> str | Answer:
    if findings.index(Finding.BAD) == len(findings) - 1:
        return sha
    return Answer("flaky" if Finding.GOOD in findings else "found", [sha])


def _unless_inconclusive(answer: Answer, findings: Findings) -> str | Answer:
    """A commit that was too noisy gets one more trial, but only once it is in the way."""
    again = [sha for sha in answer.suspects if [*findings.get(sha, [])] == [Finding.INCONCLUSIVE]]
    return again[len(again) // 2] if again else answer
