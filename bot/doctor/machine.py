"""Checks what a runner needs of its machine."""

import contextlib
import re
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp

from bot.doctor.finding import TIMEOUT_SECONDS, Finding, Level, cause_of
from bot.protocol import PREFIX, Gpu
from bot.runner.agent.token import RunnerToken
from bot.runner.errors import MachineError, RunnerError
from bot.runner.executors.docker.client import DockerClient
from bot.runner.gpus import nvidia
from bot.runner.gpus.discovery import find_gpus, shared_labels
from bot.runner.gpus.driver import DriverError, run_tool
from bot.runner.gpus.probe import probe_gpus

OLDEST_GIT = 2, 31


async def examine_machine(*, host_jobs: bool, on_server: bool) -> AsyncIterator[Finding]:
    """A server without GPUs is taken to run no jobs, so it may lack all of this."""
    gpus: list[Gpu] = []
    try:
        gpus = await find_gpus()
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
    try:
        async with _request("GET", url, "/healthz") as answer:
            answer.raise_for_status()
    except (aiohttp.ClientError, TimeoutError) as error:
        fix = "FLOPGATE_SERVER must be the server's public URL. Run this command there too."
        return Finding("fault", "server", f"It is not answering: {cause_of(error)}", fix)
    return Finding("ok", "server", "It answers.")


async def try_token(url: str, token: str | Path) -> Finding:
    """The server looks at the token before it refuses the empty report, so nothing is recorded."""
    fix = "Set FLOPGATE_RUNNER_TOKEN, or its file, to what `flopgate token create NAME` prints."
    try:
        bearer = {"Authorization": f"Bearer {RunnerToken(token).value}"}
        async with _request("POST", url, f"{PREFIX}/health", bearer) as answer:
            status = answer.status
    except RunnerError as error:
        return Finding("fault", "runner token", str(error), fix)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return Finding("fault", "runner token", f"It cannot be sent: {type(error).__name__}", fix)
    if status == 400:
        return Finding("ok", "runner token", "The server takes it.")
    if status == 401:
        return Finding("fault", "runner token", "The server refuses it: wrong or revoked.", fix)
    fix = f"Let {PREFIX}/ and its Authorization header through to the server."
    return Finding("fault", "runner token", f"The runners' route answers {status}.", fix)


@contextlib.asynccontextmanager
async def _request(
    method: str, url: str, path: str, headers: dict[str, str] | None = None
) -> AsyncIterator[aiohttp.ClientResponse]:
    timeout = aiohttp.ClientTimeout(TIMEOUT_SECONDS)
    async with (
        aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
        session.request(method, url.rstrip("/") + path, headers=headers) as answer,
    ):
        yield answer


async def _gpus(gpus: list[Gpu]) -> AsyncIterator[Finding]:
    if not gpus:
        fix = "Install NVIDIA's driver, or ROCm with amd-smi. Check CUDA_VISIBLE_DEVICES."
        yield Finding("warning", "GPUs", "None found, so only jobs without GPUs can run.", fix)
        return
    yield Finding("ok", "GPUs", f"{len(gpus)} found. Labels: {', '.join(shared_labels(gpus))}.")
    findings = (await probe_gpus(gpus)).findings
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
    engine = await DockerClient.connect()
    if engine is None:
        return Finding(
            if_absent,
            "Docker",
            "No engine answers, so no job with a `container` can run.",
            "Start Docker on Linux, and add this user to the group `docker`. To do without it, "
            "give the runner and this command --host-jobs.",
        )
    with contextlib.closing(engine):
        try:
            ids = [gpu.id for gpu in gpus if gpu.vendor == "nvidia"]
            problem = await _nvidia_problem(engine, ids, if_absent) if ids else None
        except MachineError as error:
            problem = Finding("fault", "Docker", error.reason, "Restart Docker.")
    return problem or Finding("ok", "Docker", "It answers.")


async def _nvidia_problem(engine: DockerClient, ids: list[str], if_unfit: Level) -> Finding | None:
    if await engine.is_podman():
        text = "Podman answers in its place, and would give containers no NVIDIA GPU."
        return Finding(if_unfit, "Docker", text, "Install Docker, or run jobs on the host.")
    if not any(map(shutil.which, ("nvidia-container-runtime-hook", "nvidia-cdi-hook"))):
        text = "It answers, but NVIDIA's hook is not on the PATH, so containers may get no GPU."
        fix = "Install the NVIDIA Container Toolkit, and restart Docker."
        return Finding("warning", "Docker", text, fix)
    info = await engine.call(lambda api: api.info())
    if info.get("CgroupDriver") == "systemd" and not nvidia.devices(ids):
        text = "It answers, but `systemctl daemon-reload` can take the GPUs from running jobs."
        fix = "Let the runner see /dev/nvidia* and /proc/driver/nvidia, or use Docker's cgroupfs."
        return Finding("warning", "Docker", text, fix)
    return None


async def _git() -> Finding:
    fix = "Install git {}.{} or later.".format(*OLDEST_GIT)
    try:
        version = (await run_tool(["git", "--version"], TIMEOUT_SECONDS)).output.strip()
    except OSError as error:
        return Finding("fault", "git", f"It cannot be run: {error}", fix)
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_GIT:
        return Finding("fault", "git", f"Too old: {version}", fix)
    return Finding("ok", "git", version)
