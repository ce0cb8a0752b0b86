"""The demo of an unchanged Actions workflow. It prints what it reads back from the fake GitHub."""

import io
import re
import shutil
import subprocess
import tarfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from bot.asyncutil import in_thread
from bot.devtools.sandbox.client import Project, SandboxInfo, files_under, open_project
from bot.devtools.sandbox.demo import DEMO_REPO, quoted, show
from bot.runner.executors.docker.client import DockerClient, DockerError

WORKFLOW = ".github/workflows/gpu.yml"
IMAGE = "localhost:1/flopgate-demo"
"""No pull of this name leaves the machine."""
_TELLING = re.compile(r"Flopgate (did|runs).*|The \w+( action)? sees [^$]*$")


async def play_actions(access: SandboxInfo, clone: Path, say: Callable[[str], None]) -> None:
    say("GitHub is a fake on this machine, and the two GPUs are simulated.")
    say("GitHub's own runner program runs the jobs.\n")
    files = files_under(DEMO_REPO / "actions")
    async with _image() as has_image, open_project(access, clone) as project:
        if not has_image:
            say("Docker is not running, so the second job goes without its container.\n")
            files[WORKFLOW] = re.sub(rb" *container: {.*\n", b"", files[WORKFLOW])
        await project.push(files)
        say("1. The project keeps its workflow, and adds .github/flopgate.yml.")
        say(quoted(files[WORKFLOW].decode()) + quoted(files[".github/flopgate.yml"].decode()))

        say("2. A pull request opens. The gate is closed, so no step runs.")
        pull = await project.open_pull_request({"kernel.py": "TILE = 64\n"}, title="Tile matmul")
        await _show_logs(project, say, attempt=1)
        await show(say, pull, "action_required")

        say("3. A maintainer comments /run-ci. The jobs run again, side by side, a GPU each.")
        await pull.command("/run-ci")
        await show(say, pull, "in_progress", says="2 of 3 jobs running")

        say("4. Each job saw only its own GPU.")
        await _show_logs(project, say, attempt=2)
        await show(say, pull, "success")


async def _show_logs(project: Project, say: Callable[[str], None], attempt: int) -> None:
    def has_ended(listed: dict[str, list[dict[str, object]]]) -> bool:
        return any(
            run["run_attempt"] == attempt and run["conclusion"] for run in listed["workflow_runs"]
        )

    [run] = (await project.until(lambda: project.api("GET", "actions/runs"), has_ended))[
        "workflow_runs"
    ]
    lines = []
    for job in (await project.api("GET", f"actions/runs/{run['id']}/jobs"))["jobs"]:
        log = await project.text(f"actions/jobs/{job['id']}/logs")
        told = (found[0] for found in map(_TELLING.search, log.splitlines()) if found)
        lines += [
            f"from the log of {job['name']} ({job['conclusion']}):",
            *(f"  {each}" for each in told),
        ]
    say(quoted("\n".join(lines)))


@asynccontextmanager
async def _image() -> AsyncIterator[bool]:
    """An image of this machine's own shell, so that the demo needs no registry."""
    if not shutil.which("docker") or (engine := await DockerClient.connect()) is None:
        yield False
        return
    with closing(engine):
        root = await in_thread(_root_with, "sh", "sleep", "tail")
        await engine.call(lambda api: api.import_image_from_data(root, IMAGE, "1"))
        try:
            yield True
        finally:
            with suppress(DockerError):  # A job's container may not be gone yet.
                await engine.call(lambda api: api.remove_image(f"{IMAGE}:1", force=True))


def _root_with(*programs: str) -> bytes:
    """A tar file of these programs and their libraries."""
    paths = {f"/bin/{name}": shutil.which(name) or name for name in programs}
    needed = subprocess.run(["ldd", *paths.values()], capture_output=True, text=True, check=False)
    paths |= {path: path for path in re.findall(r"(/\S+) \(0x", needed.stdout)}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        for name, path in paths.items():
            archive.add(path, name)
    return content.getvalue()
