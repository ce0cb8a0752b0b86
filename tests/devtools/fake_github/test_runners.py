"""Registering self-hosted runners, and which of them gets which job."""

import hashlib

import pytest

from bot.devtools.fake_github import runner_jobs
from bot.devtools.fake_github.errors import ApiError
from bot.devtools.fake_github.runners import RunnerDownload
from tests.devtools.fake_github.actors import REPO, app_jwt, names
from tests.devtools.fake_github.self_hosted import (
    ONE_JOB,
    ORGANISATION_RUNNERS,
    REPOSITORY_RUNNERS,
    WORKFLOW,
    last_run,
    register,
    registration,
    states,
    with_runner_access,
)

LEVELS = pytest.mark.parametrize("level", [REPOSITORY_RUNNERS, ORGANISATION_RUNNERS])


@pytest.fixture
def app(app):
    return with_runner_access(app)


@LEVELS
async def test_a_runner_is_registered_found_and_deleted(bot, level):
    runner = (await register(bot, "one", ["h100"], level=level))["runner"]
    await register(bot, "two", level=level)

    assert [label["name"] for label in runner["labels"]] == ["h100"]
    assert (await bot.get(level, name="one"))["runners"] == [runner]
    assert await bot.get(f"{level}/{runner['id']}") == runner
    assert await bot.status("DELETE", f"{level}/{runner['id']}") == 204
    assert await bot.status("DELETE", f"{level}/{runner['id']}") == 404
    assert (await bot.get(level))["total_count"] == 1


@LEVELS
async def test_a_registration_is_checked(bot, level):
    await register(bot, "one", level=level)

    for body, status in [
        (registration("ONE"), 409),
        (registration("a/b"), 422),
        (registration("two", []), 422),
        (registration("two", map(str, range(101))), 422),
        (registration("two", group=7), 404),
        ({"name": "two", "labels": ["gpu"]}, 422),
    ]:
        assert await bot.status("POST", f"{level}/generate-jitconfig", body) == status


@pytest.mark.parametrize(
    ("level", "permission"),
    [
        (REPOSITORY_RUNNERS, "administration"),
        (ORGANISATION_RUNNERS, "organization_self_hosted_runners"),
    ],
)
async def test_each_level_needs_its_permission(github, client, install, writer, level, permission):
    async def statuses(caller):
        generate = caller.status("POST", f"{level}/generate-jitconfig", registration())
        return await caller.status("GET", level), await generate

    earlier = await install()
    github.state.set_permissions("acme", {"actions": "write"})
    assert await statuses(earlier) == await statuses(writer) == (403, 403)

    github.state.set_permissions("acme", {permission: "read"})
    reader = await install()
    github.state.set_permissions("acme", {permission: "write"})
    assert await statuses(reader) == (200, 403)
    assert await statuses(await install()) == (200, 201)

    path = f"/app/installations/{github.state.installations[0].id}"
    shown = await client(app_jwt()).get(path)
    assert shown["permissions"] == {"metadata": "read", permission: "write"}
    assert names(github.webhooks.log)[-1] == "installation.new_permissions_accepted"


async def test_the_program_is_offered_with_its_checksum(github, bot):
    github.state.runners.downloads.append(RunnerDownload("2.400.0", b"archive"))

    (offered,) = await bot.get(f"{ORGANISATION_RUNNERS}/downloads")

    assert offered["filename"] == "actions-runner-linux-x64-2.400.0.tar.gz"
    assert offered["sha256_checksum"] == hashlib.sha256(b"archive").hexdigest()
    async with bot.session.get(offered["download_url"]) as response:
        assert await response.read() == b"archive"


async def test_a_runner_takes_the_oldest_job_that_fits_and_then_goes(github, work, bot):
    jobs = "{big: {runs-on: [gpu, big]}, a: {runs-on: GPU}, b: {runs-on: gpu}, nowhere: {}}"
    sha = await work.push("main", {WORKFLOW: f"on: push\njobs: {jobs}"})
    runner = (await register(bot))["runner"]

    taken = runner_jobs.take_job(github.state, "one")

    expected = {"name": "a", "labels": ["GPU"], "runner_id": runner["id"], "runner_name": "one"}
    expected |= {"status": "in_progress", "head_sha": sha, "run_attempt": 1}
    assert (await bot.get(f"actions/jobs/{taken.job.id}")).items() >= expected.items()
    assert github.webhooks.log[-1].payload["workflow_job"].items() >= expected.items()
    assert (taken.event["after"], taken.environment["GITHUB_JOB"]) == (sha, "a")
    assert runner_jobs.take_job(github.state, "one") is None
    assert await bot.status("DELETE", f"{REPOSITORY_RUNNERS}/{runner['id']}") == 422
    assert await bot.status("GET", f"actions/jobs/{taken.job.id}/logs") == 404

    runner_jobs.finish_job(github.state, taken.job, "success", "done\n")

    assert await bot.get(f"actions/jobs/{taken.job.id}/logs") == b"done\n"
    assert (await bot.get(REPOSITORY_RUNNERS))["runners"] == []


async def test_a_runner_serves_its_repository_or_its_group(github, work, bot, clone):
    state = github.state
    await github.create_repository("acme/other", roles={"writer": "write"}, install=False)
    other = await clone(github.git_url("acme/other", "writer"))
    await other.push("main", {WORKFLOW: ONE_JOB})
    await work.push(
        "main", {WORKFLOW: "on: push\njobs: {a: {runs-on: {group: Open, labels: gpu}}}"}
    )
    closed = state.runners.add_group(state.account("acme"), "closed")
    opened = state.runners.add_group(state.account("acme"), "open", allows_public_repositories=True)
    await register(bot, "repository")
    for name, group in [("closed", closed.id), ("default", 1), ("open", opened.id)]:
        await register(bot, name, group=group, level=ORGANISATION_RUNNERS)

    def reached(name):
        jobs = runner_jobs.available_to(state, state.runners.named(name))
        return [job.run.repository.full_name for job in jobs]

    assert reached("repository") == reached("closed") == []
    assert reached("default") == ["acme/other"]
    assert reached("open") == ["acme/other", REPO]
    with pytest.raises(ApiError, match="cannot take"):
        runner_jobs.take_job(state, "default", last_run(github).jobs["a"])
    groups = (await bot.get("/orgs/acme/actions/runner-groups"))["runner_groups"]
    public = [(each["id"], each["name"]) for each in groups if each["allows_public_repositories"]]
    assert public == [(1, "Default"), (opened.id, "open")]


async def test_a_plain_runner_stays_until_it_is_lost(github, work):
    await work.push("main", {WORKFLOW: "on: push\njobs: {a: {runs-on: gpu}, b: {runs-on: gpu}}"})
    runner_jobs.add_runner(github.state, "acme", "old", ["gpu"])

    runner_jobs.finish_job(github.state, runner_jobs.take_job(github.state, "old").job)
    runner_jobs.take_job(github.state, "old")
    runner_jobs.lose_runner(github.state, "old")

    assert states(last_run(github)) == {"a": "success", "b": "failure"}
    assert github.state.runners.registered == {}


async def test_registrations_have_a_limit_of_their_own(github, bot):
    github.limits.registrations = 2
    github.limits.per_hour = github.limits.creations_per_minute = 1
    url = f"{REPOSITORY_RUNNERS}/generate-jitconfig"

    answers = [await bot.call("POST", url, registration(name)) for name in "abc"]

    assert [each.status for each in answers] == [201, 201, 403]
    assert 150 < int(answers[-1].headers["Retry-After"]) <= 300
    assert await bot.status("POST", "git/blobs", {"content": "x"}) == 201
