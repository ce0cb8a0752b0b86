"""Reads a runner's report on a job: its conclusion, outputs, steps and annotations."""

from bot.devtools.fake_github import runner_jobs
from bot.devtools.fake_github.model import Json
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.workflows import FakeJob

_CONCLUSIONS = {
    "succeeded": "success",
    "succeededwithissues": "success",
    "canceled": "cancelled",
    "skipped": "skipped",
}


def record_report(state: GitHubState, job: FakeJob, report: Json) -> None:
    job.reports.append(report)
    if job.check.status == "completed":
        return
    steps = report.get("stepResults") or []
    job.outputs = {name: each.get("value") for name, each in (report.get("outputs") or {}).items()}
    job.steps = [_step(each, number) for number, each in enumerate(steps, start=1)]
    job.check.annotations = [
        _annotation(each) for part in (*steps, report) for each in part.get("annotations") or []
    ]
    runner_jobs.finish_job(state, job, _conclusion(report))


def _conclusion(result: Json) -> str:
    return _CONCLUSIONS.get(str(result.get("conclusion")).lower(), "failure")


def _step(result: Json, number: int) -> Json:
    return {
        "number": number,
        "name": result.get("name", ""),
        "status": "completed",
        "conclusion": _conclusion(result),
        **{key: result.get(key) for key in ("started_at", "completed_at")},
    }


def _annotation(reported: Json) -> Json:
    return {
        "path": reported.get("path") or ".github",
        "annotation_level": str(reported.get("level")).lower(),
        "message": reported.get("message", ""),
        "title": reported.get("title", ""),
        "start_line": reported.get("startLine", 1),
        "end_line": reported.get("endLine", 1),
        **dict.fromkeys(["start_column", "end_column", "raw_details"]),
    }
