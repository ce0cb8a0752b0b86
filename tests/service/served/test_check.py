"""The check's rows for served jobs, and the commands that reach them."""

import pytest

from bot.devtools.fake_github import runner_jobs
from bot.fleet.views import queue_view
from bot.protocol import Outcome
from bot.runner.errors import CancelledByServerError
from tests.support.actions import requests_to
from tests.support.served import PIPELINE, job, jobs_of, reached, workflow

TEST = workflow({"test": job()})
NO_WAITING = PIPELINE.partition("jobs:\n")[0]


async def opened(site):
    pull = await site.open_pull_request({"kernel.py": "1"})
    await pull.command("/run-ci")
    return pull


async def test_a_job_that_no_wait_for_names_still_counts(site, adopt, machine):
    await adopt(workflow({"test": job(), "bench": job(needs="test")}), NO_WAITING)
    pull = await opened(site)
    await machine.run_job()
    runner = await machine.start_job()
    await pull.check("in_progress", says="| `bench` | 🔄 running")

    await runner.end("failure")

    await pull.check("failure", says="| `bench` | ❌ failed | It failed in Actions. It ran on box")


async def test_the_check_waits_for_jobs_that_do_not_exist_yet(site, adopt, machine):
    jobs = {"test": job(), "pack": job("elsewhere", needs="test"), "bench": job(needs="pack")}
    await adopt(workflow(jobs), NO_WAITING)
    pull = await opened(site)

    await machine.run_job()

    await pull.check("queued", says="| `gpu.yml` | ⏳ waiting")
    runner_jobs.finish_job(site.github.state, jobs_of(site)["pack"])
    await machine.run_job()
    await pull.check("success", says="2 of 2 jobs passed")


async def test_rerun_failed_ci_runs_a_failed_job_again_once(site, adopt, machine):
    await adopt(workflow({"test": job(), "test-more": job(needs="test")}))
    pull = await opened(site)
    await machine.run_job()
    await machine.run_job("failure")
    await pull.check("failure")
    await site.settled()
    assert requests_to(site, "rerun-failed-jobs") == []

    await pull.command("/rerun-failed-ci")

    assert await machine.run_job() == "test-more"
    await pull.check("success")
    await site.settled()
    assert jobs_of(site)["test"].run_attempt == 2


async def test_a_failure_stays_if_its_rerun_is_skipped(site, adopt, machine):
    await adopt(workflow({"pack": job("elsewhere"), "test": job(needs="pack")}), NO_WAITING)
    pull = await opened(site)
    runner_jobs.finish_job(site.github.state, jobs_of(site)["pack"])
    await machine.run_job("failure")
    await pull.check("failure")

    await site.api("POST", f"actions/runs/{jobs_of(site)['pack'].run.id}/rerun")
    await pull.check("queued")
    runner_jobs.finish_job(site.github.state, jobs_of(site)["pack"], "failure")

    await pull.check("failure")


async def test_rerun_takes_a_passed_job_out_of_the_pass(site, adopt, machine):
    await adopt(TEST)
    pull = await opened(site)
    await machine.run_job()
    await pull.check("success")

    await pull.command("/rerun test")

    await pull.check("queued")
    await machine.run_job("failure")
    await pull.check("failure")


async def test_cancel_ci_cancels_the_run_and_rerun_failed_ci_resumes_it(site, adopt, start_machine):
    await adopt(workflow({"test": job(), "test-2": job()}))
    pull, machine = await opened(site), await start_machine(gpus=1)
    runner = await machine.start_job()

    await pull.command("/cancel-ci")
    await reached(site, lambda: runner.taken.job.cancelling)
    await runner.end("cancelled")
    await site.settled()
    await pull.check("cancelled", says="3 of 3 jobs cancelled")

    await pull.command("/rerun-failed-ci")
    assert {await machine.run_job(), await machine.run_job()} == {"test", "test-2"}
    await pull.check("success")


async def test_cancel_ci_reaches_a_run_whose_gpu_jobs_are_still_to_come(site, adopt):
    await adopt(workflow({"pack": job("elsewhere"), "test": job(needs="pack")}))
    pull = await opened(site)
    await site.settled()

    await pull.command("/cancel-ci")

    await reached(site, lambda: jobs_of(site)["pack"].run.conclusion == "cancelled")
    await pull.check("cancelled")


async def test_a_job_behind_a_closed_optional_gate_is_left_out_until_it_opens(site, adopt, machine):
    await adopt(workflow({"test": job(), "test-big": job("h100-2")}))
    pull = await opened(site)
    for _ in range(2):
        runner = await machine.listen()
        if (await runner.take()).state == "admitted":
            await runner.end()
    await pull.check("success", says="| `test-big` | ➖ off | Needs the label run-ci-extra.")

    await pull.command("/run-ci-extra")

    assert await machine.run_job("failure") == "test-big"
    await pull.check("failure")


async def test_a_job_lost_behind_a_refused_optional_one_is_no_pass(site, adopt, machine):
    await adopt(workflow({"test-big": job("h100-2"), "test": job(needs="test-big")}))
    pull = await opened(site)

    await machine.refusal()

    await pull.check("failure", says="was skipped")


async def test_a_job_whose_gpu_broke_runs_again_elsewhere(site, adopt, start_machine):
    await adopt(TEST)
    pull = await opened(site)
    runner = await (await start_machine("sick")).start_job()
    runner_jobs.finish_job(site.github.state, runner.taken.job, "failure")
    await site.settled()
    assert (await pull.check()).state == "in_progress"  # The probe is still to come.

    await runner.report(Outcome.MACHINE_FAULT, "Xid 79.")
    await (await start_machine("sound")).run_job()

    await pull.check(
        "success", says="Earlier the machine sick (GPU 0) failed, not this commit: Xid 79."
    )


async def test_machine_faults_are_retried_only_twice(site, adopt, machine):
    await adopt(TEST, NO_WAITING)
    pull = await opened(site)
    for _ in range(3):
        await (await machine.start_job()).end("failure", Outcome.MACHINE_FAULT, "Xid 79.")
    await pull.check("action_required", says="could not be run")

    await pull.command("/rerun-failed-ci")

    await machine.run_job()
    await pull.check("success")


async def test_a_maintainer_can_accept_a_served_jobs_failure(site, adopt, machine):
    await adopt(TEST, NO_WAITING)
    pull = await opened(site)
    await machine.run_job("failure")
    await pull.check("failure")

    await pull.command("/override-ci test broken on main", by="admin")

    await pull.check("success", says="Accepted by admin")


async def test_a_pass_on_another_runner_does_not_count_behind_a_closed_gate(site, adopt):
    await adopt(TEST)
    state = site.github.state
    runner_jobs.add_runner(state, "acme", "old", ["self-hosted", "h100-1"])
    pull = await site.open_pull_request({"kernel.py": "1"})

    runner_jobs.finish_job(state, runner_jobs.take_job(state, "old").job)
    await site.settled()
    assert (await pull.check()).state == "action_required"

    await pull.command("/run-ci")
    await pull.check("success")


async def test_a_refused_job_is_not_rerun_when_the_label_starts_a_newer_run(site, adopt, machine):
    await adopt(workflow({"test": job()}, on={"pull_request": {"types": ["opened", "labeled"]}}))
    pull = await site.open_pull_request({"kernel.py": "1"})
    await machine.refusal()

    await pull.command("/run-ci")
    await machine.run_job()

    await pull.check("success")
    await site.settled()
    assert requests_to(site, "rerun-failed-jobs") == []


async def test_a_pushs_check_lists_its_jobs(site, adopt, machine):
    await adopt(workflow({"test": job()}, on="push"), NO_WAITING + "on: [push]\n")
    await machine.run_job("failure")

    await site.check(
        await site.git("rev-parse", "main"), "failure", name="flopgate (push)", says="| `test` |"
    )


async def test_a_job_that_passes_as_its_gate_closes_is_not_run_again(site, adopt, machine):
    await adopt(TEST)
    pull = await opened(site)
    runner = await machine.start_job()
    await pull.unlabel("run-ci")
    await site.settled()
    with pytest.raises(CancelledByServerError):
        await runner.end("success")
    await site.settled()
    assert (await pull.check()).state == "action_required"

    await pull.command("/run-ci")

    await pull.check("success")
    assert jobs_of(site)["test"].run_attempt == 1


async def test_a_skipped_job_is_no_reason_to_rerun_the_passed_ones(site, adopt, machine):
    await adopt(
        workflow({"test": job(), "test-2": job(needs="test"), "test-3": job(needs="test-2")})
    )
    pull = await opened(site)
    await machine.run_job()
    await machine.run_job("failure")
    await pull.check("failure")
    await site.settled()

    await pull.command("/rerun-failed-ci")

    assert [await machine.run_job(), await machine.run_job()] == ["test-2", "test-3"]
    await pull.check("success")


async def test_a_newer_run_that_skips_a_failed_job_does_not_erase_the_failure(site, adopt, machine):
    labelled = {"pull_request": {"types": ["opened", "labeled"]}}
    # With reruns, a run that began in the label's own second would start over.
    no_reruns = PIPELINE.replace(", rerun-workflows: [gpu.yml]", "")
    await adopt(workflow({"test": job(), "test-cpu": job("elsewhere")}, on=labelled), no_reruns)
    pull, state = await site.open_pull_request({"kernel.py": "1"}), site.github.state
    await machine.refusal()
    runner_jobs.finish_job(state, jobs_of(site)["test-cpu"], "failure")

    await pull.command("/run-ci")
    runner_jobs.finish_job(state, jobs_of(site, 1)["test-cpu"], "skipped")
    await machine.run_job()

    await pull.check("failure", says="The check test")


async def test_a_job_that_skipped_itself_for_want_of_the_label_is_run(site, adopt, machine):
    await site.restart_server(actions_hold_seconds=3600)
    await adopt(workflow({"test": job(), "test-full": job("elsewhere")}))
    pull, state = await site.open_pull_request({"kernel.py": "1"}), site.github.state
    runner_jobs.finish_job(state, jobs_of(site)["test-full"], "skipped")
    await site.settled()

    await pull.command("/run-ci")
    await reached(site, lambda: jobs_of(site)["test"].run_attempt == 2)
    await machine.run_job()
    runner_jobs.finish_job(state, jobs_of(site)["test-full"], "failure")

    await pull.check("failure")
    assert requests_to(site, "generate-jitconfig") == [201]


async def test_a_held_leg_is_refused_without_gpus_and_only_after_the_admitted_ones(
    site, adopt, start_machine
):
    await site.restart_server(actions_hold_seconds=3600)
    await adopt(workflow({"test": job(), "test-big": job("h100-2")}))
    pull = await opened(site)
    await site.restart_server(actions_hold_seconds=0)
    machine = await start_machine(gpus=1)
    admitted = await machine.start_job()
    await pull.check("in_progress")
    assert await queue_view(site.services.store, site.services.clock()) == []

    await admitted.end()
    refusing = await machine.listen()

    assert (refusing.assignment.gpus, (await refusing.take()).state) == ([], "refused")
    await pull.check("success")


async def test_a_pull_request_that_shares_its_head_gets_its_own_rerun(site, adopt, machine):
    await adopt(TEST)
    await site.push({}, "release", start="main")
    pull = await site.open_pull_request({"kernel.py": "1"})
    await machine.refusal()
    body = {"title": "The same", "head": pull.branch, "base": "release"}
    other = await site.api("POST", "pulls", body, by="writer")
    await machine.refusal()
    await site.api("PATCH", f"pulls/{other['number']}", {"state": "closed"})

    await pull.command("/run-ci")
    await machine.run_job()

    await pull.check("success")


async def test_a_failure_that_a_newer_run_has_made_good_does_not_stay(site, adopt, machine):
    await adopt(workflow({"test": job()}, on={"pull_request": {"types": ["labeled"]}}))
    pull = await opened(site)
    await machine.run_job("failure")
    await pull.check("failure")

    await pull.label("run-ci-extra")
    await machine.run_job()

    await pull.check("success")
