"""Just-in-time runners: their registration, their place in the fleet, and what they leave."""

from random import Random

import pytest

from bot.devtools.fake_github import runner_jobs
from bot.devtools.sandbox.environment import allow_runners
from bot.engine.served import registrations
from bot.fleet.views import fleet_view, queue_view, usage_view
from bot.github.client import GitHubError
from bot.github.manifest import manifest
from bot.protocol import Outcome
from bot.runner.errors import CancelledByServerError, MachineError
from tests.support.actions import later, requests_to
from tests.support.served import PIPELINE, job, jobs_of, nothing_registered, reached, workflow

TEST = workflow({"test": job()})


async def opened(site, name="kernel.py"):
    pull = await site.open_pull_request({name: "1"})
    await pull.command("/run-ci")
    return pull


async def queue(site):
    return await queue_view(site.services.store, site.services.clock())


async def test_actions_jobs_and_native_ones_share_the_gpus_and_the_pages(
    site, adopt, start_machine
):
    native = "  native: {gate: ci, runs-on: [gpu], gpus: 1, steps: [{run: 'true'}]}\n"
    await adopt(TEST, PIPELINE + native)
    pull = await opened(site)
    rows = await site.until(lambda: queue(site), lambda rows: len(rows) == 2)
    assert {(row.job, row.subject) for row in rows} == {("test", "#1"), ("native", "#1")}
    await site.settled()

    machine = await start_machine(gpus=2)
    both = [await machine.claim(), await machine.claim()]

    assert {gpu.id for each in both for gpu in each.assignment.gpus} == {"0", "1"}
    store, now = site.services.store, site.services.clock()
    [view] = (await fleet_view(store, now)).runners
    assert {each.job for each in view.jobs} == {"test", "native"}
    [usage] = (await usage_view(store, 0, now + 3600)).by_pull_request
    assert (usage.name, usage.attempts) == (f"#{pull.number}", 2)
    served = next(each for each in view.jobs if each.job == "test")
    assert "Actions run" in await site.page(
        f"{site.access.bot_url}/attempts/{served.attempt_id}/log?format=html"
    )


@pytest.mark.parametrize("gpus", [0, 4])
async def test_by_default_a_job_has_the_whole_machine(site, adopt, start_machine, gpus):
    await adopt(workflow({"test": job("whole")}))
    await opened(site)

    runner = await (await start_machine(gpus=gpus)).claim()

    assert (len(runner.assignment.gpus), runner.assignment.task.job.exclusive) == (gpus, True)


async def test_a_runner_of_the_first_release_is_given_no_actions_job(site, adopt):
    await adopt(TEST)
    await site.start_runner(gpus=1)
    pull = await opened(site)

    await pull.check("queued", says="takes no Actions jobs (it needs --actions)")


@pytest.mark.parametrize(
    ("level", "path"), [("repository", "/repos/acme/"), ("organisation", "/orgs/acme/")]
)
async def test_a_permission_that_is_granted_later_is_used_at_once(
    site, adopt, machine, level, path
):
    site.github.state.set_permissions("acme", manifest().default_permissions)
    await adopt(TEST)
    pull = await opened(site)
    runner = await machine.claim()
    with pytest.raises(MachineError, match="needs the permission") as refusal:
        await runner.client.jit_config()
    await runner.report(Outcome.MACHINE_FAULT, refusal.value.reason)
    await pull.check("queued", says="The App may not register runners")

    allow_runners(site.github, level)
    await machine.run_job()

    await pull.check("success")
    [registration] = [e for e in site.github.exchanges if e.path.endswith("generate-jitconfig")]
    assert path in registration.path


async def test_a_job_that_asks_only_for_a_group_is_served_in_it(site, adopt, machine):
    state = site.github.state
    for name in ("a100", "h100"):
        state.runners.add_group(state.account("acme"), name, allows_public_repositories=True)
    entries = "version: 1\nactions-runners: [{group: a100, gpus: 1}, {group: h100, gpus: 1}]\n"
    await adopt(workflow({"test": job(**{"runs-on": {"group": "h100"}})}), entries)
    pull = await site.open_pull_request({"kernel.py": "1"})
    wrong = await machine.listen()
    assert runner_jobs.take_job(state, wrong.name) is None

    await later(site, 61)
    await machine.run_job()

    await pull.check("success")
    await nothing_registered(site)


async def test_a_runner_whose_job_another_took_is_removed_and_stopped(site, adopt, machine):
    await adopt(TEST)
    pull, state = await opened(site), site.github.state
    runner = await machine.listen()

    runner_jobs.add_runner(state, "acme", "old", ["self-hosted", "h100-1"], ephemeral=True)
    taken = runner_jobs.take_job(state, "old")

    with pytest.raises(CancelledByServerError):
        await site.until(runner.client.renew)
    assert state.runners.named(runner.name) is None
    await pull.check("in_progress", says="a runner that is not Flopgate")
    runner_jobs.finish_job(state, taken.job)
    await pull.check("success")


async def test_runners_that_take_each_others_jobs_are_booked_to_them(site, adopt, machine):
    await adopt(TEST)
    pulls = [await opened(site), await opened(site, "other.py")]
    first, second = await machine.listen(), await machine.listen()

    assert (await first.take(jobs_of(site, 1)["test"])).state == "admitted"
    await site.settled()
    assert (await second.take()).state == "admitted"
    await first.end("failure")
    await second.end()

    await pulls[0].check("success")
    await pulls[1].check("failure", says=f"(GPU {first.assignment.gpus[0].id})")
    assert requests_to(site, "generate-jitconfig") == [201, 201]
    assert await queue(site) == []


async def test_a_registration_whose_answer_was_lost_is_replaced(site, adopt, machine):
    await adopt(TEST)
    await opened(site)
    runner = await machine.listen()

    await runner.client.jit_config()

    assert [each.name for each in site.github.state.runners.registered.values()] == [runner.name]
    assert (await runner.take()).state == "admitted"


async def test_a_burst_of_registrations_does_not_hold_up_the_hooks(
    site, adopt, machine, monkeypatch
):
    monkeypatch.setattr(registrations, "REGISTRATIONS_PER_MINUTE", 2)
    await adopt(workflow({f"test-{n}": job() for n in range(3)}))
    await opened(site)
    first, _, third = await machine.listen(), await machine.listen(), await machine.claim()
    async with site.services.store.transaction() as tx:
        attempt = await tx.attempts.get(third.assignment.attempt_id)

    with pytest.raises(GitHubError, match="paced"):
        await registrations.register(site.services, attempt)

    assert (await first.take()).state == "admitted"
    await later(site, 60)
    await third.client.jit_config()
    assert requests_to(site, "generate-jitconfig") == [201, 201, 201]


async def test_a_machine_that_dies_while_idle_leaves_no_registration(site, adopt, start_machine):
    await adopt(TEST)
    pull, machine = await opened(site), await start_machine()
    dead = await machine.listen()

    machine.holding.clear()  # It comes back with nothing.
    await machine.run_job()

    await pull.check("success")
    await nothing_registered(site)
    assert dead.taken is None


async def test_a_job_whose_machine_died_runs_again(site, adopt, machine):
    await adopt(TEST)
    pull = await opened(site)
    dead = await machine.start_job()

    machine.holding.clear()
    runner_jobs.lose_runner(site.github.state, dead.name)
    await machine.run_job()

    await pull.check("success", says="The runner restarted")
    await nothing_registered(site)


async def test_a_job_whose_runner_is_stopped_before_the_hook_runs_again(site, adopt, machine):
    await adopt(TEST)
    pull, stopped = await opened(site), await machine.listen()
    stopped.taken = runner_jobs.take_job(site.github.state, stopped.name)

    await stopped.end("cancelled", Outcome.MACHINE_FAULT, "It was killed.")
    await machine.run_job()

    await pull.check("success", says="It was killed.")


async def test_jobs_are_served_with_no_event_at_all(site, adopt, machine):
    await adopt(workflow({"test": job(), "test-more": job(needs="test")}))
    with site.github.webhooks.held():
        pull = await site.open_pull_request({"kernel.py": "1"})
        await pull.label("run-ci")
        await site.sweep()
        await machine.run_job()
        await machine.run_job()

        await pull.check("success")


@pytest.mark.parametrize("seed", range(3))
async def test_late_doubled_and_reordered_events_start_no_runner(site, adopt, machine, seed):
    await adopt(workflow({"test": job(), "test-more": job(needs="test")}))
    pull, webhooks = await opened(site), site.github.webhooks
    await machine.run_job()
    await machine.run_job()
    await pull.check("success")
    again = [each for each in webhooks.log if each.event.startswith("workflow_")] * 2
    Random(seed).shuffle(again)

    for delivery in again:
        await webhooks.send(delivery)
    await site.settled()

    assert await queue(site) == []
    assert (await pull.check()).state == "success"


async def test_a_runner_that_gets_no_job_is_tried_less_and_less_often(site, adopt, machine):
    await adopt(TEST)
    pull = await opened(site)
    for _ in range(2):
        await machine.listen()
        await later(site, 61)
        await nothing_registered(site)

    await pull.check("queued", says="GitHub gave its runner no job")
    assert await queue(site) == []
    await later(site, 11)
    await machine.run_job()
    await pull.check("success")


async def test_removing_the_entries_hands_the_jobs_back(site, adopt, machine):
    await adopt(workflow({"test": job(), "test-2": job()}))
    await opened(site)
    await machine.listen()

    await site.configure("version: 1\njobs: {gpu: {wait-for: ['test*']}}\n")

    await nothing_registered(site)
    await site.until(lambda: queue(site), lambda rows: not rows)
    assert await reached(site, lambda: runner_jobs.queued_jobs(site.github.state))


async def test_a_repository_without_entries_costs_no_request_for_its_runs(site):
    await site.configure("version: 1\njobs: {a: {steps: [{run: 'true'}]}}\n", TEST)
    await site.open_pull_request({"kernel.py": "1"})
    await site.sweep()
    await site.settled()

    assert [e.path for e in site.github.exchanges if e.by_app and "/actions/" in e.path] == []
