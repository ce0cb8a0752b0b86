"""Measurements, rounds and verdicts: what the readers produce and what the judge returns."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Direction = Literal["lower", "higher"]
Verdict = Literal[
    "regressed", "improved", "unchanged", "inconclusive", "new", "missing", "broken", "not-judged"
]
FAILING_VERDICTS: frozenset[Verdict] = frozenset({"regressed", "broken", "missing"})
CHANGED_VERDICTS: tuple[Verdict, ...] = ("regressed", "broken", "missing", "improved", "new")
Undecided = Literal["looks-worse", "no-direction", "other-units"]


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
    completed: int | None = None
    """How many requests it took in, where the file does not say how many were sent."""
    row_keys: tuple[str, ...] = ()
    """Digests of a table's row that do not depend on the order or spelling of its columns."""
    file: str = Field(default="", exclude=True)
    """The file that it is from, where there can be several."""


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
    looks_worse: bool = False
    """It is clearly worse, but the rounds ended before that was proved."""
    noise: float | None = None
    """The standard deviation of one round's change, as a logarithm."""


class CaseNoise(_Value):
    """What earlier runs of a job showed of one case's `noise`."""

    case: str
    metric: str
    interleaved: bool
    noise: float


_WORST_FIRST = (*CHANGED_VERDICTS, "inconclusive", "not-judged", "unchanged")


class Comparison(_Value):
    """The verdicts on all cases after some rounds."""

    cases: list[CaseResult]
    rounds: int
    another_round: bool = False
    in_doubt: list[str] = []
    """The cases that the next round must run."""
    undecided: Undecided | None = None
    """Why this is no pass, although no case failed."""
    interleaved: bool = False
    """Each round was a pair of live processes that took turns."""

    @property
    def ranked(self) -> list[CaseResult]:
        """The cases, worst first."""
        rank = _WORST_FIRST.index
        return sorted(
            self.cases, key=lambda c: (not c.looks_worse, rank(c.verdict), -abs(c.change or 0))
        )

    @property
    def failed(self) -> bool:
        """Something regressed, or is broken or missing at head."""
        return any(case.verdict in FAILING_VERDICTS for case in self.cases)

    def why_no_pass(self, baseline: str | None) -> str | None:
        """Why a job fails, or None if it passes. `baseline` is its name, if it was measured."""
        if not self.failed:
            return self.why_undecided
        if baseline is None:
            return "Some of the head's benchmarks are broken."
        if any(case.verdict == "regressed" for case in self.cases):
            return f"Benchmarks regressed against {baseline}."
        return f"Benchmarks are broken or missing, compared with {baseline}."

    @property
    def why_undecided(self) -> str | None:
        """`undecided` in words, with the one thing to do."""
        match self.undecided:
            case "looks-worse":
                count = sum(case.looks_worse for case in self.cases)
                subject = "A benchmark looks" if count == 1 else f"{count} benchmarks look"
                return (
                    f"{subject} clearly worse, and the rounds ended before that was settled. "
                    "Fix the slowdown, allow more time and rounds, or set a threshold."
                )
            case "no-direction":
                metrics = [*dict.fromkeys(case.metric for case in self.cases if not case.better)]
                return (
                    "No benchmark could be judged: nothing says which way is better for "
                    f"{', '.join(metrics[:3])}{' and others' if metrics[3:] else ''}. "
                    "Add `read: {better: lower}` (or `higher`) or `read: {unit: ms}` to the "
                    "benchmark; `metrics` and `keys` there choose the columns."
                )
            case "other-units":
                return (
                    "No benchmark could be judged: the units of the two sides do not convert. "
                    "Give both the head's script with `overlay`."
                )
        return None
