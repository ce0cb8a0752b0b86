"""In a real browser: main breaks, and people find the cause, rerun, start and cancel."""

import json
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.handlers.pages.browser import look, open_tab
from tests.service.pipelines import job, pipeline

MARKUP = "<img src=x onerror=alert(1)>"
ASSERTION = f"assert 0.31 < 0.01, where 0.31 = max_error(gemm(a, b), {MARKUP})"
JUNIT = """<testsuite><testcase name="test_norm"/>
<testcase classname="tests.test_gemm" name="test_gemm[65-fp8]" file="tests/test_gemm.py" line="41">
<failure message="{}"/></testcase></testsuite>""".format(ASSERTION.replace("<", "&lt;"))
TEST = """\
  test:
    runs-on: [box]
    needs: build
    paths: ["kernels/**"]
    strategy: {matrix: {dtype: [fp8, bf16]}, fail-fast: false}
    junit: out/*.xml
    artifacts: {paths: out, when: always}
    steps:
      - {name: Warm the cache, run: "echo 'error: no cache'; false", continue-on-error: true}
      - name: Test
        run: |
          note; mkdir out; echo '<script>alert(1)</script>' > 'out/a report #1.html'
          test ${{ matrix.dtype }} = fp8 -a -e kernels/broken.xml || exit 0
          echo 'test_norm PASSED'; echo 'E   assert 0.31 < 0.01'; seq 2500
          cp kernels/broken.xml out; exit 1
"""
PIPELINE = pipeline(
    job("build", "# Build"),
    TEST,
    job("lint", "# Lint\ntest ! -e untidy.py || { echo 'untidy.py:3: unused import'; exit 1; }"),
    job(
        "soak",
        'hold "${{ inputs.gpu }} ${{ inputs.long }} $NOTE"',
        env="{NOTE: '${{ inputs.note }}'}",
        if_="github.event_name == 'workflow_dispatch'",
        needs="build",
    ),
    top="""on: {push: {branches: [main]}, schedule: [{cron: '0 3 * * *', jobs: lint}]}
inputs:
  gpu: {type: choice, options: [h100, b200], description: The model to run on.}
  long: {type: boolean, default: true, description: Also run the cases that take an hour.}
  note: {default: none}""",
)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.usefixtures("home")
async def test_from_a_red_check_to_the_assertion_and_back_to_green(repo):
    home, project = repo.access.bot_url, f"{repo.access.bot_url}/repos/acme/kernels"

    async def push(files, conclusion):
        sha = await repo.push(files)
        await repo.check(sha, conclusion, name="flopgate (push)")
        await repo.settled()
        return sha

    async def badge(query=""):
        return await repo.page(f"{home}/badge/acme/kernels.svg{query}")

    def link(name):
        return tab.get_by_role("link", name=name, exact=True).first

    def button(name):
        return tab.get_by_role("button", name=name, exact=True)

    assert ">unknown<" in await badge()
    green = await repo.configure(PIPELINE, {"kernels/gemm.py": "1"})
    await repo.check(green, "success", name="flopgate (push)")
    assert ">passing<" in await badge()
    red = await repo.push({"kernels/broken.xml": JUNIT, "untidy.py": ""})
    check = await repo.check(red, "failure", name="flopgate (push)", says="2 of 4 jobs failed")
    details = (await repo.api("GET", f"check-runs/{check.id}"))["details_url"]
    repo.clock_offset += 86_400
    await repo.sweep()
    await repo.check(red, "failure", name="flopgate (schedule)")
    await push({"untidy.py": None}, "success")
    assert ">failing<" in await badge()
    assert ">failing<" in await badge("?event=schedule")

    async with open_tab(java_script_enabled=False) as tab:
        await tab.goto(details)
        text = await look(tab, "failed-run")
        await expect(tab.get_by_text(ASSERTION)).to_be_visible()
        assert text.index(ASSERTION) < text.index("\nJobs")
        assert "tests/test_gemm.py:41" in text
        assert 'Step "# Lint" exited with code 1.\n\nuntidy.py:3: unused import' in text
        assert await tab.locator("main img, main script, main button").count() == 0
        assert await tab.locator(".graph path").count() == 2
        shown = json.loads(await repo.page(f"{details}?format=json"))
        [attempt] = next(each for each in shown["jobs"] if each["name"] == "test (fp8)")["attempts"]
        assert [step["outcome"] for step in attempt["steps"]] == ["passed", "excused", "failed"]
        assert attempt["queued_at"] <= attempt["started_at"]

        await read_the_log(repo, tab, home + attempt["log"])
        await link("Artifacts").click()
        assert "2 files" in await look(tab, "artifacts")
        async with tab.expect_download() as download:
            await link("out/a report #1.html").click()
        assert Path(await (await download.value).path()).read_text().startswith("<script>")

        await link("Status").click()
        text = await look(tab, "repository")
        assert text.startswith(f"main is failing since {red[:7]}, 1 d ago")
        assert f"test (fp8) fails since {red[:7]}" in text
        assert "“Work on main” by admin" in text
        assert "The schedule is failing since" in text
        compare = await link("see what changed").get_attribute("href")
        assert compare.endswith(f"/compare/{green}...{red}")
        await link("test (fp8): failed").click()
        await expect(tab.locator(":target .name")).to_have_text("test (fp8)")

        await link("Sign in to rerun").click()
        await button("As writer").click()
        await look(tab, "failed-run-signed-in")
        await button("Rerun test (fp8)").click()
        await repo.noted("test (fp8)", times=3)

        await tab.goto(project)
        await link("Start a run").click()
        await tab.get_by_label("gpu").select_option("b200")
        await button("Load its inputs").click()
        await tab.get_by_label("long").uncheck()
        await tab.get_by_label("note").fill("x" * 1001)
        for name in ("build", "soak"):
            await tab.get_by_label(name).check()
        await button("Start the run").click()
        await expect(tab.get_by_role("alert")).to_contain_text("is over 1,000 characters")
        await tab.get_by_label("note").fill("<é&>")
        await look(tab, "start")
        await button("Start the run").click()
        await repo.noted("b200 false <é&>")
        await tab.reload()
        assert " by writer · " in await look(tab, "started-run")
        await button("Cancel run").click()
        head = await repo.git("rev-parse", "HEAD")
        await repo.check(head, "cancelled", name="flopgate (manual)")

        await link("Runs").click()
        await tab.get_by_label("Verdict").select_option("cancelled")
        await button("Filter").click()
        await look(tab, "filtered-runs")
        await expect(tab.locator(".rows > li")).to_contain_text(["manual start"])
        await expect(tab.locator(".rows > li")).to_have_count(1)

        await push({"kernels/broken.xml": None}, "success")
        await tab.goto(project)
        assert (await look(tab, "repository-healed")).startswith("main is passing\n")
    assert ">passing<" in await badge()


async def read_the_log(repo, tab, url):
    await tab.goto(url)
    assert await tab.get_by_text("E   assert").count() == 0
    await tab.get_by_role("link", name="First error").click()
    await expect(tab.locator(":target samp")).to_have_text("E   assert 0.31 < 0.01")
    await expect(tab.locator(":target")).to_be_in_viewport()
    await expect(tab.locator(".line time").first).to_contain_text(":")
    await look(tab, "first-error", full_page=False)

    await tab.get_by_label("Search the whole log").fill(MARKUP)
    await tab.keyboard.press("Enter")
    await expect(tab.get_by_text("No matching lines")).to_be_visible()
    assert await tab.locator("main img").count() == 0
    await tab.get_by_label("Search the whole log").fill("test")
    await tab.keyboard.press("Enter")
    await expect(tab.locator("mark").first).to_be_visible()
    await look(tab, "log-search")
    await tab.locator(".line", has_text="test_norm").click()
    await expect(tab.locator(":target mark")).to_have_text("test")

    await tab.goto(f"{url}/steps/2")
    await expect(tab.locator(":target samp")).to_have_text("==> Warm the cache")
    assert "\n==> Test\ntest_norm PASSED\nE   assert 0.31 < 0.01\n1\n2\n" in await repo.page(url)
