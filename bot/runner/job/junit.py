"""The JUnit reports that a job's steps wrote."""

import contextlib
from pathlib import Path

from bot.results.junit import MAX_JUNIT_BYTES, TestReport, report_tests
from bot.results.records import Mask
from bot.runner import files
from bot.runner.errors import JobError
from bot.runner.job.variables import JobVariables

MAX_REPORTS = 5000
MAX_TOTAL_BYTES = 2 * MAX_JUNIT_BYTES
MAX_PROBLEMS = 20


class JUnitReports:
    """Make it just before the steps: a report that they leave unchanged is not theirs."""

    def __init__(self, variables: JobVariables, templates: list[str], mask: Mask = str) -> None:
        self._variables = variables
        self._templates = templates
        self._mask = mask
        self._workspace = variables.actual.workspace
        self.contents: dict[str, bytes] = {}
        """The reports that `collect` has read."""
        self._before: dict[str, tuple[int, ...]] = {}
        with contextlib.suppress(JobError, OSError):  # `collect` will say what is wrong.
            self._before = self._matching()

    def collect(self) -> TestReport:
        reports, problems = self.contents, []
        try:
            for name, _ in sorted(self._matching().items() - self._before.items()):
                if len(reports) >= MAX_REPORTS or sum(map(len, reports.values())) > MAX_TOTAL_BYTES:
                    raise JobError(
                        f"There are too many JUnit reports; from {name} on none is read."
                    )
                try:
                    reports[name] = files.read_inside(self._workspace, name, MAX_JUNIT_BYTES)
                except JobError as error:
                    problems.append(error.reason)
        except (JobError, OSError) as error:
            problems.append(str(error))
        report = report_tests(reports, self._mask) if reports or not problems else TestReport()
        problems = [*problems, *report.problems][:MAX_PROBLEMS]
        return report.model_copy(update={"problems": problems})

    def _matching(self) -> dict[str, tuple[int, ...]]:
        names = files.select(self._workspace, self._variables.patterns(self._templates))
        return {name: _stamp(self._workspace / name) for name in names}


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns
