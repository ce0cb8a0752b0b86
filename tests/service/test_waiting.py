"""`wait-for`: jobs that follow other people's checks."""

import pytest

from bot.fake_github import App
from tests.service.pipelines import states


@pytest.fixture
async def pr(idle_repo):
    await idle_repo.configure(
        """
        version: 1
        jobs:
          lint: {wait-for: [Style*, docs/build], timeout-minutes: 15}
        """
    )
    other = App(id=2, slug="other", permissions={"checks": "write", "statuses": "write"})
    idle_repo.access.tokens["other"] = idle_repo.github.add_app(other)
    return await idle_repo.open_pull_request({"a.py": ""})


async def report(pr, name, **state):
    body = {"name": name, "head_sha": pr.sha, **state}
    return (await pr.project.api("POST", "check-runs", body, by="other"))["id"]


async def test_it_waits_for_every_check_and_status_that_it_names_and_follows_reruns(idle_repo, pr):
    await report(pr, "Style (C++)", status="in_progress")
    await report(pr, "Style (Python)", conclusion="success")
    await report(pr, "Unrelated", conclusion="failure")
    await pr.check("queued", says="Waiting for the check Style")

    await report(pr, "Style (C++)", conclusion="failure")
    await pr.check("failure", says="failed")

    await report(pr, "Style (C++)", conclusion="success")
    await pr.check("queued", says="Waiting for the check docs/build.")

    status = {"context": "docs/build", "state": "success"}
    await idle_repo.api("POST", f"statuses/{pr.sha}", status, by="other")
    idle_repo.clock_offset = 61  # The App does not hear of statuses, so it looks each minute.
    await pr.check("success")


async def test_a_check_that_never_comes_times_out_and_a_rerun_waits_anew(idle_repo, pr):
    await pr.check("queued")

    idle_repo.clock_offset = 15 * 60 + 1

    assert states(await pr.check("failure", says="Timed out waiting for")) == {"lint": "failed"}
    await pr.command("/rerun-failed-ci")
    await pr.check("queued")

    await report(pr, "Style", conclusion="skipped")
    await pr.check("failure", says="was skipped, which is no pass")
