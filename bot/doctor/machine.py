"""What a runner needs of its machine."""

import re
import shutil
from collections.abc import AsyncIterator

import aiohttp

from bot.doctor.finding import PATIENCE_SECONDS, Finding, Level
from bot.protocol import Gpu
from bot.runner.engine import Engine
from bot.runner.gpus.discovery import find, shared_labels
from bot.runner.gpus.driver import DriverError, ask
from bot.runner.gpus.probe import read_driver

OLDEST_GIT = 2, 31


async def examine_machine(*, host_jobs: bool, on_server: bool) -> AsyncIterator[Finding]:
    """A server without GPUs is taken to run no jobs, so it may lack all of this."""
    gpus: list[Gpu] = []
    try:
        gpus = await find()
    except DriverError as error:
        yield Finding("fault", "GPUs", str(error), "Reload the driver, or restart the machine.")
    else:
        if on_server and not gpus:
            yield Finding("skipped", "runner", "No GPUs here. Run this on each GPU machine too.")
            return
        async for finding in _gpus(gpus):
            yield finding
    yield await _docker(gpus, "skipped" if host_jobs else "fault")
    yield await _git()


async def reach_server(url: str) -> Finding:
    timeout = aiohttp.ClientTimeout(PATIENCE_SECONDS)
    try:
        async with aiohttp.request("GET", f"{url.rstrip('/')}/healthz", timeout=timeout) as answer:
            answer.raise_for_status()
    except (aiohttp.ClientError, TimeoutError) as error:
        fix = "FLOPGATE_SERVER must be the server's public URL. Run this command there too."
        return Finding(
            "fault", "server", f"It is not answering: {str(error) or 'time ran out'}", fix
        )
    return Finding("ok", "server", "It answers.")


async def _gpus(gpus: list[Gpu]) -> AsyncIterator[Finding]:
    if not gpus:
        fix = "Install NVIDIA's driver, or ROCm with amd-smi. Check CUDA_VISIBLE_DEVICES."
        yield Finding("warning", "GPUs", "None found, so only jobs without GPUs can run.", fix)
        return
    yield Finding("ok", "GPUs", f"{len(gpus)} found. Labels: {', '.join(shared_labels(gpus))}.")
    findings = (await read_driver(gpus)).findings
    for gpu in gpus:
        topic, found = f"GPU {gpu.index}", findings[gpu.id]
        spare = f"or start the runner with --exclude-gpu {gpu.index}."
        if found.state == "ready":
            yield Finding("ok", topic, f"{gpu.name}, idle.")
        elif found.state == "occupied":
            yield Finding("warning", topic, found.detail, f"If that is no job, end it, {spare}")
        else:
            yield Finding("fault", topic, found.detail, f"Reset the GPU, {spare}")


async def _docker(gpus: list[Gpu], if_absent: Level) -> Finding:
    engine = await Engine.connect()
    if engine is None:
        return Finding(
            if_absent,
            "Docker",
            "No engine answers, so no job with a `container` can run.",
            "Start Docker on Linux, and add this user to the group `docker`. To do without it, "
            "give the runner and this command --host-jobs.",
        )
    engine.close()
    hooks = ("nvidia-container-runtime-hook", "nvidia-cdi-hook")
    if gpus and gpus[0].vendor == "nvidia" and not any(map(shutil.which, hooks)):
        text = "It answers, but NVIDIA's hook is not on the PATH, so containers may get no GPU."
        fix = "Install the NVIDIA Container Toolkit, and restart Docker."
        return Finding("warning", "Docker", text, fix)
    return Finding("ok", "Docker", "It answers.")


async def _git() -> Finding:
    fix = "Install git {}.{} or later.".format(*OLDEST_GIT)
    try:
        version = (await ask(["git", "--version"], PATIENCE_SECONDS)).output.strip()
    except OSError as error:
        return Finding("fault", "git", f"It cannot be run: {error}", fix)
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_GIT:
        return Finding("fault", "git", f"Too old: {version}", fix)
    return Finding("ok", "git", version)
