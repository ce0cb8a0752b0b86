"""Cancelling a run of each kind, through the real service."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from bot.model import CommandEvent
from bot.operations.base import Operator
from bot.operations.runs import cancel_run
from tests.devtools.fake_github import controls
from tests.service.pipelines import job, pipeline, states
from tests.support.processes import flopgate_in_thread

PUSH = "flopgate (push)"


async def cancel(repo, run_id):
    return await flopgate_in_thread("runs", "cancel", "--", str(run_id), env=repo.environment)


async def run_of(repo, check):
    """As an operator finds it: at the end of the check's link."""
    return (await repo.api("GET", f"check-runs/{check.id}"))["details_url"].rpartition("/")[2]


async def audited(repo):
    printed = await flopgate_in_thread("audit", repo.access.repo, env=repo.environment)
    entries = map(json.loads, printed.stdout.splitlines())
    return [(entry["how"], entry["what"], entry["outcome"]) for entry in entries]


async def runner_is_free(repo):
    async def active():
        async with repo.services.store.transaction() as tx:
            return await tx.leases.active_attempts("box")

    await repo.until(active, lambda attempts: not attempts)


@pytest.mark.slow
async def test_a_pull_requests_running_and_waiting_jobs_stop_and_no_other_run_does(repo):
    test = job("test", "test -e other.py || hold")
    await repo.configure(pipeline(test, job("report", needs="test"), job("rocm", runs_on="[amd]")))
    pr, other = [await repo.open_pull_request({name: ""}) for name in ("a.py", "other.py")]
    await repo.noted("test", "report")
    run_id = await run_of(repo, await pr.check("in_progress"))

    done = await cancel(repo, run_id)

    assert (done.exit_code, done.stdout) == (0, f"The server will cancel run {run_id}.\n")
    check = await pr.check("cancelled", says="Cancelled by an operator")
    assert states(check) == dict.fromkeys(["test", "report", "rocm"], "cancelled")
    await runner_is_free(repo)
    assert states(await other.check(says="2 passed"))["rocm"] == "queued"
    assert await pr.bot_comments() == []
    assert await audited(repo) == [
        ("cli", "cancel-run", "accepted"),
        ("operator", "cancel-ci", "accepted"),
    ]


async def push(repo):
    return await repo.configure(pipeline(job("test", "hold"), top="on: push")), PUSH


async def merge_group(repo):
    await repo.configure(pipeline(job("test", "hold"), top="on: merge_group"))
    pr = await repo.open_pull_request({"a.py": ""})
    return await controls.enqueue(repo.github, repo.access.repo, pr.number), "flopgate"


async def schedule(repo):
    due = datetime.now(UTC) + timedelta(hours=2)
    top = f"on: {{schedule: [{{cron: '{due.minute} {due.hour} * * *'}}]}}"
    sha = await repo.configure(pipeline(job("test", "hold"), top=top))
    repo.clock_offset = 2 * 3600
    await repo.sweep()
    return sha, "flopgate (schedule)"


async def manual(repo):
    sha = await repo.configure(pipeline(job("test", "hold")))
    await flopgate_in_thread("start", repo.access.repo, env=repo.environment)
    assert await audited(repo) == [("cli", "start-run", "accepted")]
    return sha, "flopgate (manual)"


@pytest.mark.parametrize("start", [push, merge_group, schedule, manual])
async def test_a_run_without_a_pull_request_is_cancelled_the_same_way(idle_repo, start):
    repo = idle_repo
    sha, name = await start(repo)
    await repo.start_runner()
    await repo.noted("test")

    done = await cancel(repo, await run_of(repo, await repo.check(sha, "in_progress", name=name)))

    assert done.exit_code == 0, done.output
    await repo.check(sha, "cancelled", name=name, says="Cancelled by an operator")
    await runner_is_free(repo)


async def test_the_cancel_button_on_a_pushs_check_stops_the_jobs_still_going(repo):
    sha = await repo.configure(pipeline(job("lint", "false"), job("soak", "hold"), top="on: push"))
    await repo.noted("soak")

    await repo.click(await repo.check(sha, "failure", name=PUSH), "cancel-ci")

    check = await repo.check(sha, name=PUSH, says="Cancelled by writer")
    assert states(check) == {"lint": "failed", "soak": "cancelled"}
    await runner_is_free(repo)


async def test_a_run_that_is_unknown_superseded_or_finished_is_refused(idle_repo):
    repo = idle_repo
    await repo.configure(pipeline(job("test")))
    pr = await repo.open_pull_request({"a.py": "1"})
    old = await run_of(repo, await pr.check("queued"))
    await pr.push({"a.py": "2"})
    new = await run_of(repo, await pr.check("queued"))

    async def refusal(run_id, exit_code=1):
        done = await cancel(repo, run_id)
        assert (done.exit_code, done.stdout) == (exit_code, "")
        return done.stderr

    for unknown in (99, 0, -1, 10**30):
        assert f"There is no run {unknown}." in await refusal(unknown)
    assert "not a valid integer" in await refusal("latest", exit_code=2)
    assert "superseded. A newer commit was pushed." in await refusal(old)
    await repo.start_runner()
    await pr.check("success")
    assert f"Run {new} has no jobs left" in await refusal(new)
    assert await audited(repo) == []


async def test_a_run_whose_wait_for_job_has_passed_is_finished(repo):
    await repo.configure(pipeline("  lint: {wait-for: Style}\n"))
    pr = await repo.open_pull_request({"a.py": ""})
    await pr.check("queued")
    await repo.api("POST", f"statuses/{pr.sha}", {"context": "Style", "state": "success"})

    done = await cancel(repo, await run_of(repo, await pr.check("success")))

    assert (done.exit_code, "has no jobs left" in done.stderr) == (1, True)


async def test_a_later_run_of_the_same_commit_is_not_cancelled(idle_repo):
    repo = idle_repo
    await repo.configure(pipeline(job("test")))
    pr = await repo.open_pull_request({"a.py": ""})
    run_id = int(await run_of(repo, await pr.check("queued")))
    times = dict.fromkeys(["stamped_at", "received_at"], repo.services.clock())
    rerun = CommandEvent(key="1", source="comment", actor="writer", words=["rerun-all-ci"], **times)

    async with repo.services.store.transaction() as tx:
        await tx.command_events.record((await tx.runs.get(run_id)).subject_id, rerun)
    await cancel_run(repo.services, Operator("ada", "cli"), run_id)
    await repo.settled()
    await repo.start_runner()

    assert await run_of(repo, await pr.check("success")) != str(run_id)
