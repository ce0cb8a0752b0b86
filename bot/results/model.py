"""What the readers produce and what the judge answers."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Direction = Literal["lower", "higher"]
Verdict = Literal[
    "regressed", "improved", "unchanged", "inconclusive", "new", "missing", "broken", "not-judged"
]
FAILING_VERDICTS: frozenset[Verdict] = frozenset({"regressed", "broken", "missing"})


class ResultsError(ValueError):
    """A results file cannot be read. The message names the file and the cause."""


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Measurement(_Value):
    """One metric of one case, from one process."""

    case: str
    metric: str
    value: float | None
    unit: str = ""
    better: Direction | None = None
    problem: str | None = None
    """Why there is no value."""
    skipped: bool = False
    """The suite chose not to run the case: no value, and no error either."""
    resolution: float = 0.0
    """The step to which the file rounded the value, where it shows."""
    discarded: float | None = None
    """The number that the file gives for a case that failed. It is never judged."""


class Round(_Value):
    """One process of each side, run back to back."""

    base: list[Measurement]
    head: list[Measurement]


class CaseResult(_Value):
    """The verdict on one metric of one case. Changes are fractions: 0.05 is 5%."""

    case: str
    metric: str
    unit: str = ""
    better: Direction | None = None
    verdict: Verdict
    base: float | None = None
    head: float | None = None
    change: float | None = None
    """head / base - 1."""
    low: float | None = None
    high: float | None = None
    """`low` to `high` is the 95% interval of `change`."""
    blind_spot: float | None = None
    """How large a worsening the noise could have hidden, positive in either direction."""
    note: str | None = None
    rounds: int = 0
    """The rounds in which both sides measured it."""


class Comparison(_Value):
    cases: list[CaseResult]
    rounds: int
    another_round: bool = False
    in_doubt: list[str] = []
    """The cases that the next round must run."""

    @property
    def failed(self) -> bool:
        """Something regressed, or is broken or missing at head."""
        return any(case.verdict in FAILING_VERDICTS for case in self.cases)
