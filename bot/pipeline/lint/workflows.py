"""Checks of the jobs that an Actions workflow carries out."""

from collections.abc import Iterator
from contextlib import suppress

from bot.pipeline.expressions import ExpressionError, references
from bot.pipeline.expressions.analysis import Location
from bot.pipeline.job import Job
from bot.pipeline.lint.common import bad_pattern, written_keys
from bot.pipeline.lint.contexts import RUNNER_ONLY
from bot.pipeline.messages import quoted
from bot.pipeline.problems import Mistake

MAX_INPUTS = 25

_THE_COMMIT = {("github", "sha"), ("github", "event", "pull_request", "head", "sha")}
_BENCHMARK_KEYS = {"results", "read", "thresholds", "fail-on"}


def workflow_mistakes(job: Job, at: Location) -> Iterator[Mistake]:
    if len(job.with_) > MAX_INPUTS:
        yield Mistake((*at, "with"), f"GitHub takes at most {MAX_INPUTS} inputs. Remove some.")
    for key in written_keys(job.benchmark) if job.benchmark else []:
        if key not in _BENCHMARK_KEYS:
            message = f"The workflow does the measuring, so `{key}` has no use here. Remove it."
            yield Mistake((*at, "benchmark", key), message)
    if job.benchmark and not job.benchmark.results:
        message = "`benchmark` needs `results`. Name the files in the workflow's artifacts."
        yield Mistake((*at, "benchmark"), message, relies_on=(*at, "benchmark", "results"))
    with suppress(ExpressionError):  # An expression that does not parse is reported elsewhere.
        yield from _commit(job, at)
        yield from _files(job.junit, (*at, "junit"))
        if job.benchmark:
            yield from _files(job.benchmark.results, (*at, "benchmark", "results"))


def _commit(job: Job, at: Location) -> Iterator[Mistake]:
    if not references(dict(job.with_)) & _THE_COMMIT:
        yield Mistake(
            (*at, "with" if job.with_ else "workflow"),
            f"{quoted(job.workflow)} is not handed the commit, so it would test a branch's tip "
            'instead. Add an input such as `with: {sha: "${{ github.sha }}"}`, and check that out.',
            relies_on=(*at, "with"),
        )


def _files(patterns: list[str], at: Location) -> Iterator[Mistake]:
    for index, pattern in enumerate(patterns):
        read = references(pattern)
        if any(path[: len(only)] == only for path in read for only in RUNNER_ONLY):
            message = f"{quoted(pattern)} reads what only a Flopgate runner knows. Write it out."
            yield Mistake((*at, index), message)
        elif "/" not in pattern and "**" not in pattern:
            message = f"{quoted(pattern)} names no artifact. Write `ARTIFACT/{pattern}`."
            yield Mistake((*at, index), message)
        elif not read:
            yield from bad_pattern(pattern, (*at, index))
