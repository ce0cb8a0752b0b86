"""Starts the fake GitHub, the bot and a runner, all on loopback."""

import os
import shlex
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import TypeVar

from bot.asyncutil import in_thread
from bot.devtools.fake_github.credentials import new_key_pair
from bot.devtools.fake_github.model import FakeApp
from bot.devtools.fake_github.server import FakeGitHub
from bot.devtools.sandbox.client import SandboxError, SandboxInfo
from bot.engine.background.sweep import sweep
from bot.engine.services import open_services
from bot.github.manifest import manifest
from bot.github.runners import PERMISSIONS
from bot.protocol import Gpu
from bot.runner.agent import claim_loop
from bot.runner.config import RunnerConfig
from bot.runner.files import remove
from bot.runner.machine.resources import open_machine
from bot.runner.machine.work_dir import is_in_use
from bot.service import in_background, serving
from bot.settings import FILE_VARIABLE, VARIABLES, Settings

G = TypeVar("G", bound=FakeGitHub)
REPO, FORK = "acme/kernels", "outsider/kernels"
ROLES = {"admin": "admin", "writer": "write", "triager": "triage"}
_KEY_FILE = "app-key.pem"
_key_pair = cache(new_key_pair)  # Making one takes longer than the rest of the start.


@asynccontextmanager
async def open_fake_github(
    kind: type[G], folder: Path, bot_url: str, *, api_prefix: str = "", private: bool = False
) -> AsyncIterator[tuple[G, SandboxInfo, dict[str, str]]]:
    """Yields a fake with the App installed, its addresses and tokens, and the server's settings."""
    private_key, public_key = _key_pair()
    wanted, secret = manifest(), token_hex(16)
    app = FakeApp(
        id=1,
        slug="flopgate",
        public_key=public_key,
        webhook_secret=secret,
        permissions=dict(wanted.default_permissions),
        events=list(wanted.default_events),
        client_id=f"Iv1.{token_hex(8)}",
        client_secret=token_hex(20),
        callback_urls=wanted.for_server(bot_url)["callback_urls"],
    )
    key_file = folder / _KEY_FILE
    key_file.write_text(private_key)
    async with kind.serve(folder / "github", app, api_prefix) as github:
        tokens = {login: github.add_user(login) for login in [*ROLES, "outsider"]}
        files = {"README.md": "# Kernels\n"}
        await github.create_repository(REPO, roles=ROLES, files=files, private=private)
        await github.fork(REPO, "outsider")
        await github.state.webhooks.settled()
        github.state.webhooks.url = f"{bot_url}/webhook"
        access = SandboxInfo(
            api_url=github.api_url,
            bot_url=bot_url,
            repo=REPO,
            fork=FORK,
            git_urls={
                "repo": github.git_url(REPO, "admin"),
                "fork": github.git_url(FORK, "outsider"),
            },
            tokens=tokens,
        )
        settings = {
            "app_id": str(app.id),
            "private_key_file": str(key_file),
            "webhook_secret": secret,
            "client_id": app.client_id,
            "client_secret": app.client_secret,
            "secret_key": token_hex(32),
            "github_api_url": github.api_url,
            "public_url": bot_url,
            "data_dir": str(folder / "server"),
        }
        yield github, access, settings


@asynccontextmanager
async def open_sandbox(
    folder: Path, gpus: list[Gpu], actions_runner: Path | None = None
) -> AsyncIterator[SandboxInfo]:
    folder.mkdir(parents=True, exist_ok=True)
    _bypass_proxy_for_loopback()
    await _remove_leftovers(folder.resolve())
    (folder / "sandbox.json").unlink(missing_ok=True)
    async with AsyncExitStack() as stack:
        state = Path(stack.enter_context(TemporaryDirectory(prefix="state-", dir=folder))).resolve()
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        bot_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        github = open_fake_github(FakeGitHub, state, bot_url)
        fake, access, values = await stack.enter_async_context(github)
        if actions_runner:
            allow_runners(fake)
        values |= {"sweep_seconds": "5", "settle_seconds": "2", "progress_seconds": "1"}
        values |= {"actions_hold_seconds": "3"}
        services = await stack.enter_async_context(open_services(Settings.of(values)))
        await sweep(services)
        await stack.enter_async_context(serving(services, listener))

        async with services.store.transaction() as tx:
            token = await tx.runners.register("sandbox", ["*"])
        config = replace(_runner_config(state, len(gpus)), actions_runner=actions_runner)
        runner = claim_loop.serve(config, bot_url, token, gpus)
        await stack.enter_async_context(in_background(runner))

        # The empty ones too, so that no setting of a real server applies to the sandbox.
        variables = {variable: values.get(name, "") for variable, name in VARIABLES.items()}
        variables[FILE_VARIABLE] = os.devnull
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
        _write_atomically(stack, folder / "sandbox.env", "".join(lines))
        _write_atomically(stack, folder / "sandbox.json", access.model_dump_json(indent=2))
        yield access


def allow_runners(github: FakeGitHub, level: str = "organisation") -> None:
    """Grants what `actions-runners` takes. GitHub's own machines then pass their jobs unrun."""
    permissions = manifest().default_permissions | {PERMISSIONS[level]: "write"}
    github.state.set_permissions(REPO.partition("/")[0], permissions)
    github.state.actions.pass_hosted_jobs = True


def _bypass_proxy_for_loopback() -> None:
    """For the bot, the runner and git. Jobs keep the machine's proxy for everything else."""
    excepted = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if excepted != "*":
        os.environ["no_proxy"] = ",".join(filter(None, [excepted, "127.0.0.1"]))


def _runner_config(state: Path, gpus: int) -> RunnerConfig:
    return RunnerConfig(
        # A runner removes the containers that bear its name.
        name=f"sandbox-{state.name.removeprefix('state-')}",
        work_dir=state / "runner",
        labels=["sandbox"],
        slots=max(4, gpus),
        host_jobs=True,
        fork_host_jobs=True,
    )


async def _remove_leftovers(folder: Path) -> None:
    """Ends the jobs of a sandbox that was killed, and deletes its files."""
    for state in [key.parent for key in folder.glob(f"state-*/{_KEY_FILE}")]:
        config = _runner_config(state, gpus=0)
        if is_in_use(config.work_dir):
            raise SandboxError(f"Another sandbox is using {folder}. Choose another --dir.")
        async with open_machine(config):
            await in_thread(remove, state)


def _write_atomically(stack: AsyncExitStack, path: Path, text: str) -> None:
    """A reader sees all of the file or none, and none once the sandbox is gone."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.touch(mode=0o600)
    partial.write_text(text)
    partial.replace(path)
    stack.callback(path.unlink, missing_ok=True)
