"""A benchmark's results, arranged for the comment, the check, the page and `flopgate bench`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from bot.model import Attempt
from bot.protocol import BaselineReport, Side
from bot.results import CaseResult
from bot.results.model import CHANGED_VERDICTS


@dataclass(frozen=True)
class BenchmarkTable:
    """One job's head against one baseline."""

    attempt: Attempt
    side: Side
    rounds: int
    cases: list[CaseResult]
    """Worst first."""
    interleaved: bool = False
    note: str | None = None
    causes: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, attempt: Attempt, report: BaselineReport) -> Self:
        found = report.comparison
        extras = found.interleaved, report.note, report.causes
        return cls(attempt, report.side, found.rounds, found.ranked, *extras)

    @property
    def counts(self) -> Counter[str]:
        return Counter(case.verdict for case in self.cases)

    @property
    def prominent(self) -> list[CaseResult]:
        shown = () if self.side.unavailable else CHANGED_VERDICTS
        return [case for case in self.cases if case.verdict in shown or case.looks_worse]

    @property
    def folded(self) -> list[CaseResult]:
        return self.cases[len(self.prominent) :]

    @property
    def blind_spot(self) -> float:
        noisy = [case.blind_spot or 0 for case in self.cases if case.verdict == "inconclusive"]
        return max(noisy, default=0)
