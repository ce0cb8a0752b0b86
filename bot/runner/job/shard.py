"""One shard's tests: its part of what `shards.list` printed, and what became of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from bot.asyncutil import in_thread
from bot.pipeline.spec import StepSpec
from bot.protocol import (
    LONGEST_TEST_MILLISECONDS,
    MAX_LISTED_TESTS,
    Assignment,
    Result,
    ShardReport,
)
from bot.results.junit import MAX_REPORTED_TESTS, TimedCase, read_times
from bot.results.listed_tests import ListedResults, results_by_line
from bot.results.model import ResultsError
from bot.results.splitting import digest_of, key_of, likely_failures_first, split
from bot.runner.errors import JobError
from bot.runner.job.env_files import StepFiles
from bot.runner.job.variables import JobVariables
from bot.runner.logs.job_log import JobLog

TESTS_FILE = "FLOPGATE_TESTS_FILE"
NOT_LISTED_YET = f"name-{TESTS_FILE}-in-this-step-to-get-its-tests"
"""The file's one line before the list is made. Without it, a script could pass with no test."""
_PYTEST_SUMMARY = re.compile(r"[= ]*\d+(/\d+)? tests? collected .*in \d")


def list_position(steps: Sequence[StepSpec]) -> int:
    """Before the first step that names the file, so that the list can use what others set up."""
    texts = (" ".join([step.run, *step.env.values()]) for step in steps)
    return next((position for position, text in enumerate(texts) if TESTS_FILE in text), 0)


def write_tests_file(tests: Sequence[str], variables: JobVariables) -> None:
    step_files = StepFiles(variables.actual, variables.seen)
    variables.fixed[TESTS_FILE] = step_files.write("tests", "".join(f"{test}\n" for test in tests))


class ShardTests:
    """The split of a list, seen from one shard. Raises JobError if the list is of no use."""

    def __init__(self, assignment: Assignment, text: str) -> None:
        assert assignment.task.shard
        self._shard, self._history = assignment.task.shard, assignment.test_history
        listed = _lines_of(text)
        shards = split(listed, self._history.times, self._shard.count)
        self._keys, self._digest = [key_of(test) for test in listed], digest_of(shards)
        own = shards[self._shard.number - 1]
        self.own = likely_failures_first(own, self._history.failed, self._history.changed)

    @property
    def summary(self) -> str:
        if not self.own:
            return f"The other shards have all tests ({len(self._keys):,}), so this one has none."
        timed = sum(key in self._history.times for key in self._keys)
        return (
            f"This shard has {len(self.own):,} of {len(self._keys):,} tests. "
            f"The default branch has times for {timed:,}."
        )

    async def added_to(self, result: Result, reports: Mapping[str, bytes], log: JobLog) -> Result:
        found = await in_thread(results_by_line, self.own, _cases_in(reports))
        if found.unmatched:
            log.info(f"{found.unmatched:,} JUnit cases belong to none of this shard's tests.")
        reason = result.reason if self.own else result.reason or self.summary
        return result.model_copy(update={"shard": self._report(found), "reason": reason})

    def _report(self, found: ListedResults) -> ShardReport:
        failed = [key_of(test) for test in self.own if test in found.failed]
        times = {
            key_of(test): min(round(1000 * seconds), LONGEST_TEST_MILLISECONDS)
            for test, seconds in found.seconds.items()
        }
        for key in times.keys() & failed:  # A failure ends a test early.
            times[key] = max(times[key], self._history.times.get(key, 0))
        return ShardReport(
            split=self._digest,
            listed=len(self._keys),
            failed=failed[:MAX_REPORTED_TESTS],
            times={key: times.get(key) for key in self._keys} if times else {},
        )


def _lines_of(text: str) -> list[str]:
    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        raise JobError("shards.list printed something that is not lines of UTF-8 text.")
    lines = list(dict.fromkeys(filter(None, map(str.strip, text.split("\n")))))
    if not lines:
        raise JobError("shards.list printed no test.")
    if any(map(_PYTEST_SUMMARY.match, lines)):  # Its time differs, so the shards would disagree.
        raise JobError("shards.list printed pytest's summary. Use the docs' recipe for pytest.")
    if len(lines) > MAX_LISTED_TESTS:
        raise JobError(f"shards.list printed over {MAX_LISTED_TESTS:,} tests. List their files.")
    return lines


def _cases_in(reports: Mapping[str, bytes]) -> Iterator[TimedCase]:
    for name, data in reports.items():
        with suppress(ResultsError):  # The job's test report says so.
            yield from read_times(data, name)
