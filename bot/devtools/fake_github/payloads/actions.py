"""Workflows, their runs, jobs and artifacts."""

from bot.devtools.fake_github.model import Json
from bot.devtools.fake_github.payloads import dates, ids, node_id, timestamp
from bot.devtools.fake_github.payloads.accounts import account_json, repository_json
from bot.devtools.fake_github.payloads.checks import minimal_pull_json
from bot.devtools.fake_github.payloads.commits import simple_commit_json
from bot.devtools.fake_github.workflows import FakeArtifact, FakeJob, FakeRun, FakeWorkflow


def workflow_json(workflow: FakeWorkflow) -> Json:
    repository = workflow.repository
    return {
        **ids(workflow),
        "name": workflow.name,
        "path": workflow.path,
        "state": "active",
        "url": f"{repository.url}/actions/workflows/{workflow.id}",
        "html_url": f"{repository.html_url}/actions/workflows/{workflow.id}",
        "badge_url": f"{repository.html_url}/actions/workflows/{workflow.id}/badge.svg",
        **dates(workflow.created_at),
    }


def run_json(run: FakeRun) -> Json:
    """As on GitHub, the inputs are not among what it tells."""
    attempt, repository, trigger = len(run.attempts), run.repository, run.trigger
    return {
        **ids(run),
        **dict.fromkeys(["name", "display_title"], run.definition.name),
        "path": run.workflow.path,
        "event": trigger.event,
        "status": run.status,
        "conclusion": run.conclusion,
        "run_number": run.number,
        "run_attempt": attempt,
        "head_branch": trigger.branch,
        "head_sha": run.commit.sha,
        "head_commit": simple_commit_json(run.commit),
        "actor": account_json(trigger.actor),
        "triggering_actor": account_json(run.triggering_actor),
        "repository": repository_json(repository),
        "head_repository": repository_json(trigger.head_repository),
        "pull_requests": _pull_requests(run),
        "workflow_id": run.workflow.id,
        "workflow_url": f"{repository.url}/actions/workflows/{run.workflow.id}",
        "check_suite_id": run.suite.id,
        "check_suite_node_id": node_id(run.suite),
        "check_suite_url": f"{repository.url}/check-suites/{run.suite.id}",
        "url": run.url,
        "html_url": run.html_url,
        "previous_attempt_url": f"{run.url}/attempts/{attempt - 1}" if attempt > 1 else None,
        **{
            f"{name}_url": f"{run.url}/{name}"
            for name in ("artifacts", "cancel", "jobs", "logs", "rerun")
        },
        "created_at": timestamp(run.created_at),
        "run_started_at": timestamp(run.started_at),
        "updated_at": timestamp(run.updated_at),
    }


def _pull_requests(run: FakeRun) -> list[Json]:
    """The open ones of the run's branch, as they are now. GitHub lists none for a fork."""
    if run.trigger.head_repository is not run.repository:
        return []
    ref, pulls = f"refs/heads/{run.trigger.branch}", run.repository.open_pulls
    return [minimal_pull_json(pull) for pull in pulls if pull.head.follows(run.repository, ref)]


def job_json(job: FakeJob) -> Json:
    run, check, runner = job.run, job.check, job.runner
    return {
        **ids(check),
        "name": check.name,
        "status": check.status,
        "conclusion": check.conclusion,
        "run_id": run.id,
        "run_url": run.url,
        "run_attempt": job.run_attempt,
        "workflow_name": run.definition.name,
        "head_branch": run.trigger.branch,
        "head_sha": run.commit.sha,
        "url": f"{run.repository.url}/actions/jobs/{check.id}",
        "html_url": check.details_url,
        "check_run_url": f"{run.repository.url}/check-runs/{check.id}",
        "steps": job.steps,
        "labels": job.leg.labels,
        "runner_id": runner and runner.id,
        "runner_name": runner and runner.name,
        "runner_group_id": runner and runner.group.id,
        "runner_group_name": runner and runner.group.name,
        "created_at": timestamp(check.created_at),
        "started_at": timestamp(check.started_at),
        "completed_at": timestamp(check.completed_at),
    }


def artifact_json(run: FakeRun, artifact: FakeArtifact) -> Json:
    url = f"{run.repository.url}/actions/artifacts/{artifact.id}"
    return {
        **ids(artifact),
        "name": artifact.name,
        "size_in_bytes": len(artifact.content),
        "expired": artifact.expired,
        "url": url,
        "archive_download_url": f"{url}/zip",
        "expires_at": timestamp(artifact.expires_at),
        **dates(artifact.created_at),
    }
