"""The verdict table, row by row, as GitHub shows it."""

from sqlalchemy import select

from bot.engine import apply
from bot.operations.base import Operator
from bot.operations.runs import show_run
from bot.store.tables import attempts
from tests.service.pipelines import CHANGE, gated, job, log_url, pipeline, states


async def test_no_pipeline_file_means_no_check(idle_repo):
    pr = await idle_repo.open_pull_request(CHANGE)
    await pr.comment("/run-ci")
    await idle_repo.settled()
    assert (await idle_repo.checks(pr.sha), await pr.labels()) == ({}, set())


async def test_a_base_branch_that_is_not_covered_gets_no_check_until_retargeted(repo):
    await repo.configure(pipeline(job("test"), top="on: {pull_request: {branches: [main]}}"))
    await repo.push({}, "release", start="main")
    pr = await repo.open_pull_request(CHANGE, base="release")
    await repo.settled()
    assert await repo.checks(pr.sha) == {}

    await pr.edit(base="main")

    await pr.check("success")


async def test_an_invalid_file_fails_with_an_annotation_on_its_line(repo):
    await repo.configure(gated())
    broken = gated().replace("gate: ci", "gaet: ci")
    line = broken.splitlines().index("    gaet: ci") + 1

    pr = await repo.open_pull_request({".github/flopgate.yml": broken})

    check = await pr.check("failure")
    [note] = await repo.api("GET", f"check-runs/{check.id}/annotations")
    assert (note["path"], note["start_line"]) == (".github/flopgate.yml", line)
    assert "gate" in note["message"]
    assert await pr.command("/run-ci") == "+1"
    await repo.settled()
    assert ((await pr.check()).state, repo.notes()) == ("failure", {})


async def test_a_failure_shows_at_once_while_other_jobs_run(repo):
    await repo.configure(pipeline(job("slow", "hold"), job("bad", "echo the cause; exit 3")))
    pr = await repo.open_pull_request(CHANGE)

    check = await pr.check("failure", says="running")

    assert check.title == "1 of 2 jobs failed"
    assert states(check) == {"bad": "failed", "slow": "running"}
    assert "the cause" in check.summary
    assert "the cause" in await repo.page(log_url(check, "bad"))
    assert set(await repo.checks(pr.sha)) == {"flopgate", "flopgate / bad"}


async def test_a_job_that_runs_too_long_fails(repo):
    await repo.configure(pipeline(job("slow", "hold", timeout_minutes=0.02)))
    pr = await repo.open_pull_request(CHANGE)
    assert states(await pr.check("failure")) == {"slow": "failed"}


async def test_a_merge_conflict_fails(repo):
    await repo.configure(pipeline(job("test", gate="ci", checkout="{merge: true}")), CHANGE)
    await repo.push({"a.py": "theirs\n"}, "mine", start="main")
    await repo.push({"a.py": "ours\n"})
    pr = await repo.open_pull_request({}, base="main")
    await repo.git("reset", "-q", "--hard", "mine")
    await pr.push({})
    await pr.command("/run-ci")

    assert "a.py" in (await pr.check("failure")).summary
    assert repo.notes() == {}


async def test_a_job_without_a_runner_is_queued_and_then_goes_by_itself(idle_repo):
    await idle_repo.configure(pipeline(job("test", runs_on="[h100]")))
    pr = await idle_repo.open_pull_request(CHANGE)
    await pr.check("queued", says="h100")

    await idle_repo.start_runner(labels=["H100"])

    await pr.check("success")


async def test_the_queues_deadline_asks_for_action_and_its_button_retries(idle_repo):
    repo = idle_repo
    await repo.configure(pipeline(job("test")))
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("queued")
    await repo.settled()

    repo.clock_offset = 24 * 3600 + 1

    stuck = await pr.check("action_required", says="No runner took it")
    await repo.start_runner()
    await repo.click(stuck, "rerun-failed-ci")
    await pr.check("success")


async def test_a_cancelled_need_is_never_green(repo):
    await repo.configure(pipeline(job("build", "hold"), job("test", needs="build"), job("lint")))
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("in_progress", says="1 passed")

    await pr.command("/cancel-ci")

    cancelled = await pr.check("cancelled")
    assert states(cancelled) == {"build": "cancelled", "test": "cancelled", "lint": "passed"}
    repo.release()
    await pr.command("/rerun-failed-ci")
    assert (await pr.check("success")).id != cancelled.id
    assert repo.notes() == {"build": 2, "test": 1, "lint": 1}


async def test_without_the_label_no_check_ever_satisfies_branch_protection(repo):
    await repo.configure(pipeline(job("lint"), job("test", gate="ci", check="true")))
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("action_required", says="✅ passed")
    await repo.settled()

    own = [each for each in repo.github.exchanges if each.by_app]
    writes = [each.request_body for each in own if "check-runs" in each.path and each.request_body]
    assert {body.get("conclusion") for body in writes} == {"action_required"}, writes


async def test_a_new_push_cancels_the_old_run_and_its_process(repo):
    script = f"""trap "echo stopped >> {repo.folder}/notes; exit" TERM
hold "$FLOPGATE_SHA" & wait"""
    await repo.configure(pipeline(job("test", script)))
    pr = await repo.open_pull_request(CHANGE)
    old = pr.sha
    await repo.noted(old)

    await pr.push({"a.py": "2\n"})

    await repo.check(old, "cancelled", says="A newer commit")
    await repo.noted("stopped", pr.sha)
    repo.release()
    await pr.check("success")


async def test_closing_cancels_and_reopening_keeps_what_passed(repo):
    await repo.configure(pipeline(job("lint"), job("test", "hold")))
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("in_progress", says="1 passed")
    await repo.noted("test")

    await pr.edit(state="closed")
    await pr.check("cancelled")
    await pr.edit(state="open")

    await repo.noted("test", times=2)
    repo.release()
    await pr.check("success")
    assert repo.notes() == {"lint": 1, "test": 2}


async def test_a_moving_base_tip_starts_nothing(repo):
    await repo.configure(pipeline(job("test")))
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("success")
    await repo.push({"other.py": ""})
    await pr.label("docs")
    await repo.settled()
    assert repo.notes() == {"test": 1}


async def test_pull_requests_that_share_a_head_show_the_worst_verdict(repo):
    await repo.configure(gated())
    await repo.push({}, "release", start="main")
    first = await repo.open_pull_request(CHANGE)
    await first.command("/run-ci")
    await first.check("success")

    body = {"title": "Backport", "head": first.branch, "base": "release"}
    second = await repo.api("POST", "pulls", body)
    await first.check("action_required")

    await repo.api("PATCH", f"pulls/{second['number']}", {"state": "closed"})
    await first.check("success")


async def test_a_newer_pull_request_of_the_same_head_hides_no_worse_verdict(repo):
    await repo.configure(gated())
    await repo.push({}, "release", start="main")
    first = await repo.open_pull_request(CHANGE)
    await first.check("action_required")

    body = {"title": "Backport", "head": first.branch, "base": "release"}
    second = await repo.api("POST", "pulls", body)
    await repo.api("POST", f"issues/{second['number']}/labels", {"labels": ["run-ci"]})
    await repo.noted("test")
    await repo.until(lambda: finished_attempts(repo))
    await repo.settled()

    assert (await first.check()).state == "action_required"
    await first.edit(state="closed")
    await first.check("success")


async def finished_attempts(repo):
    async with repo.services.store.engine.begin() as connection:
        return await connection.scalar(select(attempts.c.id).where(attempts.c.phase == "done"))


async def test_an_internal_error_takes_a_green_check_away(repo, errors, monkeypatch):
    await repo.configure(pipeline(job("test")))
    pr = await repo.open_pull_request(CHANGE)
    await pr.check("success")

    with monkeypatch.context() as patch:
        patch.setattr(apply, "decide", lambda state: 1 / 0)
        await pr.label("docs")
        await pr.check("failure", says="internal error")
        assert (await show_run(repo.services, Operator("alice", "cli"), 1)).finished

    await pr.check("success")
    assert "reconcile failed" in [entry["event"] for entry in errors]
    errors.clear()


async def test_at_most_twenty_failures_get_a_check_of_their_own(idle_repo):
    matrix = f"{{matrix: {{n: {list(range(25))}}}}}"
    await idle_repo.configure(pipeline(job("test", strategy=matrix, gpus="${{ github.actor }}")))
    pr = await idle_repo.open_pull_request(CHANGE)

    await pr.check("failure", says="25 of 25 jobs failed")

    assert len(await idle_repo.checks(pr.sha)) == 21
