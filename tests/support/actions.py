"""Plays the Actions runner against the fake, or finds the real one."""

import json
from dataclasses import dataclass
from typing import Any

from bot.devtools.actions_runner import RunnerUnavailableError, installed_runner
from tests.support.needs import require


def runner_program():
    """The folder of GitHub's real runner program. Without it, the test is skipped."""
    try:
        return installed_runner()
    except RunnerUnavailableError as error:
        return require(False, f"GitHub's runner program ({error})")


def workflow(jobs="{test: {}}", on="{workflow_dispatch: {inputs: {sha: , base: , leg: }}}"):
    return f"on: {on}\njobs: {jobs}\n"


def timings(**values):
    """A results file, in microseconds."""
    return json.dumps(
        [{"name": name, "unit": "us", "value": each} for name, each in values.items()]
    )


@dataclass
class Run:
    world: Any
    id: int

    async def get(self):
        return await self.world.api("GET", f"actions/runs/{self.id}")

    async def reaches(self, **fields):
        return await self.world.until(self.get, lambda run: fields.items() <= run.items())

    async def jobs(self):
        listed = await self.world.api("GET", f"actions/runs/{self.id}/jobs")
        return {job["name"]: job["conclusion"] or job["status"] for job in listed["jobs"]}

    async def inputs(self):
        return await self._sandbox("GET", "inputs")

    async def play(self, **states):
        for name, state in states.items():
            await self._sandbox("POST", "jobs", {"name": name, "state": state})

    async def upload(self, name, files=None, **more):
        await self._sandbox("POST", "artifacts", {"name": name, "files": files or {}, **more})

    async def _sandbox(self, method, what, body=None):
        path = f"/_sandbox/repos/{self.world.access.repo}/actions/runs/{self.id}/{what}"
        return await self.world.api(method, path, body)


async def runs_of(world, file):
    """Oldest first."""
    listed = await world.api("GET", f"actions/workflows/{file}/runs?per_page=100")
    return [Run(world, run["id"]) for run in reversed(listed["workflow_runs"])]


async def run_number(world, file, number):
    """Waits for that run of the workflow, and insists that it is the newest."""
    runs = await world.until(lambda: runs_of(world, file), lambda runs: len(runs) >= number)
    assert len(runs) == number
    return runs[-1]


def requests_to(world, ending):
    """The statuses that the App got for its writes to such a path."""
    writes = (each for each in world.github.exchanges if each.by_app and each.method == "POST")
    return [each.status for each in writes if each.path.endswith(ending)]


async def later(world, seconds):
    await world.settled()
    world.clock_offset += seconds
    await world.settled()
