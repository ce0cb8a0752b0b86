"""`wait-for`: jobs that follow other people's checks."""

import pytest

from bot.fake_github import App
from bot.github.checks import without_superseded
from bot.github.shapes import CheckRun
from bot.pipeline.schema import PIPELINE_PATH
from tests.service.pipelines import job, pipeline, states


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
    with idle_repo.github.webhooks.held():
        await idle_repo.api("POST", f"statuses/{pr.sha}", status, by="other")
    idle_repo.clock_offset = 61  # For what it does not hear of, it looks each minute.
    await pr.check("success")

    await idle_repo.api("POST", f"statuses/{pr.sha}", status | {"state": "error"}, by="other")
    await pr.check("failure", says="docs/build failed")


async def test_a_check_that_never_comes_times_out_and_a_rerun_waits_anew(idle_repo, pr):
    await pr.check("queued")

    idle_repo.clock_offset = 15 * 60 + 1

    assert states(await pr.check("failure", says="Timed out waiting for")) == {"lint": "failed"}
    await pr.command("/rerun-failed-ci")
    await pr.check("queued")

    await report(pr, "Style", conclusion="skipped")
    await pr.check("failure", says="was skipped, which is no pass")


async def test_rerunning_the_wait_keeps_the_jobs_that_passed_behind_it(idle_repo, pr):
    repo = idle_repo
    await repo.start_runner()
    jobs = pipeline("  lint: {wait-for: Style}\n", job("test", needs="lint"))
    await pr.push({PIPELINE_PATH: jobs})
    await report(pr, "Style", conclusion="success")
    await pr.check("success")
    await report(pr, "Style", conclusion="failure")
    await pr.check("failure")

    await pr.command("/rerun-failed-ci")
    await report(pr, "Style", conclusion="success")

    await pr.check("success")
    assert repo.notes() == {"test": 1}


def test_a_cancelled_check_counts_unless_a_newer_one_has_its_name():
    endings = [("a", "cancelled"), ("a", "success"), ("b", "failure"), ("b", "cancelled")]
    runs = [
        CheckRun(id=number, name=name, head_sha="0" * 40, status="completed", conclusion=ending)
        for number, (name, ending) in enumerate(endings)
    ]
    assert without_superseded(runs) == runs[1:]
