"""The page's health and the messages agree, on histories that are written into the store."""

from functools import partial
from secrets import token_hex

import pytest

from bot.engine import branch_history
from bot.engine.branch_history import pushes_of, schedules_of
from bot.engine.notifications.runs import RunFindings, notify_of_run
from bot.engine.services import ReconcileContext
from bot.model import CheckReport, EventKind, Phase, RefEvent, RunSpec, Verdict
from bot.pipeline.load import parse
from tests.policy.test_branch_health import DAY, summary
from tests.service.pipelines import job, pipeline
from tests.support.receiver import outbox_rows, receiving, subscribe

WINDOW = 3
SCHEDULES = "on: {schedule: [{cron: '0 0 * * 0'}, {cron: '0 * * * *'}]}"


@pytest.fixture
async def repo(idle_repo, monkeypatch):
    """With no ticks, it spends no process on delivering the outbox."""
    monkeypatch.setattr(branch_history, "MAX_BRANCH_RUNS", WINDOW)
    await idle_repo.restart_server(tick_seconds=3600)
    return idle_repo


@pytest.fixture
async def listen(repo):
    async with receiving() as receiver:
        yield partial(subscribe, repo, receiver, "default-branch", "schedule")


async def start(repo, schedule=None, day=0):
    repository, sha = await repo.stored_repository(), token_hex(20)
    event, now = EventKind.PUSH if schedule is None else EventKind.SCHEDULE, repo.services.clock()
    ref_event = RefEvent(branch="main", sha=sha, schedule=schedule)
    spec = RunSpec(head_sha=sha, base_branch="main", base_tip="", merge_base="", changed=[])
    async with repo.services.store.transaction() as tx:
        await tx.subjects.start(repository.id, event, sha, ref_event, now + DAY)
        subject_id = await tx.subjects.find(repository.id, event, sha)
        return await tx.runs.create(subject_id, spec, "", now + day * DAY)


async def report(repo, run, text):
    jobs = [summary(word) for word in text.split() if "=" in word]
    jobs = [each.model_copy(update={"key": f"{each.key}\t"}) for each in jobs]
    checks = [] if jobs else [CheckReport(name="", verdict=Verdict(text), title="", summary="")]
    findings = RunFindings(parse(pipeline(job("a"), top=SCHEDULES).encode()))
    async with repo.services.store.transaction() as tx:
        context = ReconcileContext(
            **vars(repo.services), subject=await tx.subjects.get(run.subject_id)
        )
        for each in jobs:
            if not (each.state.left_out or each.actions_url):
                await tx.attempts.add(run.id, each.ref, Phase.DONE, context.clock())
        await tx.runs.report(run.id, checks, jobs)
        await notify_of_run(tx, context, run.id, jobs, findings)


async def add_runs(repo, *texts, **options):
    for text in texts:
        await report(repo, await start(repo, **options), text)


async def outline(repo):
    """The states of the branch and the schedules, and each message's page and jobs."""
    repository = await repo.stored_repository()
    async with repo.services.store.transaction() as tx:
        histories = [await pushes_of(tx, repository), *await schedules_of(tx, repository)]
    told = [
        " ".join([row.message.page, *row.message.body.splitlines()[:-1]]).strip()
        for row in await outbox_rows(repo)
    ]
    return [each.health.state for each in histories], told


async def test_a_new_destination_gets_only_the_next_change(repo, listen):
    await add_runs(repo, "a=passed", "a=failed")
    await listen()
    await add_runs(repo, "a=failed")
    assert await outline(repo) == (["failing"], [])

    await add_runs(repo, "a=passed b=running", "a=passed b=cancelled")
    assert await outline(repo) == (["unknown"], [])
    await add_runs(repo, "a=passed b=passed", "invalid")

    states, told = await outline(repo)
    assert (states, told[0]) == (["failing"], "/runs/6 Fixed: • a")
    assert told[1].startswith("/runs/7 Failed: • (pipeline): ") and told[1].endswith("is invalid.")


@pytest.mark.core
async def test_a_failure_with_no_row_since_outlasts_the_latest_runs(repo, listen):
    await listen()
    await add_runs(repo, "served=failed served2=failed", "served2=passed")
    await add_runs(repo, *["b=passed"] * (WINDOW + 1))
    states, told = await outline(repo)
    assert (states, len(told)) == (["failing"], 1)

    await add_runs(repo, "served=passed b=passed")

    assert await outline(repo) == (["passing"], [*told, "/runs/7 Fixed: • served"])


async def test_a_switched_off_job_allows_no_green_until_another_break_has_healed(repo, listen):
    await listen()
    await add_runs(repo, "a=failed b=passed")
    await add_runs(repo, *["a=skipped b=passed"] * (WINDOW + 1), day=8)
    states, told = await outline(repo)
    assert (states, len(told)) == (["unknown"], 1)

    await add_runs(repo, "a=skipped b=failed", *["a=skipped b=passed"] * (WINDOW + 1), day=9)

    later = ["/runs/6 Failed: • b:", "/runs/7 Fixed: • b"]
    assert await outline(repo) == (["passing"], told + later)


async def test_a_superseded_runs_failure_is_told_though_the_next_run_is_cancelled(repo, listen):
    await listen()
    first = await start(repo)
    await report(repo, first, "a=failed b=running")
    async with repo.services.store.transaction() as tx:
        await tx.runs.supersede(first.subject_id, "A newer run.")

    await add_runs(repo, "a=cancelled b=cancelled")

    assert await outline(repo) == (["failing"], ["/runs/1 Failed: • a:"])


async def test_a_frequent_schedule_hides_no_rare_one(repo, listen):
    await listen()
    weekly = await start(repo, schedule=0)
    await add_runs(repo, *["a=passed"] * WINDOW, schedule=1)

    await report(repo, weekly, "a=failed")

    assert await outline(repo) == (["unknown", "failing", "passing"], ["/runs/1 Failed: • a:"])
