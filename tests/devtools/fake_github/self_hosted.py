"""What the tests of self-hosted runners share."""

import asyncio
import inspect

from tests.devtools.fake_github.actors import REPO

REPOSITORY_RUNNERS = f"/repos/{REPO}/actions/runners"
ORGANISATION_RUNNERS = "/orgs/acme/actions/runners"
WORKFLOW = ".github/workflows/gpu.yml"
ONE_JOB = "on: push\njobs: {test: {runs-on: [self-hosted, GPU], steps: [run: echo]}}"


def with_runner_access(app):
    writes = ["actions", "administration", "organization_self_hosted_runners"]
    app.permissions |= dict.fromkeys(writes, "write")
    app.events += ["workflow_job", "workflow_run"]
    return app


def registration(name="one", labels=("self-hosted", "gpu"), group=1):
    return {"name": name, "labels": list(labels), "runner_group_id": group}


async def register(bot, *arguments, level=REPOSITORY_RUNNERS, **options):
    return await bot.post(f"{level}/generate-jitconfig", registration(*arguments, **options))


def last_run(github):
    return next(reversed(github.state.actions.runs.values()))


def states(run):
    return {name: job.check.conclusion or job.check.status for name, job in run.jobs.items()}


async def until(read, seconds=60):
    async with asyncio.timeout(seconds):
        while True:
            value = read()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)
