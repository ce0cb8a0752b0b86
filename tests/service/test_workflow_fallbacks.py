"""`workflow:` jobs where GitHub is less helpful."""

from bot.fake_github.rest.actions import NewDispatch
from tests.service.pipelines import pipeline
from tests.service.test_workflow_jobs import FILE, gpu
from tests.support.actions import later, requests_to, run_number, workflow


async def test_a_server_that_names_no_run_and_refuses_a_rerun(idle_repo, monkeypatch):
    repo = idle_repo
    # As older Enterprise Servers do, which know no such field.
    monkeypatch.setattr(NewDispatch, "return_run_details", property(lambda _: False), raising=False)
    await repo.configure(pipeline(gpu("retries: 1")), {FILE: workflow()})
    pr = await repo.open_pull_request({"a.py": "1"})
    first = await run_number(repo, "gpu.yml", 1)
    await later(repo, 6)
    repo.github.faults.fail("POST", "rerun-failed-jobs", status=403, message="It is too old")

    await first.play(test="failure")

    second = await run_number(repo, "gpu.yml", 2)
    await later(repo, 6)
    await second.play(test="success")
    await pr.check("success", says="Flaky")
    assert (requests_to(repo, "dispatches"), requests_to(repo, "-jobs")) == ([204, 204], [403])
