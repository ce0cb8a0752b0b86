"""Who sees what."""

import re
from contextlib import asynccontextmanager
from unittest.mock import patch

import aiohttp
import pytest
from yarl import URL

from bot.github.client import GitHubError
from bot.github.users import Users, web_url_of
from handlers.pages.viewers import ACCESS_CACHE_SECONDS, SESSION
from tests.devtools.fake_github import controls
from tests.service.fleet import fleet
from tests.service.pipelines import job, log_url, pipeline
from tests.support.jobs import plain_job
from tests.support.world import open_world

OVERVIEWS = ["/", "/queue", "/fleet", "/usage", "/flaky", "/history", "/repos"]


class Person:
    def __init__(self, world, session):
        self.world, self.session = world, session

    async def get(self, path, accept="text/html"):
        url = URL(self.world.access.bot_url).join(URL(path))
        async with self.session.get(url, headers={"Accept": accept}) as response:
            return response.status, (await response.read()).decode(errors="replace")

    async def status(self, path):
        return (await self.get(path))[0]

    async def agree(self, login, next_path="/"):
        """Returns the address to which GitHub sends the browser back."""
        url = f"{self.world.access.bot_url}/auth/sign-in"
        async with self.session.get(url, params={"next": next_path}) as asked:
            form = {"login": login, "key": re.search(r'"key" value="(\w+)', await asked.text())[1]}
        async with self.session.post(asked.url, data=form, allow_redirects=False) as agreed:
            return URL(agreed.headers["Location"])

    async def sign_in(self, login, next_path="/"):
        callback = await self.agree(login, next_path)
        async with self.session.get(callback, allow_redirects=False) as back:
            assert back.status == 303
            return back


@asynccontextmanager
async def person(world):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        yield Person(world, session)


@pytest.fixture
async def private(folder, errors):
    async with open_world(folder, private=True, api_prefix="/api/v3") as world:
        yield world


@pytest.mark.slow
async def test_a_private_repository_is_missing_for_all_but_its_readers(private):
    repo = private
    await repo.github.create_repository("acme/open", files={"README.md": ""})
    await repo.start_runner(gpus=1)
    await repo.runner_token("hidden-box", ["acme/kernels"])
    await repo.configure(
        pipeline(
            job("hush-build", "echo hush-log | tee out", artifacts="{paths: out}"),
            job("hush-soak", "hold", gpus=1, needs="hush-build"),
            job("hush-queued", runs_on="[elsewhere]"),
        )
    )
    pr = await repo.open_pull_request({"a.py": "1"})
    await repo.noted("hush-soak")
    log = URL(log_url(await pr.check(says="1 passed"), "hush-build")).path
    await fleet(repo, "pause", "acme/kernels", "--reason", "hush-pause")
    await repo.sweep()
    async with repo.services.store.transaction() as tx:
        home = await tx.repositories.named("acme/kernels")
        await tx.flakes.note(home.id, pr.sha, plain_job("hush-flaky"), ["t"], repo.services.clock())
    attempt = log.removesuffix("/log")
    twins = {"/runs/1": "/runs/9", "/?repository=acme/kernels": "/?repository=acme/nothing"}
    twins["/repos/acme/kernels"] = "/repos/acme/nothing"
    parts = ["log", "log?q=a", "log/first-error", "log/steps/1", "benchmarks", "artifacts"]
    for part in (*parts, "files", "files/out"):
        twins[f"{attempt}/{part}"] = f"/attempts/{'0' * 32}/{part}"

    async def sees_nothing(someone):
        for accept in ("text/html", "application/json", "*/*"):
            for path, twin in twins.items():
                answers = [await someone.get(each, accept) for each in (path, twin)]
                [(status, _)] = {(code, re.sub(r'next=[^"]*', "", text)) for code, text in answers}
                assert status == 404
            for path in OVERVIEWS:
                status, text = await someone.get(path, accept)
                assert (status, re.findall("hush|kernels|hidden-box|writer", text)) == (200, [])
        assert "A private repository's job" in (await someone.get("/fleet"))[1]
        assert '"gpu_hours":0.0,' in (await someone.get("/usage?format=json"))[1]

    async with person(repo) as stranger, person(repo) as member:
        await sees_nothing(stranger)
        await stranger.sign_in("outsider")
        await sees_nothing(stranger)

        back = await member.sign_in("triager", log)
        assert back.headers["Location"] == repo.access.bot_url + log
        cookie = back.cookies["flopgate-session"]
        assert (cookie["httponly"], cookie["samesite"]) == (True, "Lax")
        assert [await member.status(path) for path in twins] == [200] * len(twins)
        async with member.session.get(f"{repo.access.bot_url}{attempt}/files/out") as file:
            assert (await file.text(), file.content_disposition.type) == (
                "hush-log\n",
                "attachment",
            )
            assert file.content_type == "application/octet-stream"
        assert await member.status(f"{attempt}/files/other") == 404
        assert "\nhush-log\n" in (await member.get(log, "*/*"))[1]
        shown = "".join([(await member.get(path))[1] for path in OVERVIEWS])
        for word in ("hush-soak", "hush-queued", "hush-pause", "hush-flaky", "hidden-box"):
            assert word in shown

        repo.github.set_role("acme/kernels", "triager", None)
        assert await member.status(log) == 200
        repo.clock_offset += ACCESS_CACHE_SECONDS
        assert await member.status(log) == 404

        # An event closes the pages at once, and they open when GitHub confirms that they may.
        controls.set_private(repo.github, "acme/kernels", False)
        await repo.until(lambda: stranger.status(log), lambda status: status == 200)
        with repo.github.faults.hanging("/app/installations"):
            controls.set_private(repo.github, "acme/kernels", True)
            await repo.github.webhooks.settled()
            assert await stranger.status(log) == 404
            async with repo.services.store.transaction() as tx:  # As an old event would.
                await tx.repositories.note(home.model_copy(update={"private": False}), 0)
            assert await stranger.status(log) == 404


async def test_signing_in_and_what_ends_it(private):
    repo, page = private, "/?repository=acme/kernels"
    async with person(repo) as me, person(repo) as other:
        callback = await me.agree("writer")
        assert await other.status(callback) == 400
        assert await me.status(callback.update_query(state="ü")) == 400
        assert await me.status(callback.update_query(code="")) == 403
        status, text = await me.get(callback.update_query(code="wrong"))
        assert (status, "bad_verification_code" in text) == (502, True)
        for elsewhere in ("http://127.0.0.2/", "@127.0.0.2", "/a%0d%0ab"):
            assert await me.status(f"/auth/sign-in?next={elsewhere}") == 400
        back = await me.sign_in("writer", "//127.0.0.2/")
        assert URL(back.headers["Location"]).origin() == URL(repo.access.bot_url)

        sealed = back.cookies["flopgate-session"].value
        for forged in (sealed[:40] + sealed[40:].swapcase(), "junk"):
            other.session.cookie_jar.update_cookies({"flopgate-session": forged})
            assert await other.status(page) == 404
        await repo.restart_server()
        assert await me.status(page) == 200

        repo.clock_offset += ACCESS_CACHE_SECONDS
        controls.revoke_authorizations(repo.github)
        assert await me.status(page) == 404
        assert "Sign in" in (await me.get("/"))[1]

        await me.sign_in("writer")
        await me.session.post(f"{repo.access.bot_url}/auth/sign-out")
        assert await me.status(page) == 404

        await me.sign_in("writer")
        repo.clock_offset += SESSION.seconds + 1
        assert await me.status(page) == 404

        await me.sign_in("writer")
        with patch.object(Users, "readable", side_effect=GitHubError("down", 502)):
            status, text = await me.get(page)
        assert (status, "GitHub is not answering" in text) == (404, True)
        assert await me.status(page) == 200

        del repo.values["client_secret"]
        await repo.restart_server()
        status, text = await other.get("/auth/sign-in")
        assert (status, "FLOPGATE_CLIENT_SECRET" in text) == (503, True)


@pytest.mark.parametrize(
    ("api", "web"),
    [
        ("https://api.github.com", "https://github.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
        ("https://api.example.com/api/v3", "https://api.example.com"),
    ],
)
def test_sign_in_happens_on_the_site_of_the_api(api, web):
    assert web_url_of(api) == web
