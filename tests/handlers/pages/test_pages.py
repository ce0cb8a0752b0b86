"""Every page in a real browser, and as JSON. The GPUs are simulated and the figures made up."""

import io
import json
import tarfile
from pathlib import Path

import pytest
from playwright.async_api import expect

from bot.model import Attempt, Dispatch, Phase
from bot.operations.run_views import attempt_view
from bot.render import macro
from tests.handlers.pages.browser import look, open_tab
from tests.service.fleet import fleet
from tests.service.pipelines import job, log_url, pipeline
from tests.support.jobs import plain_job

MARKUP = "<img src=x onerror=alert(1)>"
TEST = rf"""# Test
echo ::group::Install; echo 'Installed 14 packages'; echo ::endgroup::
printf 'test_gemm \033[32mPASSED\033[0m\ntest_norm \033[1;33mSKIPPED\033[0m\n'
printf '\033]8;;javascript:alert(1)\007{MARKUP}\033]8;;\007\n'
echo '{MARKUP}' > report.html
once="$(dirname "$(command -v note)")/once"
test -e "$once" || {{ touch "$once"; exit 1; }}"""
# Like `hold`, but cheap to keep up for the whole tour.
LINGER = 'note; until [ -e "$(dirname "$(command -v note)")/../released" ]; do sleep 1; done'
RANKS = f"# Reduce\necho ::group::Ranks; echo ::endgroup::; {LINGER}; echo Done"
BENCHMARK = "{run: cp times.csv out.csv, results: out.csv}"
PIPELINE = pipeline(
    job(
        "test",
        TEST,
        name_=f"'test {MARKUP}'",
        if_="github.event_name == 'pull_request'",
        gpus=1,
        retries=1,
        artifacts="{paths: report.html, retention-days: 1}",
    ),
    job("kernels", "true", gpus=1, benchmark=BENCHMARK),
    job("all-reduce", RANKS, gate="multi-gpu", gpus=2, needs="[test, kernels]"),
    job("serving", LINGER, gate="multi-gpu", gpus=1, needs="[test, kernels]"),
    job("gemm", gate="extra", gpus=1),
    job("rocm", gate="multi-gpu", runs_on="[mi300]"),
    top="on: {pull_request: , push: {branches: [main]}}",
)


def times(gemm, norm):
    return {"times.csv": f"case,time_us\ngemm/4096,{gemm}\nnorm,{norm}\n{MARKUP},7\n"}


async def busy_day(repo):
    """Two commits on main, then a pull request with jobs finished, running and queued."""
    await repo.start_runner(gpus=4)
    commits = []
    for files in (times(176, 52), times(175, 41)):
        commits.append(await repo.configure(PIPELINE, files))
        await repo.check(commits[-1], name="flopgate (push)")
    for commit in commits:
        await repo.check(commit, "success", name="flopgate (push)")
    async with repo.services.store.transaction() as tx:
        home = await tx.repositories.named(repo.access.repo)
        for name in ("all-reduce", "serving"):
            await tx.queue.add_duration(home.id, plain_job(name), 3 * 3600 + 1800)
    pr = await repo.open_pull_request(times(196, 33))
    await pr.check("failure", says="Flaky")
    await pr.check("failure", says="regressed")
    return commits, pr


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.usefixtures("home")
async def test_every_page(idle_repo):
    repo, home = idle_repo, idle_repo.access.bot_url

    async def data(url):
        async with repo.session.get(url, headers={"Accept": "application/json"}) as response:
            return response.status, await response.json()

    async def go(link, name):
        path = await tab.get_by_role("link", name=link, exact=True).first.get_attribute("href")
        await tab.goto(home + path)
        text = await look(tab, name)
        assert await tab.locator("main img, main script").count() == 0
        as_json = await tab.get_attribute("footer a", "href")
        return text, json.loads(await repo.page(home + as_json))

    async with open_tab() as tab:
        response = await tab.goto(f"{home}/runs/1")
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
        assert "Sign in with GitHub" in await look(tab, "missing")
        for path in ("", "queue", "fleet", "history", "usage", "flaky"):
            assert 'class="card empty"' in await repo.page(f"{home}/{path}")
        status, refusal = await data(f"{home}/usage?days=0")
        assert (status, refusal["error"][:5]) == (400, "days:")

        await tab.get_by_role("link", name="Sign in with GitHub").click()
        await look(tab, "authorize")
        await tab.get_by_role("button", name="As writer").click()
        await tab.get_by_role("button", name="Sign out").click()
        await expect(tab.get_by_role("link", name="Sign in", exact=True)).to_be_visible()
        await tab.goto("about:blank")

        commits, pr = await busy_day(repo)
        await pr.command("/override-ci kernels it buys accuracy", by="admin")
        await pr.label("multi-gpu")
        await repo.noted("all-reduce", "serving")
        check = await pr.check("in_progress", says="2 of 5 jobs running")
        run_url = (await repo.api("GET", f"check-runs/{check.id}"))["details_url"]
        [idle] = [
            g
            for g in (await data(f"{home}/fleet"))[1]["runners"][0]["gpus"]
            if g["state"] == "idle"
        ]
        await fleet(repo, "quarantine", "box", idle["id"], "--reason", "Its fan is being replaced.")
        await pr.label("run-ci", "run-ci-extra")
        await pr.check(says="in the queue")

        await tab.goto(run_url)
        text = await look(tab, "run")
        jobs = {each["name"]: each for each in (await data(run_url))[1]["jobs"]}
        flaky = jobs[f"test {MARKUP}"]
        assert [each["state"] for each in flaky["attempts"]] == ["failed", "passed"]
        assert [jobs[name]["state"] for name in ("serving", "rocm")] == ["running", "queued"]
        assert all(name in text and each["reason"] in text for name, each in jobs.items())

        artifacts = home + flaky["attempts"][1]["artifacts"]
        async with repo.session.get(artifacts, headers={"Accept": "text/html"}) as response:
            assert response.content_type == "application/gzip"
            assert (
                response.content_disposition.filename == "test-img-src-x-onerror-alert-1-2.tar.gz"
            )
            with tarfile.open(fileobj=io.BytesIO(await response.read())) as archive:
                assert archive.getnames() == ["report.html"]

        await tab.goto(home + jobs["kernels"]["attempts"][0]["benchmarks"])
        text = await look(tab, "benchmarks")
        assert all(words in text for words in ("196 µs", "+12.0%", "1 improved", MARKUP))
        assert (await data(tab.url))[1]["tables"][0]["cases"][0]["verdict"] == "regressed"

        text, history = await go("History", "history")
        assert "1 × Simulated GPU" in text
        assert [point["value"] for point in history["series"][-1]["points"]] == [52, 41]
        links = await tab.locator(".chart").last.locator("svg a").all()
        site = f"{repo.github.web_url}/acme/kernels"
        assert [await a.get_attribute("href") for a in links] == [
            f"{site}/commit/{c}" for c in commits
        ]
        assert len((await data(f"{home}/history?case=GEMM"))[1]["series"]) == 1
        text, history = await go(MARKUP, "full-size")
        assert [each["case"] for each in history["series"]] == [MARKUP]
        assert await tab.locator(".chart.full").count() == 1

        text, runs = await go("Runs", "runs")
        assert [run["subject"] for run in runs["runs"]] == ["#1", "main", "main"]
        assert "2 of 6 jobs running" in text
        text, queue = await go("Queue", "queue")
        assert {each["job"]: each["place"] for each in queue["jobs"]} == {"rocm": None, "gemm": 1}
        assert "No runner matches" in text
        assert "starts in about 3 h" in text
        text, usage = await go("GPU-hours", "usage")
        assert usage["gpu_hours"] > 0
        assert f"test {MARKUP} 2 attempts" in text
        text, flakes = await go("Flaky", "flaky")
        assert flakes["tests"][0]["commits"] == 1
        assert MARKUP in text
        text, machines = await go("Fleet", "fleet")
        assert sorted(g["state"] for g in machines["runners"][0]["gpus"]) == ["busy"] * 3 + [
            "quarantined"
        ]
        assert text.count("all-reduce") == 2
        assert "Its fan is being replaced." in text
        backgrounds = set()
        for scheme in ("dark", "light"):
            await tab.emulate_media(color_scheme=scheme)
            backgrounds.add(await tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2

        await follow_a_log(repo, tab, log_url(check, "all-reduce"))
        await read_a_log(repo, tab, home + flaky["attempts"][1]["log"])

        await repo.stop_runner()
        await pr.push({"a.py": "1"})
        await pr.check()
        rocm = next(each for each in (await data(run_url))[1]["jobs"] if each["name"] == "rocm")
        assert rocm["state"] == "cancelled"

    repo.clock_offset += 2 * 86_400
    assert (await data(artifacts))[0] == 410


def test_a_workflow_job_links_to_actions_and_to_no_log_here():
    url = "https://github.example/acme/kernels/actions/runs/7"
    dispatch = Dispatch(workflow="gpu.yml", ref="main", inputs={}, junit=[], results=[], url=url)
    times = {"created_at": 1, "started_at": 2}
    attempt = Attempt(
        id="a", run_id=1, job="gpu", number=1, phase=Phase.DISPATCHED, dispatch=dispatch, **times
    )

    links = macro("pages/parts.html.j2", "links", attempt=attempt_view(attempt, set()))

    assert links == f'<a class="button" href="{url}">Run in Actions</a>'


async def follow_a_log(repo, tab, url):
    await tab.goto(url)
    await tab.get_by_text("Ranks", exact=True).click()
    assert "Following" in await look(tab, "live-log")
    repo.release()
    await expect(tab.locator(".badge")).to_have_text("passed")
    await expect(tab.get_by_text("Done", exact=True)).to_be_visible()
    assert await tab.locator("details[open]").count() == 1
    assert await tab.get_attribute("main", "data-refresh") is None


async def read_a_log(repo, tab, url):
    await tab.goto(url)
    text = await look(tab, "log")
    assert MARKUP in text
    assert "Installed 14" not in text
    assert await tab.locator("samp a, samp img").count() == 0
    await expect(tab.get_by_text("PASSED", exact=True)).to_have_css("color", "rgb(82, 207, 131)")
    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="Download").click()
    plain = await repo.page(url)
    assert "\x1b[32mPASSED" in plain
    assert Path(await (await download.value).path()).read_text() == plain

    # Once a log is long, a line's link brings its own window, and unfolds its group.
    attempt_id, offset = url.split("/")[-2], plain.encode().index(b"Installed 14")
    await repo.services.store.blobs.append_log(attempt_id, len(plain.encode()), b"x" * 2**20)
    await tab.reload()
    await look(tab, "endless-log")
    await tab.get_by_role("link", name="Beginning").click()
    await tab.get_by_text("Install", exact=True).click()
    await tab.locator(f"#b{offset} a").click()
    await expect(tab).to_have_url(f"{url}?around={offset}#b{offset}")
    await expect(tab.locator(":target")).to_have_text("Installed 14 packages")
    await expect(tab.locator(":target")).to_be_in_viewport()
