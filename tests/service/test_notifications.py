"""Notifications, from their causes to a receiver on loopback."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, text

from bot.engine.background.outbox import run_outbox
from bot.engine.background.redis_wakeup import redis_at
from bot.engine.background.retention import delete_before
from bot.engine.notifications import sender
from bot.engine.notifications.delivery import LEASE_SECONDS, deliver
from bot.fleet.alerts import LASTING_SECONDS, OVER_SECONDS, FleetAlerts
from bot.fleet.placements import ONLINE_SECONDS
from bot.model.notifications import Message, NotificationEvent
from bot.operations.base import Operator
from bot.operations.runs import rerun_run
from bot.protocol import GpuHealth, Health
from bot.service import in_background
from bot.store.errors import FullError
from bot.store.tables import audit_log, destinations
from tests.service.pipelines import CHANGE, job, pipeline
from tests.support.api import api_token, remote
from tests.support.fleet import offer_of
from tests.support.processes import flopgate_in_thread, free_port, redis_server
from tests.support.receiver import delivered, outbox_rows, receiving, subscribe

PUSH, SCHEDULE = "flopgate (push)", "flopgate (schedule)"
JUNIT = '<testsuite><testcase name="@here &lt;!channel&gt;"><failure/></testcase></testsuite>'


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver


async def notify(env, *arguments, exit_code=0, stdin=None):
    result = await flopgate_in_thread("notify", *arguments, env=env, stdin=stdin)
    assert result.exit_code == exit_code and "dummy" not in result.output, result.output
    return result.output


async def failure_of(world):
    repository = await world.stored_repository()
    async with world.services.store.transaction() as tx:
        return (await tx.destinations.of(repository.id))[0].failure


async def put_in_outbox(world, *titles):
    async with world.services.store.transaction() as tx:
        for title in titles:
            message = Message(level="info", title=title, body="text", page=None)
            await tx.outbox.add(NotificationEvent.SCHEDULE, title, message, world.services.clock())


@pytest.mark.core
@pytest.mark.slow
async def test_main_breaks_and_heals_with_one_message_each(repo, receiver):
    name = repo.access.repo
    await notify(repo.environment, "add", name, receiver.url)
    jobs = pipeline(
        job("unit", "! cp failures.xml report.xml", junit="report.xml", paths="failures.xml"),
        job("slow", "hold; test ! -e failures.xml", paths="failures.xml"),
        top="on: {pull_request: , push: }",
    )

    broken = await repo.configure(jobs, {"failures.xml": JUNIT})
    await repo.check(broken, "failure", name=PUSH)
    assert await outbox_rows(repo) == []
    repo.release()
    await delivered(repo, 1)

    [message] = receiver.messages
    assert (message["type"], message["title"]) == (
        "failure",
        f"{name}: main is broken at {broken[:7]}",
    )
    *lines, link = message["message"].replace("\N{ZERO WIDTH SPACE}", "^").splitlines()
    assert lines[0::3] == ["Failed:", f"Commit {broken}, pushed by admin"]
    assert "• unit: @^here ‹!channel›" in lines and any("• slow: " in line for line in lines)
    assert broken[:7] in await repo.page(link)

    await repo.check(await repo.push({"README": ""}), "success", name=PUSH)
    pull = await repo.open_pull_request({"failures.xml": None})
    await pull.check("success")
    await pull.check("success", name=PUSH)
    await rerun_run(repo.services, Operator("ada", "cli"), int(link.rpartition("/")[2]))
    await repo.noted("slow", times=4)
    await repo.settled()
    fixed = await repo.push({"failures.xml": None})
    await delivered(repo, 2)

    assert receiver.titles[1:] == [f"{name}: main passes again at {fixed[:7]}"]


@pytest.mark.slow
async def test_a_rerun_of_the_fix_does_not_bring_the_break_back(repo, receiver):
    await subscribe(repo, receiver, "default-branch")
    unit = job("unit", "test ! -e bad", paths="bad")
    await repo.configure(pipeline(unit, top="on: push"), {"bad": ""})
    await delivered(repo, 1)
    fixed = await repo.push({"bad": None})
    await delivered(repo, 2)
    await repo.stop_runner()

    await rerun_run(repo.services, Operator("ada", "cli"), 2)
    await repo.check(fixed, "queued", name=PUSH)
    await repo.check(await repo.push({"README": ""}), "success", name=PUSH)

    assert len(await outbox_rows(repo)) == 2
    assert ">passing<" in await repo.page(f"{repo.access.bot_url}/badge/{repo.access.repo}.svg")


@pytest.mark.slow
async def test_each_schedule_and_the_pushes_have_a_status_of_their_own(repo, receiver):
    await subscribe(repo, receiver, "schedule")
    due = datetime.now(UTC) + timedelta(hours=2)
    cron = f"{due.minute} {due.hour} * * *"
    entries = ", ".join(f"{{cron: '{cron}', inputs: {{code: {code}}}}}" for code in "ba")
    top = f"on: {{push: , schedule: [{entries}]}}\n"
    top += "inputs: {code: {type: choice, options: [c, b, a]}}"
    sha = await repo.configure(pipeline(job("test", "note; test ${{ inputs.code }} = a"), top=top))
    await repo.check(sha, "failure", name=PUSH)

    repo.clock_offset = 2 * 3600
    await repo.sweep()
    await repo.noted("test", times=3)
    await repo.check(sha, "success", name=SCHEDULE)
    await repo.settled()

    await delivered(repo, 1)
    assert receiver.titles == [f"{repo.access.repo}: the schedule {cron} is broken at {sha[:7]}"]


@pytest.mark.core
@pytest.mark.slow
async def test_a_bad_receiver_holds_up_no_other_and_a_restart_loses_nothing(
    idle_repo, receiver, errors, monkeypatch
):
    repo = idle_repo
    async with receiving(status=None) as bad:
        await subscribe(repo, bad, "schedule")
        await subscribe(repo, receiver, "schedule")
        monkeypatch.setattr(sender, "SEND_SECONDS", 600)
        await put_in_outbox(repo, "first", "second", "first")
        await bad.asked(repo)
        await delivered(repo, 2, destination=2)
        assert (receiver.titles, bad.requests) == (["first", "second"], 1)
        assert "notifications_pending 2.0" in await repo.page(f"{repo.access.bot_url}/metrics")

        bad.status = 500
        await repo.restart_server()
        await repo.until(lambda: failure_of(repo))
        bad.status, repo.clock_offset = 200, 4
        await delivered(repo, 2)

    assert bad.titles == ["first", "second"]
    shown = await notify(repo.environment, "list", repo.access.repo, "--json")
    assert "error=500" in json.loads(shown)["destinations"][0]["failure"]
    assert "notification put off" in str(errors) and "dummy" not in str(errors)


async def test_a_dead_processes_message_is_taken_over_and_given_up_after_a_day(
    idle_repo, receiver, monkeypatch
):
    repo, receiver.status = idle_repo, None
    await repo.restart_server(tick_seconds=3600)
    await subscribe(repo, receiver, "schedule")
    services, now = repo.services, repo.services.clock()
    async with services.store.transaction() as tx:
        message = Message(level="info", title="title", body="text", page=None)
        await tx.outbox.add(NotificationEvent.SCHEDULE, "key", message, now)
        lost = await tx.outbox.take(1, now, LEASE_SECONDS)
        assert await tx.outbox.due(now + LEASE_SECONDS - 1) == []
        assert await tx.outbox.take(1, now + LEASE_SECONDS - 1, LEASE_SECONDS) is None

    monkeypatch.setattr(sender, "SEND_SECONDS", 1)
    repo.clock_offset = 86_400
    await deliver(services, 1)

    async with services.store.transaction() as tx:
        await tx.outbox.end_try(lost, now)
    assert await failure_of(repo) == "There was no answer in 1 seconds."
    await delivered(repo, 1)
    await delete_before(now + 1, services)
    assert len(await outbox_rows(repo)) == 1
    await delete_before(now + 86_401, services)
    assert await outbox_rows(repo) == []


async def test_a_damaged_row_holds_up_no_other(idle_repo, receiver):
    repo = idle_repo
    await repo.restart_server(tick_seconds=3600)
    for _ in range(2):
        await subscribe(repo, receiver, "schedule")

    async with repo.services.store.engine.begin() as connection:
        await connection.execute(text("UPDATE destinations SET events = '{' WHERE id = 2"))
    await put_in_outbox(repo, "first")
    async with repo.services.store.engine.begin() as connection:
        await connection.execute(text("UPDATE outbox SET message = '{'"))
    await deliver(repo.services, 1)

    assert receiver.titles == ["A notification of Flopgate was lost"]


@pytest.mark.slow
async def test_two_workers_deliver_once_through_redis_and_go_on_without_it(idle_repo, receiver):
    repo, port = idle_repo, free_port()
    url = f"redis://127.0.0.1:{port}"
    async with redis_server(port) as redis_process:
        await repo.restart_server(redis_url=url)
        await subscribe(repo, receiver, "schedule")
        async with in_background(run_outbox(repo.services), run_outbox(repo.services)):
            async with redis_at(url) as redis, redis.monitor() as monitor:
                await put_in_outbox(repo, "first")
                started = "PSETEX arq:in-progress:flopgate:notifications:1 "
                while not (await monitor.next_command())["command"].startswith(started):
                    pass
            await delivered(repo, 1)
            redis_process.kill()
            await redis_process.wait()
            await put_in_outbox(repo, "second")
            await delivered(repo, 2)

    assert receiver.titles == ["first", "second"]


@pytest.mark.slow
async def test_each_problem_of_the_fleet_is_told_once(idle_repo, receiver):
    repo, fleet = idle_repo, idle_repo.services.fleet
    await subscribe(repo, receiver, "gpu-quarantined", "runner-gone", "no-runner")
    await repo.configure(pipeline(job("a", runs_on="[amd]"), job("b", runs_on="[amd]")))
    await (await repo.open_pull_request(CHANGE)).check("queued")
    for name in ("box", "resting"):
        async with repo.services.store.transaction() as tx:
            runner = await tx.runners.with_token(await tx.runners.register(name, ["*"]))
            await tx.runners.change(name, drained="Off." if name == "resting" else None)
        await fleet.begin_poll(runner, offer_of(2))
    sick = Health(gpus=[GpuHealth(id=gpu, state="sick", detail="Xid 79") for gpu in "01"])
    processes = [FleetAlerts(repo.services.store, repo.services.clock) for _ in range(2)]

    async def messages_after(seconds):
        repo.clock_offset += seconds
        for process in processes:
            await process.review()
        return len(await outbox_rows(repo))

    for _ in range(2):
        await fleet.report_health(runner, sick)
    await delivered(repo, 1)
    assert await messages_after(ONLINE_SECONDS) == 1
    assert await messages_after(LASTING_SECONDS) == 3
    await delivered(repo, 3)
    assert [await messages_after(OVER_SECONDS / 2) for _ in range(3)] == [3, 3, 3]

    bodies = {message["title"]: message["message"] for message in receiver.messages}
    assert "• GPU 0: Xid 79\n• GPU 1: Xid 79\nhttp" in bodies["resting: 2 GPUs are quarantined"]
    assert bodies["The runner box is gone"].endswith(f"{repo.access.bot_url}/fleet")
    assert bodies[f"{repo.access.repo}: no runner can take a"].startswith(
        "No runner matches: none has all of these labels.\nLabels: amd. GPUs: 0. Jobs waiting: 2."
    )


async def test_a_full_database_is_told_of_once_there_is_room(idle_repo, receiver):
    repo, store = idle_repo, idle_repo.services.store
    if store.engine.dialect.name != "sqlite":
        pytest.skip("only SQLite can be given a size")
    await subscribe(repo, receiver, "store-full")

    async def fill():
        async with store.engine.begin() as connection:
            await connection.exec_driver_sql("PRAGMA max_page_count = 1")
        with pytest.raises(FullError):
            async with store.transaction() as tx:
                await tx.runners.register("x" * 2**20, [])
        async with store.engine.begin() as connection:
            await connection.exec_driver_sql(f"PRAGMA max_page_count = {2**30}")
        await repo.until(is_waiting, lambda waiting: not waiting)

    async def is_waiting():
        return store.found_full.is_set()

    await fill()
    await fill()
    await delivered(repo, 1)

    assert receiver.titles == ["Flopgate's store is full"]
    assert "flopgate_store_full 1.0" in await repo.page(f"{repo.access.bot_url}/metrics")


@pytest.mark.slow
async def test_a_limited_token_manages_only_its_repositorys_events(idle_repo, receiver):
    repo, name = idle_repo, idle_repo.access.repo
    laptop = remote(repo, await api_token(repo, repositories=[name]))
    async with receiving() as operators:
        await subscribe(repo, operators, "store-full")
    await subscribe(repo, receiver, "schedule")

    for command in (("add", name, receiver.url, "--event", "all"), ("remove", name, "1")):
        assert "concerns the whole server" in await notify(laptop, *command, exit_code=1)
    assert "no destination 3" in await notify(laptop, "test", name, "3", exit_code=1)
    assert "no scheme slak" in await notify(laptop, "add", name, "slak://dummy", exit_code=2)
    added = await notify(laptop, "add", name, "-", "--event", "no-runner", stdin=receiver.url)
    receiver.status = 403
    refused = await notify(laptop, "test", name, "2", exit_code=1)

    assert added == "Destination 2, json://, gets no-runner.\n"
    assert "error=403" in refused and "error=403" in await notify(laptop, "list", name)
    await notify(laptop, "remove", name, "2")
    async with repo.services.store.engine.begin() as connection:
        rows = [(await connection.execute(select(t))).all() for t in (destinations, audit_log)]
    assert [row.id for row in rows[0]] == [1]
    assert [row.action.partition("-")[0] for row in rows[1][1:]] == ["add", "test", "remove"]
    assert "dummy" not in str([tuple(row) for some in rows for row in some])
