"""Self-hosted runners, their groups, and the downloads of their program."""

from bot.devtools.fake_github.model import Account, Json, SiteUrls
from bot.devtools.fake_github.runners import FakeRunner, RunnerDownload, RunnerGroup


def runner_json(runner: FakeRunner) -> Json:
    return {
        "id": runner.id,
        "name": runner.name,
        "runner_group_id": runner.group.id,
        "os": "Linux" if runner.online else "unknown",
        "status": "online" if runner.online else "offline",
        "busy": runner.busy,
        "ephemeral": runner.ephemeral,
        "labels": [{"id": 0, "name": label, "type": "read-only"} for label in runner.labels],
    }


def group_json(organisation: Account, group: RunnerGroup) -> Json:
    url = f"{organisation.site.api_url}/orgs/{organisation.login}/actions/runner-groups/{group.id}"
    return {
        "id": group.id,
        "name": group.name,
        "default": group.id == 1,
        "inherited": False,
        "visibility": "all" if group.repositories is None else "selected",
        "allows_public_repositories": group.allows_public_repositories,
        "restricted_to_workflows": False,
        "runners_url": f"{url}/runners",
    }


def download_json(site: SiteUrls, download: RunnerDownload) -> Json:
    return {
        "os": download.os,
        "architecture": download.architecture,
        "filename": download.filename,
        "download_url": f"{site.api_url}/_sandbox/runner-downloads/{download.filename}",
        "sha256_checksum": download.sha256,
    }
