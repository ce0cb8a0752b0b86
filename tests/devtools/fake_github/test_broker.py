"""The broker's timing, which the real program cannot be made to show."""

import asyncio
import base64
import json

import pytest

from bot.devtools.fake_github import runner_jobs
from tests.devtools.fake_github.self_hosted import (
    ONE_JOB,
    WORKFLOW,
    last_run,
    register,
    states,
    until,
    with_runner_access,
)


@pytest.fixture
def app(app):
    return with_runner_access(app)


class Poller:
    def __init__(self, session, config):
        files = json.loads(base64.b64decode(config["encoded_jit_config"]))
        self.session, self.url = (
            session,
            json.loads(base64.b64decode(files[".runner"]))["serverUrl"],
        )

    async def poll(self):
        async with self.session.get(f"{self.url}message?status=Online") as response:
            return json.loads((await response.json())["body"])

    async def acquire(self, request):
        async with self.session.post(f"{request['run_service_url']}acquirejob") as response:
            return response.status


@pytest.fixture
def poller(bot):
    async def poller(name):
        return Poller(bot.session, await register(bot, name))

    return poller


async def test_a_dropped_poll_takes_nothing(github, work, poller, monkeypatch):
    runners, waiting = github.state.runners, asyncio.Event()
    wait_for_news = runners.wait_for_news
    monkeypatch.setattr(runners, "wait_for_news", lambda s: waiting.set() or wait_for_news(s))
    dropped = asyncio.create_task((await poller("one")).poll())
    await waiting.wait()
    dropped.cancel()

    await work.push("main", {WORKFLOW: ONE_JOB})

    assert runner_jobs.queued_jobs(github.state) == [last_run(github).jobs["test"]]


async def test_a_job_that_is_not_acquired_goes_to_another_runner(github, work, poller):
    await work.push("main", {WORKFLOW: ONE_JOB})
    slow, quick = await poller("slow"), await poller("quick")
    late = await slow.poll()
    assert runner_jobs.queued_jobs(github.state) == []
    assert states(last_run(github)) == {"test": "queued"}

    github.state.runners.acquire_seconds = 0
    await until(lambda: runner_jobs.queued_jobs(github.state))
    github.state.runners.acquire_seconds = 60
    timely = await quick.poll()

    assert (await slow.acquire(late), await quick.acquire(timely)) == (409, 200)
    assert last_run(github).jobs["test"].runner.name == "quick"


async def test_a_job_cancelled_on_its_way_leaves_the_runner_idle(github, work, bot, poller):
    await work.push("main", {WORKFLOW: ONE_JOB})
    runner = await poller("one")
    request = await runner.poll()

    await bot.post(f"actions/runs/{last_run(github).id}/cancel")

    assert await runner.acquire(request) == 409
    assert not github.state.runners.named("one").busy
