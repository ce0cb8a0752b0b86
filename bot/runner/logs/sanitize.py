"""Masks and bounds a job's result before it leaves the runner."""

from typing import TypeVar

from pydantic import BaseModel

from bot.protocol import MAX_RESULT_BYTES, BaselineReport, Outcome, Result
from bot.results.junit import TestReport
from bot.runner.logs.job_log import JobLog
from bot.runner.logs.masking import Masker

M = TypeVar("M", bound=BaseModel)

MAX_REASON_CHARS = 1000
MAX_OUTPUT_BYTES = 2**20


def sanitize_outputs(outputs: dict[str, str], job_log: JobLog) -> dict[str, str]:
    usable = {}
    room = MAX_OUTPUT_BYTES
    for name, value in outputs.items():
        size = len(value.encode(errors="replace"))
        if job_log.masker.finds(value):
            job_log.report("warning", f"The output {name} is dropped, because it holds a secret.")
        elif size > room:
            limit = f"{MAX_OUTPUT_BYTES // 2**20} MiB"
            job_log.report("warning", f"The output {name} is dropped: outputs are over {limit}.")
        else:
            usable[name] = value
            room -= size
    return usable


def sanitize_result(result: Result, job_log: JobLog) -> Result:
    """Masks once more, since `::add-mask::` may have come after the text that it hides."""
    masker = job_log.masker
    masked = Result(
        outcome=result.outcome,
        reason=_clean(result.reason, masker)[:MAX_REASON_CHARS],
        log_tail=_clean(result.log_tail, masker),
        summary=_clean(job_log.summary, masker),
        annotations=[_mask(a, masker, "message", "title", "path") for a in job_log.annotations],
        outputs=result.outputs,
        baselines=[_mask_report(report, masker) for report in result.baselines],
        measurements=[_mask_case(each, masker, "problem") for each in result.measurements],
        changes=result.changes,
        tests=_mask_tests(result.tests, masker) if result.tests else None,
        shard=result.shard,
        steps=[_mask(step, masker, "name") for step in job_log.timer.steps],
        log_times=job_log.timer.times,
    )
    if len(masked.model_dump_json().encode()) <= MAX_RESULT_BYTES:
        return masked
    reason = f"The job's results are larger than {MAX_RESULT_BYTES // 2**20} MiB."
    return Result(outcome=Outcome.FAILED, reason=reason)


def _mask_report(report: BaselineReport, masker: Masker) -> BaselineReport:
    masked = {
        "cases": [_mask_case(each, masker, "note") for each in report.comparison.cases],
        "in_doubt": [_clean(case, masker) for case in report.comparison.in_doubt],
    }
    side = _mask(report.side, masker, "unavailable")
    return BaselineReport(
        side=side,
        comparison=report.comparison.model_copy(update=masked),
        note=report.note and _clean(report.note, masker)[:MAX_REASON_CHARS],
        causes={
            _clean(case, masker): [_clean(line, masker) for line in lines]
            for case, lines in report.causes.items()
        },
    )


def _mask_tests(report: TestReport, masker: Masker) -> TestReport:
    masked = {
        "failed": [_mask(each, masker, "name", "path", "message") for each in report.failed],
        "flaky": [_mask(each, masker, "name", "path", "message") for each in report.flaky],
        "problems": [_clean(problem, masker) for problem in report.problems],
    }
    return report.model_copy(update=masked)


def _mask_case(case: M, masker: Masker, field: str) -> M:
    return _mask(case, masker, "case", "metric", "unit", field)


def _mask(model: M, masker: Masker, *fields: str) -> M:
    texts = {name: getattr(model, name) for name in fields}
    return model.model_copy(update={k: _clean(text, masker) for k, text in texts.items() if text})


def _clean(text: str, masker: Masker) -> str:
    """A file's name can hold bytes that JSON cannot."""
    return masker.mask(text).encode(errors="replace").decode()
