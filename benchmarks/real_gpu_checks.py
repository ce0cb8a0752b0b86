"""Checks the runner against a real NVIDIA GPU, through the sandbox, and prints what it sees.

Needs an idle GPU, and a `python3` with PyTorch. It ends within 150 seconds. With a folder that
holds GitHub's runner program, it checks Actions jobs instead.

    python -m benchmarks.real_gpu_checks [FOLDER]
"""

import asyncio
import contextlib
import faulthandler
import json
import logging
import operator
import sys
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from bot.cli.process import log_to_stderr
from bot.devtools.sandbox.client import Project, Pull, open_project
from bot.devtools.sandbox.environment import open_sandbox
from bot.protocol import Gpu
from bot.runner.gpus import discovery, nvidia
from bot.runner.gpus.driver import run_tool
from bot.runner.gpus.probe import probe_gpus

CHECKS_SECONDS = 130
HARD_STOP_SECONDS = 140
WAITING_SECONDS = 12
RELEASE_SECONDS = 3
SLACK_BYTES = 64 * 2**20
STARTED = time.monotonic()

# Takes half of the GPU's memory, and then writes its id to the file that its argument names.
HOLD = """
import os, pathlib, sys, time, torch
held = torch.ones(torch.cuda.mem_get_info()[1] // 2, dtype=torch.uint8, device="cuda")
torch.cuda.synchronize()
pathlib.Path(sys.argv[1] + "~").write_text(str(os.getpid()))
os.rename(sys.argv[1] + "~", sys.argv[1])
"""
FOREIGN = HOLD + "sys.stdin.read()\n"  # So it ends with this script, however that ends.
BUSY = HOLD + (
    "end = time.time() + 90\n"
    "while time.time() < end:\n"
    "    held.add_(1)\n"
    "    torch.cuda.synchronize()\n"
)
SEES = """
import torch
ids = [f"GPU-{torch.cuda.get_device_properties(n).uuid}" for n in range(torch.cuda.device_count())]
total = torch.ones(1024, device="cuda" if ids else "cpu").sum().item()
print("PyTorch sees", ids, "and sums", total)
"""


def say(text: object) -> None:
    print(f"[{time.monotonic() - STARTED:5.1f} s] {text}", flush=True)


def expect(holds: object, claim: str) -> None:
    if not holds:
        raise AssertionError(f"It is not true that {claim}.")
    say(f"ok: {claim}")


async def used_bytes(gpu: Gpu, when: str) -> int:
    """By the runner's own reading. nvidia-smi's is printed as a second opinion."""
    reading = (await nvidia.read([gpu]))[gpu.id]
    say(f"{when}: {reading.used_bytes / 2**20:,.0f} MiB used, {reading}")
    say(f"    the probe: {(await probe_gpus([gpu])).findings[gpu.id]}")
    with contextlib.suppress(OSError, TimeoutError):
        query = ["nvidia-smi", "-i", gpu.id, "--query-gpu=memory.used", "--format=csv,noheader"]
        say(f"    nvidia-smi: {(await run_tool(query, 3)).output.strip()}")
    return reading.used_bytes


@dataclass(frozen=True)
class Trial:
    gpu: Gpu
    folder: Path
    project: Project

    async def start_job(self, script: str) -> Pull:
        job = {
            "runs-on": discovery.shared_labels([self.gpu]),
            "gpus": 1,
            "steps": [{"run": script}],
        }
        pipeline = json.dumps({"version": 1, "jobs": {"gpu": job}})
        return await self.project.open_pull_request(
            {".github/flopgate.yml": pipeline, "busy.py": BUSY}
        )

    async def follow(self, pull: Pull, done: Callable[[str], object]) -> str:
        """Prints the check whenever it changes, until its state satisfies `done`."""
        shown = None
        while True:
            check = (await self.project.checks(pull.sha)).get("flopgate")
            if check and check != shown:
                shown = check
                jobs = (check.summary or "").rpartition("---|")[2].strip()
                say(f"the check is {check.state}: {jobs}")
            if check and done(check.state):
                return check.state
            await asyncio.sleep(0.2)

    async def finish(self, pull: Pull) -> str:
        return await self.follow(pull, _is_over)


def _is_over(state: str) -> bool:
    return state not in ("queued", "in_progress")


@contextlib.asynccontextmanager
async def trial(gpu: Gpu, actions_runner: Path | None = None) -> AsyncIterator[Trial]:
    """A sandbox of its own, so that one check's failure is not the next one's."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        async with (
            open_sandbox(folder, [gpu], actions_runner) as access,
            open_project(access, folder / "clone") as project,
        ):
            yield Trial(gpu, folder, project)


async def the_gpu_is_found() -> Gpu:
    gpus = await discovery.find_gpus()
    labels = discovery.shared_labels(gpus)
    say(f"found {gpus}, with the labels {labels}")
    say(f"NVML can list all of the machine's processes: {nvidia.sees_all_processes()}")
    expect("nvidia" in labels, "the runner finds an NVIDIA GPU")
    return gpus[0]


async def an_idle_gpu_is_ready(gpu: Gpu) -> None:
    await used_bytes(gpu, "idle")
    expect((await probe_gpus([gpu])).findings[gpu.id].state == "ready", "the idle GPU is ready")
    expect(len(discovery.shared_labels([gpu])) == 4, "its labels name its model and architecture")


async def a_job_waits_for_foreign_memory(gpu: Gpu) -> None:
    async with trial(gpu) as at:
        holding, started = at.folder / "holding", at.folder / "started"
        idle = await used_bytes(gpu, "before the foreign process")
        foreign = await asyncio.create_subprocess_exec(
            *("env", f"CUDA_VISIBLE_DEVICES={gpu.id}", "python3", "-c", FOREIGN, holding),
            stdin=asyncio.subprocess.PIPE,
        )
        try:
            while not holding.exists() and foreign.returncode is None:
                await asyncio.sleep(0.1)
            held = await used_bytes(gpu, f"with the foreign process {foreign.pid}")
            expect(held > idle + 2**30, "the foreign process holds memory")
            pull = await at.start_job(f"echo $CUDA_VISIBLE_DEVICES > {started}")
            end = time.monotonic() + WAITING_SECONDS
            state = await at.follow(pull, lambda _: time.monotonic() > end)
            waits = not started.exists() and not _is_over(state)
            expect(waits, f"the job still waits after {WAITING_SECONDS} seconds")
            expect(foreign.returncode is None, "the foreign process lives")
        finally:
            say("ending the foreign process")
            with contextlib.suppress(ProcessLookupError):
                foreign.terminate()
            await foreign.communicate(b"\n")
        expect(await at.finish(pull) == "success", "the job passes once the memory is free")
        expect(started.read_text().strip() == gpu.id, "the job is given its GPU by UUID")


async def a_cancelled_job_leaves_no_memory(gpu: Gpu) -> None:
    async with trial(gpu) as at:
        holding = at.folder / "holding"
        idle = await used_bytes(gpu, "before the job")
        pull = await at.start_job(f"python3 busy.py {holding}")
        await at.follow(pull, lambda state: holding.exists() or _is_over(state))
        expect(holding.exists(), "the CUDA job runs")
        pid = int(holding.read_text())
        expect(await used_bytes(gpu, f"in job {pid}") > idle + 2**30, "the job holds memory")

        say("closing the pull request, and opening the next")
        await pull.project.api("PATCH", f"pulls/{pull.number}", {"state": "closed"})
        following = await at.start_job(f"! kill -0 {pid}")
        state = await at.finish(following)
        left = await used_bytes(gpu, "after the cancellation")
        if left > idle + SLACK_BYTES:
            await asyncio.sleep(RELEASE_SECONDS)
            left = await used_bytes(gpu, f"{RELEASE_SECONDS} seconds later")
        expect(not psutil.pid_exists(pid), "the job's process is gone")
        expect(left <= idle + SLACK_BYTES, "no memory is left behind")
        expect(state == "success", "the next job gets the GPU, and only after that")


async def an_actions_job_sees_only_its_gpu(gpu: Gpu) -> None:
    async with trial(gpu, Path(sys.argv[1])) as at:
        holding = at.folder / "holding"
        idle = await used_bytes(gpu, "before the jobs")
        leaves = f"setsid env -u RUNNER_TRACKING_ID python3 busy.py {holding} >/dev/null 2>&1 &"
        steps = [{"uses": "actions/checkout@v4"}, {"run": "python3 sees.py"}]
        left = {"run": f"{leaves}\nuntil [ -e {holding} ]; do sleep 0.1; done"}
        jobs = {
            "one": {"runs-on": ["self-hosted", "one"], "steps": [*steps, left]},
            "none": {"runs-on": ["self-hosted", "none"], "steps": steps},
        }
        workflow = {"on": "pull_request", "env": {"CUDA_VISIBLE_DEVICES": "0"}, "jobs": jobs}
        entries = [{"labels": ["self-hosted", name], "gpus": int(name == "one")} for name in jobs]
        pipeline = {
            "version": 1,
            "actions-runners": entries,
            "jobs": {"gpu": {"wait-for": [*jobs]}},
        }
        files = {".github/flopgate.yml": pipeline, ".github/workflows/gpu.yml": workflow}
        await at.project.push({name: json.dumps(each) for name, each in files.items()})
        pull = await at.project.open_pull_request({"sees.py": SEES, "busy.py": BUSY})
        expect(await at.finish(pull) == "success", "both jobs pass")

        checks = await at.project.checks(pull.sha)
        for name, ids in {"one": [gpu.id], "none": []}.items():
            log = await at.project.text(f"actions/jobs/{checks[name].id}/logs")
            say(next(line for line in log.splitlines() if "PyTorch sees" in line))
            expect(f"PyTorch sees {ids} and sums 1024.0" in log, f"the job {name} sees {ids}")
        pid = int(holding.read_text())
        await at.project.until(lambda: asyncio.to_thread(psutil.pid_exists, pid), operator.not_)
        await asyncio.sleep(RELEASE_SECONDS)
        left_bytes = await used_bytes(gpu, "after the jobs")
        expect(left_bytes <= idle + SLACK_BYTES, "the CUDA process that a step left is ended")


async def attempt(check: Callable[[Gpu], Awaitable[None]], gpu: Gpu, share: float) -> bool:
    """Gives a check its share of the time that is left."""
    say(f"=== {check.__name__}")
    try:
        async with asyncio.timeout(share * (STARTED + CHECKS_SECONDS - time.monotonic())):
            await check(gpu)
    except Exception:
        say(f"=== FAILED: {check.__name__}\n{traceback.format_exc()}")
        return False
    say(f"=== PASSED: {check.__name__}")
    return True


async def main() -> bool:
    gpu = await the_gpu_is_found()
    if sys.argv[1:]:
        return await attempt(an_actions_job_sees_only_its_gpu, gpu, share=1)
    passed = [
        await attempt(an_idle_gpu_is_ready, gpu, share=0.15),
        await attempt(a_job_waits_for_foreign_memory, gpu, share=0.65),
        await attempt(a_cancelled_job_leaves_no_memory, gpu, share=1),
    ]
    say(f"{sum(passed)} of {len(passed)} checks passed")
    return all(passed)


if __name__ == "__main__":
    faulthandler.dump_traceback_later(HARD_STOP_SECONDS, exit=True)
    log_to_stderr(logging.INFO)
    sys.exit(not asyncio.run(main()))
