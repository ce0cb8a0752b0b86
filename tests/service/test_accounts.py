"""FLOPGATE_ACCOUNTS limits whom the server works for."""

import asyncio

import pytest

from bot.asyncutil import cancel
from bot.devtools.sandbox.client import open_project
from bot.pipeline.schema import PIPELINE_PATH
from tests.service.pipelines import job, pipeline
from tests.support.served import reached

OTHER = "acme-labs/kernels"


@pytest.mark.slow
async def test_an_account_that_is_left_out_gets_nothing_not_even_its_queued_jobs(idle_repo):
    repo, github = idle_repo, idle_repo.github
    files = {PIPELINE_PATH: pipeline(job("theirs"))}
    await github.create_repository(OTHER, roles={"admin": "admin", "writer": "write"}, files=files)
    urls = {"repo": github.git_url(OTHER, "admin")}
    access = repo.access.model_copy(update={"repo": OTHER, "git_urls": urls})
    await repo.configure(pipeline(job("ours")))
    async with open_project(access, repo.folder / "other") as other:
        queued = await other.open_pull_request({"a.py": "1"})
        await queued.check("queued")

        # The limit must hold even while no sweep can say which installations there are.
        github.faults.fail("GET", "/app/installations$", times=None)
        await repo.restart_server(accounts="Somebody, ACME")
        github.exchanges.clear()
        await repo.start_runner(slots=1)
        later = await other.open_pull_request({"b.py": "1"})
        await (await repo.open_pull_request({"a.py": "1"})).check("success")
        github.faults.clear()
        await repo.sweep()
        await (await repo.open_pull_request({"b.py": "1"})).check("success")

        assert repo.notes() == {"ours": 2}
        assert await other.checks(later.sha) == {}
        assert [e.path for e in github.exchanges if e.by_app and OTHER in e.path] == []

        await repo.restart_server(accounts="acme acme-labs")
        await queued.check("success")
        await later.check("success")


async def test_a_slow_sweep_does_not_drop_a_repository_that_was_installed_meanwhile(idle_repo):
    repo = idle_repo
    with repo.github.faults.hanging(f"/repos/{repo.access.repo}/pulls") as held:
        slow = asyncio.create_task(repo.sweep())
        await reached(repo, lambda: held)
        await repo.github.create_repository("other/project", files={"README.md": ""})
        quick = asyncio.create_task(repo.sweep())
        await repo.until(lambda: repo.stored_repository("other/project"))
        await cancel(quick)
    await slow

    assert await repo.stored_repository("other/project")
