"""Benchmark results: reading them from the usual formats, and judging head against base."""

from bot.results.judge import compare
from bot.results.model import (
    CaseResult,
    Comparison,
    Direction,
    Measurement,
    ResultsError,
    Round,
    Verdict,
)
from bot.results.options import DEFAULT_MAX_ROUNDS, ReadOptions, Rules, Threshold
from bot.results.reading import MAX_RESULTS_BYTES, read_measurements

__all__ = [
    "DEFAULT_MAX_ROUNDS",
    "MAX_RESULTS_BYTES",
    "CaseResult",
    "Comparison",
    "Direction",
    "Measurement",
    "ReadOptions",
    "ResultsError",
    "Round",
    "Rules",
    "Threshold",
    "Verdict",
    "compare",
    "read_measurements",
]
