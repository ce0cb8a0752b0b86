"""Staying inside GitHub's limits, and keeping one installation's trouble to itself."""

import asyncio
import time
from unittest.mock import patch

import pytest

from bot.devtools.fake_github.model import FakeApp
from bot.engine.background.worker import CONCURRENT_RECONCILES
from bot.engine.services import open_services
from bot.github import client, contents, pauses
from bot.model import EventKind, RefEvent
from bot.pipeline.schema import PIPELINE_PATH
from bot.store.queries.repositories import Pauses
from tests.devtools.fake_github import controls
from tests.service.pipelines import CHANGE, gated, job, pipeline
from tests.service.test_wait_for import report
from tests.support.actions import later


def requests_of(repo, since=0):
    return [each for each in repo.github.exchanges[since:] if each.by_app]


def matrix(size, run="true"):
    return pipeline(job("test", run, strategy=f"{{matrix: {{n: {list(range(size))}}}}}"))


@pytest.mark.slow
async def test_jobs_that_come_and_go_cost_no_requests(idle_repo):
    repo = idle_repo
    await repo.restart_server(progress_seconds=3600)
    await repo.configure(matrix(12))
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("queued")
    await repo.settled()
    before = len(repo.github.exchanges)

    await repo.start_runner(slots=1)

    await pr.check("success")
    sent = [each for each in requests_of(repo, before) if "access_tokens" not in each.path]
    # That it runs; the last look at the pull request and the default branch; that it passed.
    assert [each.method for each in sent] == ["PATCH", "GET", "GET", "PATCH"]


@pytest.mark.slow
async def test_a_run_never_passes_on_a_cached_read(repo):
    await repo.configure(gated("hold"))
    pr = await repo.open_pull_request(CHANGE)
    await pr.command("/run-ci")
    await repo.noted("test")
    await repo.settled()

    with repo.github.webhooks.held():
        await pr.label("run-ci-extra")
    repo.release()

    assert (await pr.check("success")).title == "2 of 2 jobs passed"


async def test_an_idle_sweep_is_free(idle_repo):
    repo = idle_repo
    await repo.configure(gated())
    pr = await repo.open_pull_request(CHANGE)
    await pr.command("/ci-help")
    await repo.settled()
    await repo.sweep()
    await repo.sweep()
    await repo.settled()
    before = len(repo.github.exchanges)

    await repo.sweep()
    await repo.settled()

    assert {each.status for each in requests_of(repo, before)} == {304}


async def test_an_idle_sweep_is_free_with_more_repositories_than_the_caches_hold(
    idle_repo, monkeypatch
):
    repo = idle_repo
    monkeypatch.setattr(contents, "CACHED_BYTES", 1)
    monkeypatch.setattr(client, "CACHED_READS", 2)
    for name in "abc":
        await repo.github.create_repository(f"acme/{name}", files={PIPELINE_PATH: gated()})
    await repo.settled()
    await repo.restart_server()
    await repo.until(lambda: counted_in_a_sweep(repo), lambda counted: counted == [])


async def test_a_new_token_costs_four_requests_for_each_idle_repository(idle_repo):
    await idle_repo.until(lambda: counted_in_a_sweep(idle_repo), lambda counted: counted == [])

    controls.expire_tokens(idle_repo.github)

    counted = await counted_in_a_sweep(idle_repo)
    assert len([path for path in counted if path.startswith("/repos/")]) == 4


async def counted_in_a_sweep(repo):
    before = len(repo.github.exchanges)
    await repo.sweep()
    return [each.path for each in requests_of(repo, before) if each.status not in (304, 401)]


@pytest.mark.parametrize("low", [False, True])
async def test_progress_waits_when_the_budget_is_low_but_a_verdict_does_not(idle_repo, low):
    repo = idle_repo
    await repo.restart_server(progress_seconds=1000)
    await repo.configure(pipeline("  lint: {wait-for: [A, B]}\n"))
    other = FakeApp(id=2, slug="other", permissions={"checks": "write"})
    repo.access.tokens["other"] = controls.add_app(repo.github, other)
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("queued", says="check A, B.")
    await repo.settled()
    if low:  # It leaves at most a third.
        budget = repo.services.github.rate_limit((await repo.stored_repository()).installation_id)
        repo.github.limits.per_hour = (budget.limit - budget.remaining) * 3 // 2

    await report(pr, "A", conclusion="success")
    await later(repo, 1100)

    assert ("check A, B." if low else "check B.") in (await pr.check()).summary
    await report(pr, "B", conclusion="success")
    await pr.check("success")


@pytest.mark.slow
async def test_an_installation_that_hangs_does_not_hold_up_another(repo):
    await repo.configure(gated())
    await repo.github.create_repository("other/project", files={"README.md": ""})
    await repo.sweep()
    other = await repo.stored_repository("other/project")

    with repo.github.faults.hanging("/repos/other/") as held:
        async with repo.services.store.transaction() as tx:
            for number in range(3 * CONCURRENT_RECONCILES):
                ref_event = RefEvent(branch=f"b{number}", sha=f"{number:040}")
                await tx.subjects.start(other.id, EventKind.PUSH, str(number), ref_event, 0)
        sweeping = asyncio.create_task(repo.sweep())
        await repo.until(lambda: asyncio.sleep(0, held))
        pr = await repo.open_pull_request(CHANGE)
        await pr.command("/run-ci")

        await pr.check("success")

        assert len(held) < CONCURRENT_RECONCILES  # Past the client's timeout, there would be more.
    await sweeping


@pytest.mark.core
async def test_a_pause_holds_for_every_process_and_after_a_restart_but_for_no_other_installation(
    idle_repo,
):
    repo = idle_repo
    await repo.github.create_repository("other/project", files={"README.md": ""})
    await repo.sweep()
    await repo.settled()
    own, other = [await repo.stored_repository(name) for name in (None, "other/project")]
    await repo.stop_server()
    now = time.time()

    def process():
        return open_services(repo.services.settings, lambda: now)

    async def pause_of(services, repository=own):
        try:
            await services.github.repositories(repository.installation_id)
        except client.GitHubError as error:
            return round(error.retry_after)
        return 0

    async with process() as first, process() as second:
        assert [await pause_of(first), await pause_of(second)] == [0, 0]
        with patch.object(Pauses, "rate_limited_until", side_effect=AssertionError("read again")):
            assert await pause_of(second) == 0
        repo.github.faults.fail(
            "GET", "^/installation/", status=429, headers={"retry-after": "601"}
        )
        assert await pause_of(first) == 601
        before, now = len(repo.github.exchanges), now + pauses.READ_EVERY_SECONDS
        assert await pause_of(second) == 600
        async with second.store.transaction() as tx:
            await tx.pauses.extend_rate_limit(own.installation_id, now + 5)

    async with process() as restarted:
        assert (await pause_of(restarted), requests_of(repo, before)) == (600, [])
        assert await pause_of(restarted, other) == 0
        now += 600
        assert await pause_of(restarted) == 0
        repo.github.faults.fail("GET", "^/app$", status=429, headers={"retry-after": "99999"})
        with pytest.raises(client.GitHubError):
            await restarted.github.login()

    async with process() as restarted:  # It needs a token, which is the App's own request.
        assert await pause_of(restarted) == pauses.MAX_SHARED_SECONDS
