"""The demo. Everything that it prints is read back from the fake GitHub."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from textwrap import indent

from bot.devtools.sandbox.client import Project, Pull, SandboxInfo, files_under, open_project

DEMO_REPO = Path(__file__).parent / "demo_repo"
INVITATION = "Is it faster in tiles? Comment `/run-ci-extra` below to run the tests and find out."


async def play(access: SandboxInfo, clone: Path, say: Callable[[str], None], *, stay: bool) -> None:
    # The demo's jobs call `python`, which a machine may have under no such name.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"

    say("GitHub is a fake on this machine. The jobs are real, and are timed on its CPU.\n")
    async with open_project(access, clone) as project:
        await project.push(files_under(DEMO_REPO / "main"))

        say("1. A pull request rewrites the matrix product in tiles. The gate is closed.")
        pull = await project.open_pull_request(
            files_under(DEMO_REPO / "broken"), title="Tile matmul"
        )
        await show(say, pull, "action_required")

        say("2. A maintainer comments /run-ci. A test finds that the last tile is dropped.")
        await pull.command("/run-ci")
        await show(say, pull, "failure")

        say("3. The author pushes a fix.")
        await pull.push(files_under(DEMO_REPO / "fixed"))
        await show(say, pull, "success")

        say("4. The maintainer comments /run-ci-extra. Base and head take turns at the benchmark.")
        await pull.command("/run-ci-extra")
        await show(say, pull, "failure", says="regressed")

        say("5. The pull request has one benchmark comment, which later runs would edit.")
        [comment] = await pull.benchmark_comments()
        say(quoted(comment))

        if stay:
            await invite(project, say)


async def show(say: Callable[[str], None], pull: Pull, state: str, says: str = "") -> None:
    check = await pull.check(state, says=says)
    labels = ", ".join(sorted(await pull.labels())) or "none"
    say(quoted(f"check {check.name}: {check.state} (labels: {labels})\n\n{check.summary}"))


async def invite(project: Project, say: Callable[[str], None]) -> None:
    files, title = files_under(DEMO_REPO / "fixed"), "Tile matmul, once more"
    pull = await project.open_pull_request(files, title=title, body=INVITATION)
    await pull.check("action_required")
    address = (await project.api("GET", f"pulls/{pull.number}"))["html_url"]
    say(f"Your turn. Open this pull request and comment /run-ci-extra: {address}")
    say(f"The runs, the queue and the fleet: {project.access.bot_url}/")


def quoted(text: str) -> str:
    return f"\n{indent(text, '   │ ', lambda _: True)}\n"
