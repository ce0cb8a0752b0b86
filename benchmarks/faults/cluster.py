"""The processes under test, with their services and the fake GitHub."""

import asyncio
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex

import docker

from benchmarks.faults.proxy import Proxy
from bot.asyncutil import within
from bot.devtools.sandbox.client import Project, open_project
from bot.devtools.sandbox.environment import allow_runners, open_fake_github
from bot.runner.executors.docker.container import RUNNER_LABEL
from bot.settings import Settings
from bot.store.database import configured_store
from tests.support import services
from tests.support.fake_github.server import InstrumentedGitHub
from tests.support.services import has_test_image

GPUS_PER_RUNNER = 3
START_TRIES = 10
SMALL_DISK_BYTES = 256 * 2**20
LEAST_SILENCE = 5
"""Seconds. With fewer, the fake would give up runner programs that are only slow."""


@dataclass
class Program:
    """A `flopgate` command that can be killed and started again."""

    arguments: list[str]
    env: dict[str, str]
    log: Path
    process: asyncio.subprocess.Process = field(init=False)
    killed: bool = True

    async def start(self) -> None:
        """Like a supervisor, it tries again: a server that finds no database exits at once."""
        for _ in range(START_TRIES):
            if await self._comes_up():
                self.killed = False
                return
            await self.kill()
            await asyncio.sleep(1)
        raise services.ServiceError(f"flopgate {self.arguments[0]} does not start: see {self.log}")

    async def kill(self) -> None:
        self.killed = True
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()

    async def stop(self) -> None:
        """Gently, so that a runner takes its jobs along."""
        with suppress(ProcessLookupError, TimeoutError):
            self.process.send_signal(signal.SIGINT)
            await within(self.process.wait(), 30)
        await self.kill()

    @property
    def has_crashed(self) -> bool:
        return self.process.returncode is not None and not self.killed

    async def _comes_up(self) -> bool:
        # Through a pipe, so that a limit on the size of its files leaves its log alone.
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", *self.arguments),
            cwd=Path(__file__).parents[2],
            env=self.env,
            stderr=asyncio.subprocess.PIPE,
        )
        assert self.process.stderr
        first = await self.process.stderr.readline()
        self._keeping = asyncio.create_task(self._keep_log(first, self.process.stderr))
        return first.startswith(b"{")  # A line of its log, and no complaint.

    async def _keep_log(self, data: bytes, rest: asyncio.StreamReader) -> None:
        with self.log.open("ab", buffering=0) as log:
            while data:
                log.write(data)
                data = await rest.read(2**16)


@dataclass
class Runner:
    name: str
    program: Program
    line: Proxy
    work_dir: Path


@dataclass
class Cluster:
    folder: Path
    settings: Settings
    github: InstrumentedGitHub
    project: Project
    redis: services.Service
    postgresql: services.Service | None
    small_disk: Path | None
    """The first runner's, where this user may mount one."""
    has_docker: bool
    webs: list[Program] = field(default_factory=list)
    workers: list[Program] = field(default_factory=list)
    runners: list[Runner] = field(default_factory=list)

    @property
    def servers(self) -> list[Program]:
        return [*self.webs, *self.workers]

    @property
    def programs(self) -> list[Program]:
        return [*self.servers, *(runner.program for runner in self.runners)]

    def containers(self) -> list[str]:
        if not self.has_docker:
            return []
        with closing(docker.from_env()) as client:
            return [
                container["Id"]
                for runner in self.runners
                for container in client.api.containers(
                    all=True, filters={"label": f"{RUNNER_LABEL}={runner.name}"}
                )
            ]


@asynccontextmanager
async def open_cluster(
    folder: Path,
    ledger: Path,
    *,
    postgresql: bool,
    lease_seconds: float,
    actions_runner: Path | None,
) -> AsyncIterator[Cluster]:
    """On PostgreSQL there are two `web` and two `worker` processes; on SQLite, one of each."""
    async with AsyncExitStack() as stack:
        redis = stack.enter_context(services.redis())
        database = stack.enter_context(services.postgresql()) if postgresql else None
        ports = services.free_ports(2 if postgresql else 1)
        front = await stack.enter_async_context(Proxy(ports).listening())
        github, access, values = await stack.enter_async_context(
            open_fake_github(InstrumentedGitHub, folder, front.url)
        )
        github.limits.lift()  # These people act far faster than those that they are meant for.
        periods = {"lease": 1, "reconcile_lease": 0.4, "sweep": 0.2, "settle": 0.1, "progress": 0.1}
        if actions_runner:
            allow_runners(github)
            periods["actions_hold"] = 0.1
            broker = github.state.runners
            broker.acquire_seconds = broker.lost_seconds = max(lease_seconds / 2, LEAST_SILENCE)
        values |= {f"{name}_seconds": str(share * lease_seconds) for name, share in periods.items()}
        values |= {"redis_url": redis.url} | ({"database_url": database.url} if database else {})
        project = await stack.enter_async_context(open_project(access, folder / "clone"))
        # On a file system of its own, each job would get a copy of the runner program.
        disk = None if actions_runner else _small_disk(folder / "runner-0", stack)
        cluster = Cluster(
            folder, Settings.of(values), github, project, redis, database, disk, has_test_image()
        )

        def program(name: str, variables: dict[str, str], *arguments: object) -> Program:
            env = services.environment_with(variables)
            return Program([*map(str, arguments)], env, folder / f"{name}.log")

        for n, port in enumerate(ports):
            cluster.webs.append(program(f"web-{n}", values, "serve", "--port", port))
            cluster.workers.append(program(f"worker-{n}", values, "worker"))
        async with configured_store(cluster.settings) as store, store.transaction() as tx:
            for n in range(len(ports) + 1):
                name = f"faults-{token_hex(4)}"
                line = await stack.enter_async_context(Proxy(ports).listening())
                secret = {"runner_token": await tx.runners.register(name, ["*"])}
                flags = [f"--server={line.url}", f"--name={name}", f"--allow-mount={ledger}"]
                work_dir = folder / f"runner-{n}"
                flags += [f"--actions-runner={actions_runner}"] if actions_runner else []
                flags += [f"--work-dir={work_dir}", f"--simulated-gpus={GPUS_PER_RUNNER}"]
                flags += ["--host-jobs", "--fork-host-jobs", "--min-free-disk=32M"]
                runner = program(f"runner-{n}", secret, "runner", "--grace-seconds=1", *flags)
                cluster.runners.append(Runner(name, runner, line, work_dir))
        async with asyncio.TaskGroup() as starting:
            for each in cluster.programs:
                starting.create_task(each.start())
                stack.push_async_callback(each.stop)
        yield cluster


def _small_disk(folder: Path, stack: AsyncExitStack) -> Path | None:
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK_BYTES}", "tmpfs", str(folder)]
    if subprocess.run(mount, capture_output=True).returncode:
        return None
    stack.callback(subprocess.run, ["umount", "--lazy", str(folder)])
    return folder
