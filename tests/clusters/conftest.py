"""A real cluster, and a provisioner as a process of its own between it and the real server."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

import pytest

from bot.fleet.views import fleet_view
from tests.service.conftest import errors, folder, idle_repo, shell_benchmarks
from tests.service.pipelines import CHANGE, pipeline
from tests.support import kubernetes as kubernetes_support
from tests.support import slurm as slurm_support
from tests.support.kubernetes_namespace import namespace
from tests.support.needs import require
from tests.support.processes import FLOPGATE, running
from tests.support.world import World

__all__ = ["errors", "folder", "idle_repo", "shell_benchmarks"]


@pytest.fixture(scope="session")
def running_slurm():
    require(slurm_support.can_run_slurm(), "root, and Debian's slurmctld, slurmd and munge")
    with slurm_support.slurm() as cluster:
        yield cluster


@pytest.fixture
def slurm(running_slurm):
    yield running_slurm
    running_slurm.resume()
    running_slurm.empty()


@pytest.fixture(scope="session")
def running_kubernetes():
    require(kubernetes_support.is_installed(), "root, and `script/test-cluster kubernetes`")
    with kubernetes_support.kubernetes() as cluster:
        yield cluster


@pytest.fixture
def kubernetes(running_kubernetes, tmp_path):
    with namespace(running_kubernetes, tmp_path) as made:
        yield made


KUBERNETES = pytest.param("kubernetes", marks=[pytest.mark.long, pytest.mark.timeout(400)])


@pytest.fixture(params=["slurm", KUBERNETES])
def cluster(request):
    """Each kind has the methods of `tests.support.slurm.Slurm`, from `flags` to `shown`."""
    return request.getfixturevalue(request.param)


@dataclass
class Provisioner:
    repo: World
    cluster: Any
    token: str
    process: asyncio.subprocess.Process = None
    stack: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def start(self, *flags, env=None):
        own = "--label box --host-jobs --simulated-gpus 1 --grace-seconds 1 --poll-seconds 0.2"
        where = "--server", self.repo.access.bot_url, "--work-dir", self.repo.folder / "cluster"
        command = FLOPGATE, "runner", *own.split(), *where, *self.cluster.flags, *flags
        env = self.cluster.environment | {"FLOPGATE_RUNNER_TOKEN": self.token} | (env or {})
        self.process = await self.stack.enter_async_context(running(*command, env=env))

    async def play(self, *jobs, flags=()):
        """Starts, and opens a pull request that runs these jobs."""
        await self.repo.configure(pipeline(*jobs))
        await self.start(*flags)
        return await self.repo.open_pull_request(CHANGE)

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def view(self):
        services = self.repo.services
        runners = (await fleet_view(services.store, services.clock())).runners
        return next(each for each in runners if each.name == "lab")

    async def submitted(self, done=bool):
        """Waits until the cluster's unfinished jobs are as wanted."""
        return await self.repo.until(lambda: asyncio.to_thread(self.cluster.unfinished), done)

    async def nothing_left(self):
        await self.submitted(lambda jobs: not jobs)
        await self.repo.until(self.view, lambda view: not view.jobs)


@pytest.fixture
async def provisioner(idle_repo, cluster):
    """Not started yet. Its runner is called `lab`."""
    idle_repo.patience = 120  # A pod takes seconds to start.
    made = Provisioner(idle_repo, cluster, await idle_repo.runner_token("lab"))
    async with made.stack:
        yield made
        idle_repo.release()
