"""The project that the benchmarks of scale share: its size, its pipeline and its GitHub."""

import signal
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.devtools.sandbox.client import Project, open_project
from bot.devtools.sandbox.environment import REPO, allow_runners, open_fake_github
from bot.pipeline.schema import PIPELINE_PATH
from bot.store.database import open_store
from tests.devtools.fake_github import controls
from tests.support.fake_github.server import InstrumentedGitHub
from tests.support.services import Service, environment_with, free_ports, is_listening

OPEN_PULLS = 1500
AUTHORS = 150
RUNNERS = 200
GPUS_PER_RUNNER = 4
JOBS = 100

FLOPGATE = [sys.executable, "-P", "-m", "bot"]
GATE = "version: 1\ngates:\n  ci: {labels: [run-ci], required: true}\n"
WORKFLOW_PATH = ".github/workflows/gpu.yml"
SERVING_PIPELINE = f"""{GATE}actions-runners:
  - {{labels: [self-hosted, cpu], runs-on: [gpu], gpus: 0, gate: ci}}
  - {{labels: [self-hosted, gpu], runs-on: [gpu], gpus: 1, gate: ci}}
jobs:
  gpu: {{gate: ci, wait-for: [build, "test*"], rerun-workflows: [gpu.yml]}}
"""
"""Serves the jobs of the workflow at WORKFLOW_PATH."""


def pipeline(jobs: int = JOBS, on: str = "pull_request") -> str:
    """One job builds, and the others are shards of the tests."""
    return f"""{GATE}on: [{on}]
jobs:
  build:
    gate: ci
    runs-on: [gpu]
    steps: [{{run: ./build.sh}}]
  test:
    gate: ci
    needs: [build]
    strategy: {{fail-fast: false, matrix: {{shard: {list(range(jobs - 1))}}}}}
    runs-on: [gpu]
    gpus: 1
    container: {{image: "example/dev:1", options: --shm-size 16g}}
    steps:
      - {{name: Install, run: pip install -e .}}
      - {{name: Test, run: "pytest --shard ${{{{ matrix.shard }}}} --junitxml=report.xml"}}
    junit: report.xml
"""


def workflow(jobs: int = JOBS) -> str:
    """The same jobs, as an Actions workflow that knows nothing of Flopgate."""
    return f"""on: pull_request
jobs:
  build:
    runs-on: [self-hosted, cpu]
    steps: [{{uses: actions/checkout@v4}}, {{run: ./build.sh}}]
  test:
    needs: [build]
    strategy: {{fail-fast: false, matrix: {{shard: {list(range(jobs - 1))}}}}}
    runs-on: [self-hosted, gpu]
    container: {{image: "example/dev:1", options: --gpus all --shm-size 16g}}
    steps:
      - {{uses: actions/checkout@v4}}
      - {{name: Install, run: pip install -e .}}
      - {{name: Test, run: "pytest --shard ${{{{ matrix.shard }}}}"}}
"""


@dataclass(frozen=True)
class Site:
    """The fake GitHub, with no server yet."""

    folder: Path
    github: InstrumentedGitHub
    project: Project
    settings: dict[str, str]
    port: int
    """Where the App's webhooks go."""
    code: Path = Path(__file__).parents[1]
    """The Flopgate that its processes run."""

    async def open_backlog(self, count: int) -> None:
        authors = [f"author-{number % AUTHORS}" for number in range(count)]
        await controls.open_backlog(self.github, REPO, authors)

    async def runner_tokens(self, count: int) -> list[str]:
        async with open_store(Path(self.settings["data_dir"])) as store, store.transaction() as tx:
            return [await tx.runners.register(f"runner-{n}", ["*"]) for n in range(count)]

    @contextmanager
    def server(self, **settings: str) -> Iterator[Service]:
        """`flopgate serve`, in a process of its own."""
        command = [*FLOPGATE, "serve", "--port", self.port]
        with self.process("server", command, self.settings | settings, self.port) as server:
            yield server

    @contextmanager
    def runner(self, token: str, *flags: str) -> Iterator[Service]:
        name = self.folder.name  # A runner removes the containers that bear its name.
        command = [*FLOPGATE, "runner", "--name", name, "--label", "gpu", "--work-dir", "work"]
        settings = {"server": self.project.access.bot_url, "runner_token": token}
        with self.process("runner", [*command, "--min-free-disk", "0", *flags], settings) as runner:
            yield runner

    @contextmanager
    def process(
        self, name: str, command: list[object], settings: Mapping[str, str], port: int = 0
    ) -> Iterator[Service]:
        """It gets these settings and no others. With a port, it is awaited there."""
        (folder := self.folder / name).mkdir(exist_ok=True)
        environment = environment_with(settings) | {"PYTHONPATH": str(self.code)}
        ready = partial(is_listening, port) if port else lambda: True
        url = f"http://127.0.0.1:{port}"
        with Service(command, folder, url, ready, {"env": environment}).running() as service:
            yield service


@asynccontextmanager
async def open_site(pipeline_file: str, workflow_file: str | None = None) -> AsyncIterator[Site]:
    """With a workflow, the App may register runners."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up then too.
    [port] = free_ports(1)
    with TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        fake = open_fake_github(InstrumentedGitHub, folder, f"http://127.0.0.1:{port}")
        async with (
            fake as (github, access, settings),
            open_project(access, folder / "clone", patience=300) as project,
        ):
            files = {PIPELINE_PATH: pipeline_file}
            with github.webhooks.held():
                if workflow_file:
                    allow_runners(github)
                    files[WORKFLOW_PATH] = workflow_file
                await project.push(files)
            yield Site(folder, github, project, settings, port)
