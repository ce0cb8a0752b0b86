"""Served jobs break and heal the default branch, and a scheduled workflow."""

import pytest

from bot.devtools.fake_github import workflow_runs
from bot.devtools.fake_github.triggers import DEFAULT_REF, default_workflows
from bot.devtools.fake_github.workflows import Trigger
from bot.operations.base import Operator
from bot.operations.runs import rerun_run
from tests.support.receiver import delivered, outbox_rows, receiving, subscribe
from tests.support.served import PIPELINE, job, workflow


async def start_schedule(site):
    state = site.github.state
    [repository] = [each for each in state.repositories if each.full_name == site.access.repo]
    found, actor = await default_workflows(state, repository), state.account("admin")
    [definition] = [file for file in found.files.values() if "schedule" in file.events]
    trigger = Trigger.at(repository, DEFAULT_REF, found.commit, "schedule", actor, {})
    workflow_runs.start(state, repository, definition, trigger)


@pytest.mark.slow
async def test_a_commit_without_the_workflow_heals_nothing_and_a_schedule_stands_apart(
    site, adopt, machine
):
    async with receiving() as receiver:
        await subscribe(site, receiver, "default-branch", "schedule")
        files = workflow({"test": job()}, on={"push": None, "schedule": None})
        await adopt(files, PIPELINE.partition("jobs:\n")[0] + "on: [push]\n")
        broken = await site.git("rev-parse", "main")
        await machine.run_job("failure")
        await site.until(lambda: outbox_rows(site))
        sha = await site.push(workflow({"test": job()}, on={"schedule": None}))
        await site.check(sha, "success", name="flopgate (push)")
        await start_schedule(site)
        await machine.run_job("failure")
        await delivered(site, 2)

    assert [title.partition(": ")[2] for title in receiver.titles] == [
        f"main is broken at {broken[:7]}",
        f"the scheduled workflow gpu.yml is broken at {sha[:7]}",
    ]


@pytest.mark.slow
async def test_the_badge_is_failing_until_the_rerun_has_passed(site, adopt, machine):
    async def badge_after(*states):
        await site.check(await site.git("rev-parse", "main"), *states, name="flopgate (push)")
        return await site.page(f"{site.access.bot_url}/badge/{site.access.repo}.svg")

    files = workflow({"test": job()}, on="push")
    await adopt(files, PIPELINE.partition("jobs:\n")[0] + "on: [push]\n")
    await machine.run_job()
    assert ">passing<" in await badge_after("success")
    sha = await site.push({"a.py": ""})
    await machine.run_job("failure")
    check = await site.check(sha, "failure", name="flopgate (push)")
    link = (await site.api("GET", f"check-runs/{check.id}"))["details_url"]

    await rerun_run(site.services, Operator("ada", "cli"), int(link.rpartition("/")[2]))

    assert ">failing<" in await badge_after("queued", "in_progress")
    await machine.run_job()
    assert ">passing<" in await badge_after("success")
