"""`/bisect` and `flopgate bisect`, through the server and a runner."""

import json
import re
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from sqlalchemy import func, select

from bot.github.client import GitHubError
from bot.github.contents import Contents
from bot.model.notifications import NotificationEvent
from bot.store import tables
from tests.handlers.pages.test_access import person
from tests.handlers.pages.test_forms import post, signed_in
from tests.service.pipelines import job, pipeline
from tests.support.api import api_token, remote
from tests.support.processes import flopgate_in_thread
from tests.support.receiver import delivered, receiving, subscribe
from tests.support.world import WorldPull

TEST = 'note "$FLOPGATE_SHA$FLOPGATE_BISECT"\ntest ! -e bug'
HELD = 'test -z "$FLOPGATE_BISECT" || hold "$FLOPGATE_SHA"\ntest ! -e bug'
BUG = {"bug": ""}
PUSH = "flopgate (push)"


async def commit_all(repo, changes):
    """One commit for each change, on the branch that is checked out. Nothing is pushed."""
    shas = []
    for number, files in enumerate(changes):
        for name, text in {**files, "number": str(number)}.items():
            (repo.clone / name).parent.mkdir(parents=True, exist_ok=True)
            (repo.clone / name).unlink() if text is None else (repo.clone / name).write_text(text)
        await repo.git("add", "--all")
        await repo.git("commit", "-q", "--allow-empty", "-m", f"Change {number}")
        shas.append(await repo.git("rev-parse", "HEAD"))
    return shas


async def pull_of(repo, *changes, by="writer"):
    """A pull request that is opened with a commit for each change, and those commits."""
    await repo.git("checkout", "-q", "-B", "work", "main")
    shas = await commit_all(repo, changes[:-1])
    branch, to = f"work-{len(await repo.api('GET', 'pulls?state=all'))}", "repo"
    head = branch
    if by == "outsider":
        to, head = "fork", f"{by}:{branch}"
    sha = await repo.push(changes[-1], branch, start="work", to=to)
    made = await repo.api("POST", "pulls", {"title": "Work", "head": head, "base": "main"}, by=by)
    return WorldPull(repo, made["number"], branch, sha, to), [*shas, sha]


async def comments(pr):
    return [each for each in await pr.bot_comments() if "flopgate:bisection" in each]


async def answer(pr, place=0):
    found = await pr.project.until(
        lambda: comments(pr), lambda found: found[place:] and "**Bisecting" not in found[place]
    )
    return found[place]


def named(comment):
    lines = [line for line in comment.splitlines() if "first bad commit" in line]
    return [sha for line in lines for sha in re.findall(r"[0-9a-f]{40}", line)]


def tried(repo):
    return {note[:40]: count for note, count in repo.notes().items() if note.endswith("true")}


def check_writes(repo):
    return [e for e in repo.github.exchanges if "check-runs" in e.path and e.method != "GET"]


async def refusal(pr, command, by="writer"):
    assert await pr.command(command, by=by) == "confused"
    return (await pr.bot_comments())[-1]


async def rows(repo, *columns):
    async with repo.services.store.engine.begin() as connection:
        return (await connection.execute(select(*columns))).all()


async def test_it_names_the_commit_in_one_comment_with_the_heads_jobs_and_no_check(repo):
    legs = "{matrix: {gpu: [a, b]}, fail-fast: false}"
    script = f"test ${{{{ matrix.gpu }}}} = b || exit 0\n{TEST}"
    base = await repo.configure(pipeline(job("test", "false")))
    file = pipeline(job("test", script, strategy=legs, paths="[bug]"), job("other"))
    pr, shas = await pull_of(repo, {}, {}, BUG, {".github/flopgate.yml": file})
    await pr.check("failure", says="1 of 3 jobs failed")
    await repo.settled()
    written = check_writes(repo)

    assert await pr.command("/bisect test") == "+1"

    comment = await answer(pr)
    assert named(comment) == [shas[2]]
    assert "`test (b)`" in comment
    assert tried(repo) == {shas[3]: 1, base: 1, shas[1]: 1, shas[2]: 2}
    assert repo.notes()["other"] == 1
    await repo.settled()
    assert (await pr.bot_comments(), check_writes(repo)) == ([comment], written)
    assert shas[2] in await repo.page(re.search(r"\[Run\]\((.*?)\)", comment)[1])


@pytest.mark.slow
@pytest.mark.long
async def test_commits_that_do_not_build_are_stepped_over_and_other_checks_are_not_awaited(repo):
    build = job("build", "test ! -e typo\ntouch dist", artifacts="[dist]")
    test = job("test", f"test -e dist\n{TEST}", needs="[lint, build]")
    await repo.configure(pipeline("  lint: {wait-for: Lint}\n", build, test))
    pr, shas = await pull_of(repo, {}, {"typo": ""}, {"typo": None} | BUG, {})
    await repo.api("POST", f"statuses/{pr.sha}", {"state": "success", "context": "Lint"})
    await pr.check("failure")
    assert "only waits for other checks" in await refusal(pr, "/bisect lint")

    await pr.command("/bisect test")

    comment = await answer(pr)
    assert named(comment) == []
    assert re.findall(r"^- (\w+)", comment, re.M) == shas[1:3]
    assert f"| {shas[1][:7]} | 2 of 4 | skipped | Needs build, which did not pass." in comment


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("alone", [False, True])
async def test_one_test_is_found_among_other_failures_though_the_base_lacks_it(repo, alone):
    pytest_ = "python -m pytest -q -p no:cacheprovider --junitxml=report.xml"
    keys = (
        {"rerun_test": f"{{paths: [tests/*], run: 'note alone; {pytest_} \"$@\"'}}"}
        if alone
        else {}
    )
    await repo.configure(
        pipeline(
            job("test", pytest_, junit="report.xml", **keys),
            top="env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'}",
        ),
        {"tests/test_old.py": "def test_old(): pass"},
    )
    pr, shas = await pull_of(
        repo,
        {"tests/test_new.py": "def test_new(): pass"},
        {"tests/test_old.py": "def test_old(): assert 0"},
        {"tests/test_new.py": "def test_new(): assert 0"},
        {},
    )
    await pr.check("failure")
    assert "Nothing called test_absent has failed" in await refusal(pr, "/bisect test test_absent")

    await pr.command("/bisect test `tests.test_new::test_new`")

    comment = await answer(pr)
    assert named(comment) == [shas[2]]
    assert "skipped" not in comment
    assert repo.notes()["alone"] == (5 if alone else 0)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.usefixtures("shell_benchmarks")
async def test_a_case_is_compared_with_one_build_of_the_start_which_no_verdict_reuses(repo):
    def times(gemm, norm):
        return {"times.csv": f"case,time_us\ngemm 64,{gemm}\nnorm,{norm}\n"}

    build = job("build", 'note "$FLOPGATE_SHA"\ncp times.csv dist', artifacts="[dist]")
    benchmark = "{run: cp dist out.csv, results: out.csv}"
    bench = job("bench", "true", needs="[build]", benchmark=benchmark)
    base = await repo.configure(pipeline(build, bench), times(100, 100))
    pr, shas = await pull_of(repo, times(100, 200), times(130, 200), {})
    await pr.check("failure")
    table = await pr.benchmark_comments()

    await pr.command("/bisect bench gemm 64")

    comment = await answer(pr)
    assert named(comment) == [shas[1]]
    assert "| bad | 100 µs → 130 µs, +30.0%" in comment
    assert (repo.notes()[base], await pr.benchmark_comments()) == (2, table)
    await pr.push({})
    await pr.check("failure")
    found = await rows(repo, *tables.attempts.c["id", "run_id", "reused_from"])
    last, runs = max(each.run_id for each in found), {each.id: each.run_id for each in found}
    assert [runs[e.reused_from] for e in found if e.run_id == last and e.reused_from] == [1]


@pytest.mark.slow
@pytest.mark.long
async def test_a_forks_range_runs_only_once_it_is_named_and_approves_nothing_else(repo):
    script = f"{TEST.replace('SHA$', 'SHA$KEY$')}"
    await repo.configure(pipeline(job("test", script, env="{KEY: '${{ secrets.KEY }}'}")))
    await repo.set_secret("KEY", "closed to forks")
    base = await repo.git("rev-parse", "main")
    pr, shas = await pull_of(repo, BUG, {}, by="outsider")
    await pr.check("action_required")
    assert "has not failed" in await refusal(pr, f"/bisect test {base}..{pr.sha}")
    await pr.command(f"/ok-to-test {pr.sha}")
    await pr.check("failure")
    command = f"/bisect test {base}..{pr.sha}"

    assert "may not use" in await refusal(pr, command, by="outsider")
    assert command in await refusal(pr, "/bisect test")
    assert command in await refusal(pr, f"/bisect test {base[:7]}..{pr.sha[:7]}")
    assert tried(repo) == {}
    assert await pr.command(command) == "+1"

    assert named(await answer(pr)) == [shas[0]]
    assert tried(repo).keys() == {base, *shas}
    assert not any("closed" in note for note in repo.notes())
    await repo.git("push", "-qf", repo.access.git_urls["fork"], f"{shas[0]}:{pr.branch}")
    await repo.check(shas[0], "action_required")


@pytest.mark.slow
@pytest.mark.long
async def test_it_goes_on_through_a_restart_and_a_forced_push_and_may_name_a_merge(repo):
    await repo.configure(pipeline(job("test", HELD)))
    pr = await repo.open_pull_request({"a": ""})
    await repo.push(BUG)
    await repo.git("checkout", "-q", pr.branch)
    await repo.git("merge", "-q", "--no-edit", "main")
    merge = await repo.git("rev-parse", "HEAD")
    head = await pr.push({})
    await pr.check("failure")
    await pr.command("/bisect test")
    await repo.noted(head)

    await repo.restart_server()
    pr.sha = await repo.push({"bug": None}, pr.branch, start="main")
    await pr.check("success")
    repo.release()

    comment = await answer(pr)
    assert (named(comment), "It is a merge" in comment) == ([merge], True)
    assert (repo.notes()[head], repo.notes()[pr.sha], len(await comments(pr))) == (1, 0, 1)


@pytest.mark.slow
@pytest.mark.long
async def test_it_waits_behind_other_jobs_and_stops_when_it_is_told_to_or_not_wanted(idle_repo):
    repo = idle_repo
    await repo.start_runner()
    jobs = job("test", "false", gate="ci", strategy="{matrix: {n: [1, 2, 3, 4]}, fail-fast: false}")
    await repo.configure(pipeline(jobs))
    pr, _ = await pull_of(repo, {}, {})
    await pr.label("run-ci")
    check = await pr.check("failure", says="4 of 4 jobs failed")
    await repo.stop_runner()

    async def queue():
        await repo.settled()
        shown = await repo.page(f"{repo.access.bot_url}/queue?format=json")
        return [(each["job"], each["priority"]) for each in json.loads(shown)["jobs"]]

    for number in (1, 2, 3):
        await pr.command(f"/bisect test ({number})")
    assert "bisected already" in await refusal(pr, "/bisect test")
    assert "which is the limit" in await refusal(pr, "/bisect test (4)")
    other = await repo.open_pull_request({"a": ""})
    await other.label("run-ci")
    await other.check("queued")
    assert [priority for _, priority in await queue()] == ["normal"] * 4 + ["bisection"] * 3
    await other.edit(state="closed")

    done = await flopgate_in_thread("runs", "cancel", "2", env=repo.environment)
    assert (done.exit_code, "Cancelled by an operator" in await answer(pr)) == (0, True)
    assert await pr.command("/cancel-bisect", by="triager") == "confused"
    await pr.command("/cancel-bisect")
    assert "Cancelled by writer" in await answer(pr, 2)
    assert (await queue(), await pr.check()) == ([], check)
    endings = {
        "Cancelled by admin": lambda: pr.command("/cancel-ci", by="admin"),
        "No runner took it": lambda: repo.until(queue),
        "Needs the label run-ci": lambda: pr.unlabel("run-ci"),
        "closed": lambda: pr.edit(state="closed"),
    }
    for place, (reason, end) in enumerate(endings.items(), start=3):
        await pr.label("run-ci")
        assert await pr.command("/bisect test") == "+1"
        await end()
        repo.clock_offset += 25 * 3600 * ("runner" in reason)
        assert reason in await answer(pr, place)
        assert await queue() == []


@pytest.mark.slow
@pytest.mark.long
async def test_a_long_range_keeps_its_image_and_stops_once_forks_are_shut_out(repo):
    go_on = repo.folder / "go-on"
    script = f"""note "$FLOPGATE_SHA$FLOPGATE_BISECT"
until test -z "$FLOPGATE_BISECT" -o -e {go_on}; do sleep 0.02; done
test -e bug -o ! -e number || hold
test ! -e bug"""
    await repo.configure(pipeline(job("test", script), top="permissions: {forks: label}"))
    pr, shas = await pull_of(repo, *[{}] * 104, BUG, by="outsider")
    await pr.check("action_required")
    await pr.command(f"/ok-to-test {pr.sha}")
    await pr.check("failure")
    assert await pr.command("/bisect test") == "+1"
    await repo.noted(f"{pr.sha}true")
    async with repo.services.store.transaction() as tx:
        await tx.runs.pin_image(2, "cuda:latest", "cuda@sha256:1")
    go_on.touch()
    await repo.noted(f"{shas[51]}true")

    await repo.configure(pipeline(job("test"), top="permissions: {forks: never}"))
    repo.release()

    comment = await answer(pr)
    assert "no longer runs commits from forks" in comment
    assert "| 52 of 105 | good |" in comment
    pins = await rows(repo, *tables.image_pins.c["run_id", "digest"])
    assert {(run, "cuda@sha256:1") for run in (2, 3, 4)} <= set(pins)


async def test_what_cannot_be_bisected_is_refused_with_the_cause(repo):
    jobs = (
        job("test", "false", gate="ci"),
        job("fine"),
        "  remote: {gate: extra, workflow: a.yml, with: {ref: '${{ github.sha }}'}}\n",
    )
    await repo.configure(pipeline(*jobs))
    pr, _ = await pull_of(repo, {}, {})
    await pr.label("run-ci")
    await pr.check("failure")

    for command, cause in {
        "/bisect": "Write it as",
        "/bisect tset": "Did you mean `test`",
        "/bisect fine": "fine has not failed",
        "/bisect remote": "runs in GitHub Actions",
        "/bisect test test_x": "has no junit report",
    }.items():
        assert cause in await refusal(pr, command)
    with patch("bot.engine.bisection.starting.MAX_BISECTED_COMMITS", 1):
        assert "more than 1 commits" in await refusal(pr, "/bisect test", by="admin")
    with patch.object(Contents, "parents_between", side_effect=GitHubError("Too large", 422)):
        assert "did not list the commits" in await refusal(pr, "/bisect test", by="admin")
    await pr.unlabel("run-ci")
    assert "behind a closed gate" in await refusal(pr, "/bisect test", by="admin")
    assert await comments(pr) == []


@pytest.mark.slow
@pytest.mark.long
async def test_a_failed_nightly_is_bisected_as_it_ran_and_leaves_no_trace_on_the_branch(repo):
    due = datetime.now(UTC) + timedelta(hours=2)
    entry = f"{{cron: '{due.minute} {due.hour} * * *', gates: [extra], inputs: {{arch: mi300}}}}"
    nightly = job(
        "nightly",
        f"test '${{{{ inputs.arch }}}}' = mi300\nmkdir -p c; touch c/f\n{TEST}",
        gate="extra",
        if_="github.event_name == 'schedule'",
        cache="{path: c, key: '${{ github.sha }}'}",
    )
    top = f"on: {{schedule: [{entry}]}}\ninputs: {{arch: {{type: choice, options: [a, mi300]}}}}"
    good = await repo.configure(pipeline(nightly, top=top))

    async def night(hours, sha, conclusion):
        repo.clock_offset += hours * 3600
        await repo.sweep()
        await repo.check(sha, conclusion, name="flopgate (schedule)")
        await repo.settled()

    async def traces():
        project = f"{repo.access.bot_url}/repos/acme/kernels?format=json"
        runs = f"{repo.access.bot_url}/?format=json&branch=main"
        kept = [
            await rows(repo, each)
            for each in (tables.branch_statuses, tables.outbox, tables.flakes)
        ]
        return await repo.page(project), await repo.page(runs), check_writes(repo), kept

    async with receiving() as receiver:
        await subscribe(repo, receiver, *NotificationEvent)
        await night(2, good, "success")
        shas = [*await commit_all(repo, [{}, BUG]), await repo.push({})]
        await night(24, shas[-1], "failure")
        await delivered(repo, 1)
        before, env = await traces(), remote(repo, await api_token(repo, "operate"))

        done = await flopgate_in_thread("bisect", repo.access.repo, "nightly", "--wait", env=env)

    assert (done.exit_code, named(done.stdout)) == (0, [shas[1]])
    assert f"{good[:7]} good: The job passed." in done.stdout
    assert await traces() == before
    # The good end found the nightly's cache, and the other pass saved one for the bisection alone.
    assert await rows(repo, func.count(), func.count(tables.caches.c.scope.distinct())) == [(2, 2)]
    audit = await flopgate_in_thread("audit", repo.access.repo, env=repo.environment)
    assert '"bisect nightly"' in audit.stdout and f"{good}..{shas[-1]}" in audit.stdout


@pytest.mark.slow
@pytest.mark.long
async def test_a_button_bisects_the_default_branch_and_no_commit_outside_it(repo):
    project = "/repos/acme/kernels"
    good = await repo.configure(
        pipeline(job("test", HELD), top="on: {push: {branches: [main]}, pull_request: }")
    )
    await repo.check(good, "success", name=PUSH)
    forks = (await repo.open_pull_request({"a": ""}, by="outsider")).sha
    await repo.check(forks, "action_required")
    bad = await repo.push(BUG)
    await repo.check(bad, "failure", name=PUSH)

    async with person(repo) as writer, person(repo) as reader:
        csrf, theirs = await signed_in(writer, "writer"), await signed_in(reader, "triager")
        for page in (project, "/runs/3"):
            assert f'{project}/bisect?job=test&amp;run=3"' in (await writer.get(page))[1]
        assert 'name="run" value="3"' in (await writer.get(f"{project}/bisect?job=test&run=3"))[1]
        assert (await post(reader, f"{project}/bisect", csrf=theirs, job="test"))[0] == 403
        for fields, cause in [
            ({"bad": forks}, "is no commit of main"),
            ({"good": forks}, "is no commit of main"),
            ({"good": "../../fork/commits/main"}, "is no commit of main"),
            ({"run": "2"}, "no push, schedule or manual start"),
            ({"run": "1"}, "no earlier pass"),
            ({"good": bad}, "No line of commits"),
            ({"job": "tset"}, "none of test"),
        ]:
            _, error = await post(
                writer, f"{project}/bisect", csrf=csrf, **{"job": "test"} | fields
            )
            assert cause in error

        sent = await post(writer, f"{project}/bisect", csrf=csrf, job="test", run="3", good="")
        assert sent == (303, f"{repo.access.bot_url}/runs/4")
        assert (
            "bisected already"
            in (await post(writer, f"{project}/bisect", csrf=csrf, job="test"))[1]
        )
        _, started = await writer.get("/runs/4")
        assert ("Cancel bisection" in started, ", for writer." in started) == (True, True)
        repo.release()
        await repo.until(lambda: writer.get("/runs/4"), lambda page: named(page[1]) == [bad])
        assert "has ended" in (await post(writer, "/runs/4/cancel", csrf=csrf))[1]
        assert "belongs to a bisection" in (await post(writer, "/runs/4/rerun", csrf=csrf))[1]
