"""Check runs, check suites and commit statuses."""

from urllib.parse import quote

from bot.devtools.fake_github.model import (
    BranchTip,
    CheckRun,
    CheckSuite,
    FakePull,
    FakeRepo,
    Json,
    Status,
)
from bot.devtools.fake_github.payloads import dates, ids, timestamp
from bot.devtools.fake_github.payloads.accounts import account_json, app_json, app_url
from bot.devtools.fake_github.payloads.commits import simple_commit_json

_WORST_FIRST = ("action_required", "cancelled", "timed_out", "failure", "success", "neutral")


def check_run_json(run: CheckRun) -> Json:
    suite, repository = run.suite, run.suite.repository
    url = f"{repository.url}/check-runs/{run.id}"
    return {
        **ids(run),
        "name": run.name,
        "head_sha": suite.commit.sha,
        "status": run.status,
        "conclusion": run.conclusion,
        "external_id": run.external_id,
        "output": {
            "title": run.title,
            "summary": run.summary,
            "text": run.text,
            "annotations_count": len(run.annotations),
            "annotations_url": f"{url}/annotations",
        },
        "app": app_json(suite.bot),
        "check_suite": {"id": suite.id},
        "pull_requests": _pull_requests(suite),
        "url": url,
        "html_url": f"{repository.html_url}/runs/{run.id}",
        "details_url": run.details_url or app_url(suite.bot),
        "started_at": timestamp(run.started_at),
        "completed_at": timestamp(run.completed_at),
    }


def check_run_event_json(run: CheckRun, action: str) -> Json:
    check_run = {**check_run_json(run), "check_suite": _suite_json(run.suite)}
    return {"action": action, "check_run": check_run}


def suite_rerequested_json(suite: CheckSuite) -> Json:
    reset: Json = {**_suite_json(suite), "status": "queued", "conclusion": None}
    del reset["app"]["events"]  # optional here, where GitHub's description lacks `merge_group`
    return {"action": "rerequested", "check_suite": reset}


def _suite_json(suite: CheckSuite) -> Json:
    url = f"{suite.repository.url}/check-suites/{suite.id}"
    conclusions = [run.conclusion for run in suite.latest_runs]
    worst = next((each for each in _WORST_FIRST if each in conclusions), "neutral")
    return {
        **ids(suite),
        "head_sha": suite.commit.sha,
        "head_branch": _head_branch(suite),
        "head_commit": simple_commit_json(suite.commit),
        "before": next(iter(suite.commit.parents), None),
        "after": suite.commit.sha,
        "status": "completed" if all(conclusions) else "in_progress",
        "conclusion": worst if all(conclusions) else None,
        "latest_check_runs_count": len(conclusions),
        "app": app_json(suite.bot),
        "pull_requests": _pull_requests(suite),
        "url": url,
        "check_runs_url": f"{url}/check-runs",
        **dates(suite.created_at),
    }


def annotation_json(suite: CheckSuite, annotation: Json) -> Json:
    blob = f"{suite.repository.html_url}/blob/{suite.commit.sha}/{quote(annotation['path'])}"
    return {**annotation, "blob_href": blob}


def status_json(repository: FakeRepo, status: Status) -> Json:
    return {
        **ids(status),
        "state": status.state,
        "context": status.context,
        "description": status.description,
        "target_url": status.target_url,
        "creator": account_json(status.creator),
        "avatar_url": None,
        "url": f"{repository.url}/statuses/{status.sha}",
        **dates(status.created_at),
    }


def _head_branch(suite: CheckSuite) -> str | None:
    """None for a commit that only a fork has a branch on."""
    for ref, sha in suite.repository.git.refs.items():
        if sha == suite.commit.sha and ref.startswith("refs/heads/"):
            return ref.removeprefix("refs/heads/")
    return None


def _pull_requests(suite: CheckSuite) -> list[Json]:
    """GitHub leaves out those that come from forks."""
    return [
        minimal_pull_json(pull)
        for pull in suite.repository.open_pulls
        if pull.head.sha == suite.commit.sha and pull.head.repository is suite.repository
    ]


def minimal_pull_json(pull: FakePull) -> Json:
    return {
        "id": pull.id,
        "number": pull.number,
        "url": f"{pull.repository.url}/pulls/{pull.number}",
        "head": _tip_json(pull.head),
        "base": _tip_json(pull.base),
    }


def _tip_json(tip: BranchTip) -> Json:
    repo = {"id": tip.repository.id, "name": tip.repository.name, "url": tip.repository.url}
    return {"ref": tip.branch, "sha": tip.sha, "repo": repo}
