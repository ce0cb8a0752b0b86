"""What the job-started hook admits, and what becomes of a job that it refuses."""

import json

import pytest

from bot.devtools.fake_github import runner_jobs
from bot.runner.errors import CancelledByServerError
from tests.support.actions import requests_to
from tests.support.served import PIPELINE, job, jobs_of, nothing_registered, reached, workflow

TEST = workflow({"test": job()})
CHANGE = {"kernel.py": "1"}


async def test_a_held_job_starts_when_the_gate_opens_and_is_never_refused(site, adopt, machine):
    await site.restart_server(actions_hold_seconds=3600)
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE)
    await pull.check("action_required", says="| `test` | 🔒 held | Needs the label run-ci.")

    await pull.command("/run-ci")
    runner = await machine.start_job()
    await pull.check("in_progress", says="| `test` | 🔄 running | Running on box (GPU 0).")
    await runner.end()

    await pull.check("success", says="| `test` | ✅ passed")
    assert requests_to(site, "generate-jitconfig") == [201]
    assert requests_to(site, "rerun-failed-jobs") + requests_to(site, "/rerun") == []
    await nothing_registered(site)


async def test_a_refused_job_says_what_to_comment_and_then_runs_again(site, adopt, machine):
    await adopt(workflow({"test": job(), "test-more": job(needs="test")}))
    pull = await site.open_pull_request(CHANGE)

    assert await machine.refusal() == (
        "Needs the label run-ci. Someone with write access can comment /run-ci on the pull "
        "request. The job then runs again by itself."
    )
    await site.settled()
    assert (await pull.check()).state == "action_required"

    await pull.command("/run-ci")
    assert [await machine.run_job(), await machine.run_job()] == ["test", "test-more"]

    await pull.check("success")
    assert requests_to(site, "rerun-failed-jobs") + requests_to(site, "/rerun") == [201]
    states = {check.conclusion for check in _own_checks(site)}
    assert "failure" not in states


def _own_checks(site):
    checks = site.github.state.repository(site.access.repo).check_runs.values()
    return [check for check in checks if check.name == "flopgate"]


@pytest.mark.parametrize(("applied", "statuses"), [(False, [502, 201]), (True, [502])])
async def test_a_rerun_that_fails_is_sent_again_soon_unless_it_took_effect(
    site, adopt, machine, applied, statuses
):
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE)
    await machine.refusal()
    site.github.faults.fail("POST", "rerun-failed-jobs", after_applying=applied)

    await pull.command("/run-ci")
    await machine.run_job()

    await pull.check("success")
    assert requests_to(site, "rerun-failed-jobs") == statuses


async def test_a_draft_is_refused_until_it_is_ready(site, adopt, machine):
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE, draft=True)
    await pull.command("/run-ci")
    assert "The pull request is a draft. Once it is ready" in await machine.refusal()

    url = f"/_sandbox/repos/{site.access.repo}/pulls/{pull.number}/draft"
    await site.api("POST", url, {"draft": False}, by="writer")
    await machine.run_job()

    await pull.check("success")


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target"])
async def test_each_commit_of_a_fork_needs_its_own_approval(site, adopt, machine, event):
    await adopt(workflow({"test": job()}, on=event))
    pull = await site.open_pull_request(CHANGE, by="outsider")
    assert f"comment /run-ci {pull.sha} on" in await machine.refusal()
    await pull.command(f"/run-ci {pull.sha}")
    await machine.run_job()
    await pull.check("success")

    await pull.push({"kernel.py": "2"})

    assert f"is not approved. Someone with write access can comment /ok-to-test {pull.sha} on" in (
        await machine.refusal()
    )
    await pull.check("action_required")
    await pull.command(f"/ok-to-test {pull.sha}")
    await machine.run_job()
    await pull.check("success")


async def test_a_fork_is_refused_though_its_labels_have_no_gate(site, adopt, machine):
    await adopt(workflow({"test": job("whole")}))
    await site.open_pull_request(CHANGE, by="outsider")

    assert "is not approved" in await machine.refusal()


async def test_approving_the_head_does_not_admit_a_rerun_of_an_older_commit(site, adopt, machine):
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE, by="outsider")
    await machine.refusal()
    old = jobs_of(site)["test"].run
    await pull.push({"kernel.py": "2"})
    await pull.check("action_required")
    await pull.command(f"/run-ci {pull.sha}")
    await machine.run_job()

    await site.api("POST", f"actions/runs/{old.id}/rerun")

    assert await machine.refusal() == "A newer commit was pushed."


async def test_the_hook_goes_by_the_live_labels_when_their_event_is_lost(site, adopt, machine):
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE)
    await pull.command("/run-ci")
    runner = await machine.listen()
    await site.settled()

    with site.github.webhooks.held():
        await pull.unlabel("run-ci")

    assert (await runner.take()).state == "refused"


async def test_a_runner_that_takes_a_held_job_refuses_it_and_the_other_job_still_runs(
    site, adopt, machine
):
    await site.restart_server(actions_hold_seconds=3600)
    await adopt(TEST)
    held = await site.open_pull_request(CHANGE, by="outsider")
    await held.check("action_required", says="| `test` |")
    wanted = await site.open_pull_request({"other.py": "1"})
    await wanted.command("/run-ci")

    assert held.sha in await machine.refusal()  # GitHub hands out the oldest job.
    await machine.run_job()

    await wanted.check("success")
    await held.check("action_required")


async def test_a_push_is_admitted_whatever_the_gate(site, adopt, machine):
    await adopt(workflow({"test": job("h100-2")}, on={"push": {"branches": ["main"]}}))

    assert await machine.run_job() == "test"


async def test_a_workflow_run_is_judged_by_the_pull_request_before_it(site, adopt, machine):
    first = workflow({"lint": {"runs-on": "ubuntu-latest"}}, file="lint.yml", name="Lint")
    after = {"workflow_run": {"workflows": ["Lint"], "types": ["completed"]}}
    await adopt(first | workflow({"test": job()}, on=after))
    pull = await site.open_pull_request(CHANGE, by="outsider")
    assert f"/run-ci {pull.sha}" in await machine.refusal()

    await pull.command(f"/run-ci {pull.sha}")

    assert await machine.run_job() == "test"


async def test_a_comments_run_is_judged_by_its_pull_requests_head(site, adopt, machine):
    await adopt(workflow({"bench": job("whole")}, on="issue_comment"))
    pull = await site.open_pull_request(CHANGE, by="outsider")
    await pull.comment("Please measure this.")

    assert f"/ok-to-test {pull.sha}" in await machine.refusal()


async def test_a_job_of_a_repository_without_the_app_is_refused(site, adopt, machine):
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE)
    await pull.command("/run-ci")
    files = workflow({"theirs": job()}, on="workflow_dispatch")
    await site.github.create_repository(
        "acme/other", roles={"admin": "admin"}, files=files, install=False
    )
    url = "/repos/acme/other/actions/workflows/gpu.yml/dispatches"
    await site.api("POST", url, {"ref": "main"})

    assert "The App is not installed" in await machine.refusal(jobs_of(site)["theirs"])
    assert await machine.run_job() == "test"

    await pull.check("success")


async def test_a_machine_that_takes_no_forks_turns_one_away_for_another(site, adopt, start_machine):
    await adopt(TEST)
    fork = await site.open_pull_request(CHANGE, by="outsider")
    await fork.check("action_required")
    await fork.command(f"/run-ci {fork.sha}")
    own = await site.open_pull_request({"other.py": "1"})
    await own.command("/run-ci")
    await own.check("queued", says="| `test` |")
    strict = await start_machine("strict", fork_host_jobs=False)

    answer = await (await strict.listen()).take(jobs_of(site, 0)["test"])

    assert (answer.state, "--fork-host-jobs" in answer.reason) == ("machine_fault", True)
    await strict.run_job()
    await (await start_machine("open")).run_job()
    await fork.check("success")
    await own.check("success")


async def test_a_job_never_starts_with_fewer_gpus_than_its_entry_gives(site, adopt, machine):
    overlapping = PIPELINE.replace("[self-hosted, h100-1]", "[self-hosted, whole, small]")
    small = {"runs-on": ["self-hosted", "whole", "small"], "steps": [{"run": "true"}]}
    await adopt(
        workflow({"test": small, "test-all": job("whole", needs="lint"), "lint": job("other")}),
        overlapping,
    )
    pull = await site.open_pull_request(CHANGE)
    await pull.command("/run-ci")
    runner = await machine.listen()
    runner_jobs.finish_job(site.github.state, jobs_of(site)["lint"])

    answer = await runner.take(jobs_of(site)["test-all"])

    assert (answer.state, "too few GPUs" in answer.reason) == ("machine_fault", True)


async def test_a_gate_that_closes_stops_its_job_which_runs_again_when_it_opens(
    site, adopt, machine
):
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE)
    await pull.command("/run-ci")
    runner = await machine.start_job()

    await pull.unlabel("run-ci")
    with pytest.raises(CancelledByServerError):
        await site.until(runner.client.renew)
    with pytest.raises(CancelledByServerError):
        await runner.end("failure")
    await site.settled()
    assert (await pull.check()).state == "action_required"

    await pull.command("/run-ci")
    await machine.run_job()
    await pull.check("success")


async def test_a_new_commit_cancels_the_run_of_the_old_one(site, adopt, machine):
    await adopt(TEST)
    pull = await site.open_pull_request(CHANGE)
    await pull.command("/run-ci")
    runner = await machine.start_job()

    await pull.push({"kernel.py": "2"})
    await reached(site, lambda: runner.taken.job.cancelling)
    await runner.end("cancelled")

    await machine.run_job()
    await pull.check("success")
    assert requests_to(site, "/cancel") == [202]


async def test_a_job_never_starts_on_a_machine_that_its_entry_excludes(site, adopt, machine):
    entries = [
        {"labels": ["self-hosted", "a"], "runs-on": ["release"]},
        {"labels": ["self-hosted", "a", "b"]},
    ]
    wide = job(**{"runs-on": ["self-hosted", "a", "b"]})
    await adopt(
        workflow({"publish": job("a"), "test": wide}),
        json.dumps({"version": 1, "actions-runners": entries}),
    )
    await site.open_pull_request(CHANGE)

    answer = await (await machine.listen()).take(jobs_of(site)["publish"])

    assert (answer.state, "lacks its entry's runs-on" in answer.reason) == ("machine_fault", True)


async def test_an_old_commits_run_is_cancelled_when_its_gpu_jobs_appear(site, adopt):
    await adopt(workflow({"pack": job("elsewhere"), "test": job(needs="pack")}))
    pull = await site.open_pull_request(CHANGE)
    await pull.command("/run-ci")
    await pull.push({"kernel.py": "2"})
    await pull.check("queued")

    runner_jobs.finish_job(site.github.state, jobs_of(site, 0)["pack"])

    await reached(site, lambda: jobs_of(site, 0)["pack"].run.conclusion == "cancelled")


async def test_approving_a_later_commit_does_not_replay_a_refused_comment(site, adopt, machine):
    await adopt(workflow({"bench": job("whole")}, on="issue_comment"))
    pull = await site.open_pull_request(CHANGE, by="outsider")
    await pull.comment("Please measure this.")
    await machine.refusal()
    await pull.push({"kernel.py": "2"})
    await pull.check("action_required")

    await pull.command(f"/ok-to-test {pull.sha}")
    await site.settled()

    assert requests_to(site, "rerun-failed-jobs") == []
