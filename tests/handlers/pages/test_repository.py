"""A repository's page and badge, on a history that is written straight into the store."""

import json
from secrets import token_hex

from bot.engine.branch_history import MAX_BRANCH_RUNS
from bot.model import EventKind, Phase, RefEvent, RunSpec
from tests.devtools.fake_github import controls
from tests.policy.test_branch_health import summary
from tests.support.jobs import plain_job

BADGE, PAGE = "/badge/acme/kernels.svg", "/repos/acme/kernels?format=json"


async def add_runs(repo, *texts, event=EventKind.PUSH, branch="main", schedule=None):
    repository, now = await repo.stored_repository(), repo.services.clock()
    async with repo.services.store.transaction() as tx:
        for text in texts:
            sha = token_hex(20)
            ref_event = RefEvent(branch=branch, sha=sha, schedule=schedule)
            await tx.subjects.start(repository.id, event, sha, ref_event, now + 86_400)
            subject_id = await tx.subjects.find(repository.id, event, sha)
            spec = RunSpec(head_sha=sha, base_branch=branch, base_tip="", merge_base="", changed=[])
            run = await tx.runs.create(subject_id, spec, "", now)
            jobs = [summary(word) for word in text.split()]
            jobs = [job.model_copy(update={"key": plain_job(job.name).key}) for job in jobs]
            await tx.runs.report(run.id, [], jobs)
            for job in jobs:
                if not job.state.left_out:
                    await tx.attempts.add(run.id, job.ref, Phase.DONE, now)


async def test_the_state_outlasts_the_rows_and_is_told_only_to_readers(idle_repo):
    repo = idle_repo

    async def get(path):
        async with repo.session.get(repo.access.bot_url + path) as response:
            return response.status, response.content_type, await response.text()

    await add_runs(repo, "gpu=passed lint=passed", "gpu=failed lint=passed", "gpu=cancelled")
    await add_runs(repo, *["gpu=skipped lint=passed"] * MAX_BRANCH_RUNS)
    await add_runs(repo, "gpu=passed", branch="topic")
    await add_runs(repo, "gpu=passed", event=EventKind.MANUAL)
    await add_runs(repo, "gpu=failed", event=EventKind.SCHEDULE, schedule=0)
    await add_runs(repo, "gpu=passed", event=EventKind.SCHEDULE, schedule=1)

    page = json.loads((await get(PAGE))[2])
    pushes = page["pushes"]
    assert (pushes["failing_since"]["run_id"], pushes["last_green"]["run_id"]) == (2, 1)
    assert (pushes["state"], pushes["jobs"]) == ("failing", ["gpu", "lint"])
    assert [each["state"] for each in page["schedules"]] == ["failing", "passing"]
    assert ">failing<" in (await get(BADGE))[2]

    async def listed(query):
        found = json.loads((await get(f"/?format=json&{query}"))[2])
        return [run["id"] for run in found["runs"]], found["next_before"]

    assert await listed("") == (list(range(57, 27, -1)), 28)
    assert await listed("before=28&repository=ACME/kernels") == (list(range(27, 0, -1)), None)
    assert await listed("verdict=failed&branch=main") == ([56, 2], None)
    assert await listed("verdict=failed&event=push&before=56") == ([2], None)
    assert await listed(f"sha={pushes['last_green']['sha'][:12]}") == ([1], None)
    assert await listed("verdict=failed&branch=topic") == await listed("pull=1") == ([], None)
    assert "Newest runs" in (await get("/?before=28"))[2]
    assert "/?verdict=passed&amp;before=" in (await get("/?verdict=passed"))[2]

    controls.set_private(repo.github, "acme/kernels", True)
    await repo.until(lambda: get(PAGE), lambda answer: answer[0] == 404)
    status, kind, text = await get(BADGE)
    assert (status, kind, ">unknown<" in text) == (200, "image/svg+xml", True)
    for path in (BADGE, f"{BADGE}?event=schedule", f"{BADGE}?event=x&format=json", PAGE):
        assert await get(path) == await get(path.replace("kernels", "nothing"))
    assert "kernels" not in (await get("/repos"))[2]
