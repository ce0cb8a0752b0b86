"""`/api/v1`: its description, its tokens and its limits."""

import gzip
import json

import pytest
from jsonschema import Draft202012Validator
from sqlalchemy import select

from bot.store.tables import api_tokens, audit_log, command_events, pauses, runners, runs, secrets
from handlers.api import routes
from tests.service.pipelines import CHANGE, job, pipeline
from tests.support.api import DescribedApi, api_token
from tests.support.receiver import receiving

# Written out, so that a new operation, or a change of role, has to be thought about here too.
READ = [
    "list_runs",
    "show_run",
    "show_attempt",
    "read_log",
    "read_artifacts",
    "show_history",
    "show_fleet",
    "show_queue",
    "show_usage",
]
OPERATE = [
    "start_run",
    "bisect_branch",
    "cancel_run",
    "rerun_run",
    "pause_repository",
    "resume_repository",
    "drain_runner",
    "quarantine_gpus",
    "restore_runner",
]
BUILD = job("build", "echo built | tee out.txt", artifacts="[out.txt]")


async def finished(api, token, run_id):
    return await api.world.until(
        lambda: api.ok(token, "show_run", run_id=run_id), lambda shown: shown["finished"]
    )


async def stored(world):
    """All that operations change."""
    wanted = [select(each) for each in (audit_log, command_events, secrets, pauses)]
    wanted += [select(api_tokens.c.token_hash), select(runs.c.id)]
    wanted += [select(runners.c.token_hash, runners.c.drained, runners.c.records)]
    async with world.services.store.engine.begin() as connection:
        return [sorted(map(str, await connection.execute(each))) for each in wanted]


@pytest.mark.core
async def test_every_operation_does_as_the_description_says(idle_repo):
    repo, name = idle_repo, idle_repo.access.repo
    await repo.start_runner(gpus=2)
    before = await repo.push({})
    sha = await repo.configure(pipeline(BUILD, job("rocm", runs_on="[amd]")))
    api, token = await DescribedApi.of(repo), await api_token(repo)

    async def ok(operation_id, /, **arguments):
        return await api.ok(token, operation_id, **arguments)

    run_id = (await ok("start_run", repo=name))["id"]
    await repo.check(sha, name="flopgate (manual)", says="1 passed")
    assert [row["job"] for row in await ok("show_queue")] == ["rocm"]
    await ok("cancel_run", run_id=run_id)
    assert (await finished(api, token, run_id))["run"]["verdict"] == "cancelled"
    [listed] = (await ok("list_runs", repo=name, verdict="cancelled", sha=sha[:7], limit=1))["runs"]
    assert (listed["id"], listed["event"], listed["sha"]) == (run_id, "workflow_dispatch", sha)
    await ok("rerun_run", run_id=run_id, jobs=["bu*"])
    jobs = {each["name"]: each for each in (await finished(api, token, run_id))["jobs"]}
    [_, attempt], [_] = jobs["build"]["attempts"], jobs["rocm"]["attempts"]
    assert (await ok("show_attempt", attempt_id=attempt["id"]))["state"] == "passed"
    log = await ok("read_log", attempt_id=attempt["id"])
    assert (
        b"\nbuilt\n" in log and await ok("read_log", attempt_id=attempt["id"], offset=5) == log[5:]
    )
    assert await ok("read_log", attempt_id=attempt["id"], offset=2**70) == b""
    assert b"built\n" in gzip.decompress(await ok("read_artifacts", attempt_id=attempt["id"]))
    assert (await ok("show_history", repo=name))["series"] == []
    assert (await ok("show_usage", days=1))["gpu_hours"] == 0
    trial = await ok("bisect_branch", repo=name, job="rocm", good=before)
    assert (await ok("show_run", run_id=trial["id"]))["bisection"]["bad"] == sha

    assert await ok("quarantine_gpus", runner="box", gpus=["1"]) == ["sim-1"]
    assert await ok("drain_runner", runner="box", reason="A new driver.") in (0, 1)
    await ok("pause_repository", repo=name.upper())
    fleet = await ok("show_fleet")
    assert (fleet["runners"][0]["state"], list(fleet["paused"])) == ("drained", [name])
    await ok("restore_runner", runner="box")
    await ok("resume_repository", repo=name)

    await ok("set_secret", repo=name, name="hf", value="dummy", forks=True)
    assert await ok("list_secrets", repo=name) == [{"name": "HF", "open_to_forks": True}]
    assert await ok("reencrypt_secrets") == {"changed": 0, "unreadable": []}
    await ok("remove_secret", repo=name, name="hf")
    async with receiving() as receiver:
        added = await ok("add_destination", repo=name, url=receiver.url)
        await ok("send_test_message", repo=name, number=added["id"])
    [listed] = await ok("list_destinations", repo=name)
    assert listed["delivered_at"] and listed["address"] == f"json://127.0.0.1:{receiver.port}"
    assert receiver.titles == [f"{name}: a test of Flopgate's notifications"]
    await ok("remove_destination", repo=name, number=added["id"])
    odd = "rack 1/{gpu}?#%2F"
    await ok("create_token", runner=odd, repositories=["acme/*"])
    assert [each["runner"] for each in await ok("list_tokens")] == ["box", odd]
    assert (await ok("rotate_token", runner=odd, hours=1))["token"].startswith("fg_")
    await ok("revoke_previous_token", runner=odd)
    await ok("revoke_token", runner=odd)
    await ok("create_api_token", name="ci", role="read", days=1)
    assert [each["name"] for each in await ok("list_api_tokens")] == ["admin", "ci"]
    await ok("revoke_api_token", name="ci")

    changes = [e["what"] for e in await ok("read_audit_log", repo=name) if e["who"] == "admin"]
    assert len(changes) == sum(method != "get" for method, _, _ in api.operations.values())
    assert api.succeeded == api.operations.keys()
    for schema in api.description["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


async def test_a_wrong_or_weak_token_is_told_why_and_changes_nothing(repo):
    await repo.configure(pipeline(BUILD))
    await (await repo.open_pull_request(CHANGE)).check("success")
    api, name, admin = await DescribedApi.of(repo), repo.access.repo, await api_token(repo)
    attempt_id = (await api.ok(admin, "show_run", run_id=1))["jobs"][0]["attempts"][0]["id"]
    read, operate = await api_token(repo, "read"), await api_token(repo, "operate")
    other = await api_token(repo, name="other", repositories=["acme/other", "labs/*"])
    expired = await api_token(repo, name="old", days=1e-9)
    revoked = await api_token(repo, name="gone")
    await api.ok(admin, "revoke_api_token", name="gone")
    of_runner = await repo.runner_token("spare")
    before = await stored(repo)
    known = {"repo": name, "run_id": 1, "attempt_id": attempt_id, "runner": "box", "name": "admin"}
    known |= {"value": "dummy", "role": "admin", "url": "json://127.0.0.1:1", "number": 1}
    known |= {"job": "build"}

    for operation_id, (_, _, operation) in api.operations.items():
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        names = [e["name"] for e in operation["parameters"] if e["required"] or e["name"] == "repo"]
        given = {each: known[each] for each in names + body.get("schema", {}).get("required", [])}
        refusals = [
            (None, 401, "Send an API token"),
            (revoked, 401, "has been revoked"),
            (of_runner, 401, "no API token"),
            (expired, 401, "The token old expired on 20"),
        ]
        if operation_id not in READ:
            refusals.append((read, 403, "has the role read, and this needs"))
        if operation_id not in READ + OPERATE:
            refusals.append((operate, 403, "has the role operate, and this needs admin"))
        if operation_id not in ("show_fleet", "show_queue"):
            refusals.append((other, 403, "is limited to acme/other, labs/*"))
        for token, status, cause in refusals:
            answer = await api.call(token, operation_id, **given)
            assert answer[0] == status and cause in answer[1]["error"], (operation_id, answer)

    assert await stored(repo) == before
    assert admin not in str(before)
    for operation_id in ("list_runs", "show_fleet", "show_queue", "show_usage"):
        assert "acme" not in json.dumps(await api.ok(other, operation_id))
    own = await api_token(repo, name="own", repositories=["ACME/*"])
    assert len((await api.ok(own, "list_runs"))["runs"]) == 1
    assert await api.ok(own, "read_audit_log", repo=name) == []


async def test_an_operator_can_neither_start_nor_rerun_what_nobody_approved(repo):
    await repo.configure(pipeline(job("lint"), job("test", gate="ci")))
    pull = await repo.open_pull_request(CHANGE, by="outsider")
    await pull.check("action_required")
    api, token = await DescribedApi.of(repo), await api_token(repo, "operate")

    for ref in (pull.sha, pull.sha[:10], "refs/pull/1/head", "pull/1/head"):
        status, answer = await api.call(token, "start_run", repo=repo.access.repo, ref=ref)
        assert status == 403 or (status == 400 and "pull" in ref), answer
    for jobs in ([], ["lint"], ["*"]):
        assert (await api.call(token, "rerun_run", run_id=1, jobs=jobs))[0] in (400, 409)

    await repo.settled()
    assert not repo.notes()
    assert (await finished(api, token, 1))["run"]["verdict"] == "held"


async def test_a_rerun_takes_a_job_id_and_is_refused_if_it_would_do_nothing(repo):
    legs = job("test", strategy="{matrix: {n: [1, 2]}}")
    sha = await repo.configure(pipeline(legs, job("rocm", runs_on="[amd]"), top="on: push"))
    await repo.check(sha, name="flopgate (push)", says="2 passed")
    api, token = await DescribedApi.of(repo), await api_token(repo, "operate")

    status, answer = await api.call(token, "rerun_run", run_id=1)
    assert status == 409 and "is still going, and no job has failed" in answer["error"]

    await api.ok(token, "rerun_run", run_id=1, jobs=["test"])
    await repo.until(
        lambda: api.ok(token, "show_run", run_id=1),
        lambda shown: sorted(len(each["attempts"]) for each in shown["jobs"]) == [1, 2, 2],
    )


async def test_bad_requests_are_refused_with_the_cause(idle_repo, monkeypatch):
    repo, token = idle_repo, await api_token(idle_repo)
    api = await DescribedApi.of(repo)
    await repo.configure(pipeline(job("test")))

    async def send(method, path, body=b""):
        url, headers = f"{repo.access.bot_url}/api/v1{path}", {"Authorization": f"bearer {token}"}
        async with repo.session.request(method, url, data=body, headers=headers) as response:
            return f"{response.status} {json.dumps(await response.json())}"

    secret = b'{"repo": "acme/kernels", "value": %s}'
    start = b'{"repo": "acme/kernels", "ref": "%s"}'
    for request, answer in [
        (("GET", "/runs?limit=201"), 'less than or equal to 200", "argument": "limit"'),
        (("GET", "/runs?verdikt=failed"), '400 {"error": "Extra inputs are not permitted"'),
        (("GET", "/runs?author=%00&branch=%00"), '200 {"runs": []'),
        (("GET", "/runs?repo=kernels"), "404"),
        (("GET", "/usage?days=nan"), "400"),
        (("GET", f"/runs/{2**70}"), "There is no run"),
        (("GET", "/attempts/%00/log"), "There is no attempt"),
        (("PATCH", "/runs"), "has no such route"),
        (("POST", "/runs", b"{"), "The body is no JSON"),
        (("POST", "/runs", b"[" * 100_000), "The body is no JSON"),
        (("POST", "/runs", b"[]"), "must be a JSON object"),
        (("POST", "/runs"), 'Field required", "argument": "repo"'),
        (("POST", "/runs", start % b"../commits/main"), "there is no branch, tag or commit"),
        (("POST", "/runs", start % b"./main"), "there is no branch, tag or commit"),
        (("POST", "/runs", b" " * (routes.MAX_BODY_BYTES + 1)), "413"),
        (("PUT", "/secrets/A", secret % b'"\\ud800"'), "The body is no JSON"),
        (("PUT", "/secrets/A", secret % b'["dummy"]'), 'valid string", "argument": "value"}'),
        (("PUT", "/secrets/1", secret % b'"dummy"'), "no digit first"),
        (("POST", "/tokens", b'{"name": "admin", "role": "read"}'), "409"),
    ]:
        assert answer in await send(*request), request

    other = await api_token(repo, "read")
    monkeypatch.setattr(routes, "MAX_REQUESTS_PER_MINUTE", 2)
    repo.clock_offset += 60 - repo.services.clock() % 60
    statuses = [(await api.call(each, "show_queue"))[0] for each in (token, token, token, other)]
    repo.clock_offset += 60
    assert (statuses, await api.ok(token, "show_queue")) == ([200, 200, 429, 200], [])
