"""Runs git without the machine's own configuration, and sends a token to one host only."""

import asyncio
import base64
import contextlib
import os
import re
import signal
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from bot.asyncutil import uninterrupted
from bot.runner.errors import MachineError
from bot.runner.job.services import GitRemote

# With these, the same parents and tree give the same commit on every machine.
FIXED_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in [
        ("NAME", "Flopgate"),
        ("EMAIL", "flopgate@localhost"),
        ("DATE", "2000-01-01T00:00:00+0000"),
    ]
}
ISOLATED = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
_SETTINGS = [
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    "http.lowSpeedLimit=1000",
    "http.lowSpeedTime=120",
]
_REDIRECTED = re.compile(r"unable to access '(.*)': The requested URL returned error: 30[1278]")
_LOCATION = re.compile(r"Recv header: location: (\S+)", re.IGNORECASE)


class GitCommandError(MachineError):
    def __init__(self, command: str, output: str) -> None:
        lines = output.strip().splitlines() or ["no message"]
        cause = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1])
        super().__init__(f"git {command} failed: {cause.rstrip('.')}.", "\n".join(lines[-30:]))


class Git:
    def __init__(self, folder: Path, env: Mapping[str, str] = ISOLATED) -> None:
        self.folder = folder
        self._env = env

    @classmethod
    async def init(cls, folder: Path, *options: str) -> "Git":
        folder.mkdir(parents=True, exist_ok=True)
        git = cls(folder)
        await git("init", "--quiet", "--template=", "--initial-branch=main", *options)
        return git

    def with_env(self, env: Mapping[str, str]) -> "Git":
        return Git(self.folder, {**self._env, **env})

    async def __call__(self, *arguments: str) -> str:
        return os.fsdecode(await self.raw(*arguments)).strip()

    async def records(self, command: str, *arguments: str) -> list[str]:
        """For the commands that list paths, whatever characters those hold."""
        return os.fsdecode(await self.raw(command, "-z", *arguments)).split("\0")[:-1]

    async def raw(self, *arguments: str, stdin: bytes = b"") -> bytes:
        process = await asyncio.create_subprocess_exec(
            "git",
            *(word for setting in _SETTINGS for word in ("-c", setting)),
            *("-c", f"safe.directory={self.folder}"),  # In a pod, the workspace is root's.
            *arguments,
            cwd=self.folder,
            env={**_inherited(), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **self._env},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            output, errors = await process.communicate(stdin)
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # Not KILL: git removes its lock files.
            await uninterrupted(process.communicate())
            raise
        if process.returncode != 0:
            raise GitCommandError(arguments[0], errors.decode(errors="replace"))
        return output


def _inherited() -> dict[str, str]:
    dropped = re.compile(r"GIT_(?!SSL_)|FLOPGATE_")
    return {name: value for name, value in os.environ.items() if not dropped.match(name)}


def borrow_objects(git_dir: Path, objects: Path) -> None:
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")


def credential_env(remote: GitRemote) -> dict[str, str]:
    """An environment that sends the token to the remote's origin alone, and stores it nowhere."""
    url = urlsplit(remote.url)
    if remote.token is None or url.scheme not in ("http", "https"):
        return {}
    origin = f"{url.scheme}://{url.netloc}/"
    basic = base64.b64encode(f"x-access-token:{remote.token}".encode()).decode()
    settings = {
        f"http.{origin}.extraHeader": f"Authorization: Basic {basic}",
        f"http.{origin}.followRedirects": "false",  # The header would follow too.
        f"url.{origin}.insteadOf": f"git@{url.hostname}:",
    }
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


def redirected_urls(error: GitCommandError) -> set[str]:
    """The addresses that answered with a redirect, which `credential_env` forbids git to follow."""
    return {url.rstrip("/") for url in _REDIRECTED.findall(error.log_tail)}


async def redirect_target(git: Git, url: str) -> str | None:
    """Where a renamed repository is now. Asked afresh there, git sends no other host the token.

    It is read from git's trace, so that the request uses git's proxy and certificates.
    """
    with tempfile.NamedTemporaryFile() as trace:
        tracing = git.with_env({"GIT_TRACE_CURL": trace.name, "GIT_TRACE_CURL_NO_DATA": "1"})
        with contextlib.suppress(GitCommandError):
            await tracing("ls-remote", "--", url, "HEAD")
        location = _LOCATION.search(trace.read().decode(errors="replace"))
    new = urljoin(f"{url}/info/refs", location[1]) if location else ""
    is_as_safe = urlsplit(new).scheme in ("https", urlsplit(url).scheme)
    return new.partition("/info/refs")[0] if is_as_safe else None
