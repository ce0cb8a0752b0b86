"""From a benchmark job to the comment and the check. The figures here are made up."""

import re

import pytest

from tests.service.pipelines import job, pipeline, states
from tests.support.receiver import delivered, receiving, subscribe

pytestmark = pytest.mark.usefixtures("shell_benchmarks")

PUSHES = "on: {pull_request: , push: {branches: [main]}}"


def times(**cases):
    rows = "".join(f"{name},{value}\n" for name, value in cases.items())
    return {"times.csv": f"case,time_us\n{rows}"}


def bench(source="times.csv", more="", **keys):
    run = f"'note $FLOPGATE_SIDE; cp {source} out.csv'"
    return job("bench", "true", benchmark=f"{{run: {run}, results: out.csv, {more}}}", **keys)


async def only_comment(pr):
    (comment,) = await pr.benchmark_comments()
    return comment


async def test_one_comment_is_edited_in_place_and_marks_itself_outdated(idle_repo):
    repo = idle_repo
    await repo.start_runner(gpus=1)
    base = await repo.configure(
        pipeline(bench(gate="extra", gpus=1)), times(gemm=100, norm=50, flat=7)
    )
    pr = await repo.open_pull_request(times(gemm=112, norm=40, flat=7, fresh=1))
    await pr.comment("<!-- flopgate:benchmarks --> not the bot's", by="outsider")

    await pr.command("/run-ci-extra")

    check, comment = await pr.check("failure"), await only_comment(pr)
    headline = f"**1 of 4 benchmarks regressed** against `main` ({base[:7]}), on one Simulated"
    assert headline in comment
    assert headline in check.summary
    assert re.search(r"`gemm` \| 100 µs \| 112 µs \| \*\*\+12.0%\*\* \| \S+ to \S+ \|", comment)
    assert re.search(f"`gemm`.*`norm`.*`fresh`.*<details>.*`flat`.*{pr.sha[:7]}", comment, re.S)
    assert repo.notes()["head"] == repo.notes()["base"] >= 3
    assert "flat" in await repo.page(re.search(r"\[Full table\]\((.*?)\)", comment)[1])

    await pr.unlabel("run-ci-extra")
    await pr.push(times(gemm=100, norm=50, flat=7))
    await pr.check("success")
    assert "**Outdated.**" in await only_comment(pr)

    await pr.command("/run-ci-extra")
    await pr.check("success", says="No regression in 3 benchmarks")
    assert "Outdated" not in await only_comment(pr)


@pytest.mark.slow
@pytest.mark.long
async def test_thousands_of_cases_fit_and_their_names_stay_text(repo):
    names = [f"🚀🔥 @admin <b>|{number}" for number in range(3000)]
    repo.patience = 150  # So many cases take ten rounds.
    await repo.configure(pipeline(bench()), times(**dict.fromkeys(names, 100)))
    pr = await repo.open_pull_request(times(**dict.fromkeys(names, 80) | {names[-1]: 150}))

    check = await pr.check("failure")

    for text in (check.summary, await only_comment(pr)):
        assert len(text.encode()) <= 65_535
        assert "| `🚀🔥 @admin <b>\\|2999` | 100 µs | 150 µs" in text
        shown = len(re.findall(r"^\| `🚀", text, re.MULTILINE))
        assert f"{3000 - shown} more rows are omitted" in text
        assert "@admin" not in re.sub("`[^`]*`", "", text)


@pytest.mark.slow
async def test_each_baseline_is_built_once_per_commit_and_only_some_fail_the_job(repo):
    build = job("build", 'note "build $FLOPGATE_SHA"\ncp times.csv dist', artifacts="[dist]")
    jobs = pipeline(build, bench("dist", "against: [base, latest-tag]", needs="[build]"))
    tagged = await repo.configure(jobs, times(gemm=50))
    await repo.git("tag", "v1.10")
    base = await repo.push(times(gemm=100))
    await repo.git("tag", "v1.9")
    await repo.git("push", "-q", repo.access.git_urls["repo"], "--tags")

    first = await repo.open_pull_request({"a.py": "1"})
    await first.check("success")
    second = await repo.open_pull_request({"a.py": "2"})
    await second.check("success")

    comment = await only_comment(second)
    assert f"**1 of 1 benchmarks regressed** against `v1.10` ({tagged[:7]})" in comment
    assert "This baseline is only reported" in comment
    assert "**No regression in 1 benchmarks** against `main`" in comment
    builds = {note: count for note, count in repo.notes().items() if note.startswith("build")}
    assert builds == {f"build {sha}": 1 for sha in (tagged, base, first.sha, second.sha)}


@pytest.mark.slow
async def test_a_base_that_does_not_build_is_no_failure_but_missing_results_are(repo):
    build = job("build", "cp times.csv dist", artifacts="[dist]")
    await repo.configure(pipeline(build, bench("dist", needs="[build]")))
    pr = await repo.open_pull_request(times(gemm=100))

    check = await pr.check("success")

    assert states(check)["bench"] == "passed"
    assert re.search(
        r"\*\*No baseline\*\* for `main`: build at \w+ did not", await only_comment(pr)
    )

    for broken in ("", "case,time_us\ngemm,nan\n"):
        await pr.push({"times.csv": broken})
        assert states(await pr.check("failure"))["bench"] == "failed"


@pytest.mark.slow
async def test_a_lasting_step_on_the_default_branch_is_pointed_out(repo):
    jobs = pipeline(bench(more="max-rounds: 1"), top=PUSHES)
    commits = [await repo.configure(jobs, times(gemm=100))]
    await repo.check(commits[0], "success", name="flopgate (push)")
    checks = []

    async with receiving() as receiver:
        await subscribe(repo, receiver, "benchmark-step")
        for time in (101, 99, 100, 101, 120, 121, 120):
            commits.append(await repo.push(times(gemm=time)))
            checks.append(await repo.check(commits[-1], "success", name="flopgate (push)"))
        await delivered(repo, 1)

    assert "measured only once" in checks[0].summary
    assert [check for check in checks if "Lasting steps" in check.summary] == checks[-1:]
    assert f"`gemm` in `bench` has been worse since {commits[-3][:7]}" in checks[-1].summary
    [message] = receiver.messages
    assert message["title"].endswith(f"bench has been worse on main since {commits[-3][:7]}")
    assert "• gemm: 100 µs → 120 µs, +20.0%" in message["message"]


@pytest.mark.slow
async def test_a_gross_slowdown_is_no_pass_when_only_one_round_fits(repo):
    await repo.configure(pipeline(bench(more="max-minutes: 0.0001")), times(gemm=100))
    pr = await repo.open_pull_request(times(gemm=3000))

    check = await pr.check("failure", says="**1 of 1 benchmarks looks clearly worse**")

    assert "allow more time and rounds" in check.summary
    await pr.push(times(gemm=101))
    await pr.check("success", says="**None of 1 benchmarks was decided**")


async def test_a_suite_without_any_direction_fails_unless_it_only_reports(repo):
    await repo.configure(pipeline(bench()), {"times.csv": "n,ours\n8,1.5\n"})
    pr = await repo.open_pull_request({"a.py": "1"})
    await pr.check("failure", says="which way is better for ours")

    await repo.configure(pipeline(bench(more="fail-on: []")))
    pr = await repo.open_pull_request({"a.py": "2"})
    await pr.check("success", says="**None of 1 benchmarks could be judged**")


async def test_a_baseline_that_is_lost_later_does_not_excuse_the_rounds_so_far(repo):
    run = "'test $FLOPGATE_SIDE$FLOPGATE_ROUND != base3; cp times.csv out.csv'"
    jobs = pipeline(job("bench", "true", benchmark=f"{{run: {run}, results: out.csv}}"))
    await repo.configure(jobs, times(gemm=100))
    pr = await repo.open_pull_request(times(gemm=200))

    await pr.check("failure", says="looks clearly worse")


@pytest.mark.slow
async def test_a_label_that_changes_the_build_changes_the_baselines_too(repo):
    fast = "${{ contains(github.event.pull_request.labels.*.name, 'fast') && 's/00/0/' || '' }}"
    build = job(
        "build",
        'sed "$EDIT" times.csv > built.csv',
        env=f'{{EDIT: "{fast}"}}',
        artifacts="[built.csv]",
    )
    await repo.configure(pipeline(build, bench("built.csv", needs="build")), times(gemm=100))
    pr = await repo.open_pull_request(times(gemm=200))
    await pr.check("failure", says="100 µs | 200 µs")

    await pr.label("fast")

    await pr.check("failure", says="10 µs | 20 µs")
