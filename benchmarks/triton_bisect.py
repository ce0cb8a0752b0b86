"""Has `/bisect` find, through the sandbox, the one commit of eight that slowed a kernel.

The kernel is the rms_norm of examples/triton/, interleaved. That needs an NVIDIA GPU, and a
`python3` with PyTorch, Triton and pytest. With --cpu it is the demo's matmul, in plain Python.

    python -m benchmarks.triton_bisect
"""

import asyncio
import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.triton_pull_requests import EDITS, EXAMPLE
from bot.cli.process import log_to_stderr
from bot.devtools import sandbox
from bot.devtools.sandbox.client import files_under, open_project
from bot.devtools.sandbox.environment import open_sandbox
from bot.pipeline.schema import PIPELINE_PATH
from bot.runner.gpus.discovery import discover

COMMITS, SLOWED = 8, 6
DEMO = Path(sandbox.__file__).parent / "demo_repo"


def _project(on_cpu: bool) -> tuple[dict[str, bytes], str, bytes]:
    """Its files, the path of its kernel, and a slower version of that."""
    if on_cpu:
        return files_under(DEMO / "main"), "matmul.py", (DEMO / "fixed/matmul.py").read_bytes()
    files = files_under(EXAMPLE)
    files[PIPELINE_PATH] += b"      interleave: true\n"
    return (
        files,
        "kernels.py",
        files["kernels.py"].decode().replace(*EDITS["five-percent"]).encode(),
    )


async def bisect_slowdown(folder: Path, *, on_cpu: bool) -> tuple[str, str]:
    """Returns the bisection's comment, and the commit that it should name."""
    gpus, (files, path, slower) = [] if on_cpu else discover(), _project(on_cpu)
    if not (gpus or on_cpu):
        raise click.ClickException("This machine has no GPU. --cpu needs none.")
    versions = [
        (slower if number >= SLOWED else files[path]) + f"# Change {number}\n".encode()
        for number in range(1, COMMITS + 1)
    ]
    async with (
        open_sandbox(folder, gpus) as access,
        open_project(access, folder / "clone", patience=1800) as project,
    ):
        await project.push(files)
        pull = await project.open_pull_request({path: versions[0]})
        shas = [pull.sha, *[await pull.push({path: version}) for version in versions[1:]]]
        await pull.check("action_required")
        await pull.command("/run-ci-extra")
        check = await pull.check("success", "failure")
        if await pull.command("/bisect kernels") != "+1":
            raise click.ClickException(f"There is nothing to bisect.\n\n{check.summary}")

        async def answers() -> list[str]:
            own = [each for each in await pull.bot_comments() if "flopgate:bisection" in each]
            return [each for each in own if "**Bisecting" not in each]

        return (await project.until(answers))[0], shas[SLOWED - 1]


@click.command(help=__doc__)
@click.option("--cpu", is_flag=True, help="Rehearse without a GPU.")
def main(cpu: bool) -> None:
    log_to_stderr(logging.WARNING)
    began = time.monotonic()
    with TemporaryDirectory() as folder:
        comment, slowed = asyncio.run(bisect_slowdown(Path(folder), on_cpu=cpu))
    click.echo(f"{comment}\n\nIn all {time.monotonic() - began:.0f} s.")
    if f"first bad commit is {slowed}" not in comment:
        raise click.ClickException(f"It should have named {slowed}.")


if __name__ == "__main__":
    main()
