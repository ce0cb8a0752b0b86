"""`python -m benchmarks.runner_install`: the runner-only install, against the whole one."""

import asyncio
import socket
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from benchmarks.project import open_site
from tests.support.needs import ROOT
from tests.support.services import IMAGE, environment_with

MAX_MEGABYTES, MAX_SECONDS = 60, 1
SOURCES = {"whole": ROOT, "runner-only": ROOT / "runner-only"}
RUNNER = ["runner", "--label", "gpu", "--work-dir", "work", "--min-free-disk", "0"]


@click.command()
@click.option("--rounds", type=click.IntRange(1, 100), default=15, show_default=True)
def main(rounds: int) -> None:
    """Install both, start them in turn, and run a job in Docker. Exit 1 if a target is missed."""
    with TemporaryDirectory(prefix="benchmark-") as name:
        venvs = [_install(source, Path(name, kind)) for kind, source in SOURCES.items()]
        sizes = list(map(_megabytes, venvs))
        timings = [list(map(_seconds_to_first_request, venvs)) for _ in range(rounds)]
        starts = list(map(median, zip(*timings, strict=True)))
        for venv, size, start in zip(venvs, sizes, starts, strict=True):
            packages = len(list(venv.glob("lib/*/site-packages/*.dist-info")))
            click.echo(f"{venv.name}: {packages} packages, {size:.0f} MB, {start * 1000:.0f} ms")
        click.echo(f"ratios: {sizes[1] / sizes[0]:.2f} and {starts[1] / starts[0]:.2f}")
        asyncio.run(_run_a_job(venvs[1]))
        click.echo("A job passed on the runner-only install.")
    raise SystemExit(sizes[1] >= MAX_MEGABYTES or starts[1] >= MAX_SECONDS)


def _install(source: Path, venv: Path) -> Path:
    """With compiled files and without pip, as pipx makes it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", str(venv / "bin/python"), "install", "--quiet"]
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", source], check=True)
    return venv


def _megabytes(folder: Path) -> float:
    return sum(each.lstat().st_blocks for each in folder.rglob("*")) * 512 / 1e6


def _seconds_to_first_request(venv: Path) -> float:
    with socket.create_server(("127.0.0.1", 0)) as server, TemporaryDirectory() as folder:
        server.settimeout(60)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        command = [str(venv / "bin/flopgate"), *RUNNER, "--name", Path(folder).name]
        env, began = environment_with({"server": url, "runner_token": "none"}), time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) as runner:
            try:
                server.accept()[0].close()
                return time.perf_counter() - began
            finally:
                runner.kill()


async def _run_a_job(venv: Path) -> None:
    job = f"{{runs-on: [gpu], container: {{image: '{IMAGE}'}}, steps: [{{run: 'true'}}]}}"
    async with open_site(f"version: 1\njobs:\n  test: {job}\n") as site:
        [token] = await site.runner_tokens(1)
        # Isolated, so that it cannot import this checkout.
        command = [venv / "bin/python", "-I", venv / "bin/flopgate", *RUNNER]
        settings = {"server": site.project.access.bot_url, "runner_token": token}
        with (
            site.server(),
            site.process("runner", [*command, "--name", site.folder.name], settings),
        ):
            pull = await site.project.open_pull_request({"kernel.py": "1\n"})
            await pull.check("success")


if __name__ == "__main__":
    main()
