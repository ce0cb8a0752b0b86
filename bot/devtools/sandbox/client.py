"""A client that acts on a sandbox as people do: through git and GitHub's REST routes."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
from pydantic import AliasPath, BaseModel, Field

from bot.engine.publishing.benchmarks import MARKER

T = TypeVar("T")
Files = Mapping[str, str | bytes | None]
"""By path; None deletes."""

POLL_SECONDS = 0.04

_GIT_SETTINGS = (
    "user.name=Sandbox",
    "user.email=sandbox@example.com",
    "core.fsync=none",
    "maintenance.auto=false",
)


class SandboxError(Exception):
    pass


class SandboxInfo(BaseModel):
    """The contents of sandbox.json: addresses, repositories and tokens."""

    api_url: str
    bot_url: str
    repo: str
    fork: str
    git_urls: dict[str, str]
    tokens: dict[str, str]


class Check(BaseModel):
    id: int
    name: str
    status: str
    conclusion: str | None
    title: str | None = Field(validation_alias=AliasPath("output", "title"))
    summary: str | None = Field(validation_alias=AliasPath("output", "summary"))

    @property
    def state(self) -> str:
        return self.conclusion or self.status


@dataclass
class Project:
    """The sandbox's repository, reached through a clone and the REST API."""

    access: SandboxInfo
    clone: Path
    session: aiohttp.ClientSession
    patience: float
    """How many seconds to wait for anything."""
    _branches: int = 0

    async def api(self, method: str, path: str, body: Any = None, *, by: str = "admin") -> Any:
        return json.loads(await self.text(path, method, body, by=by) or "null")

    async def text(
        self, path: str, method: str = "GET", body: Any = None, *, by: str = "admin"
    ) -> str:
        """`path` is below the repository, unless it starts with a slash."""
        below = "" if path.startswith("/") else f"/repos/{self.access.repo}/"
        headers = {"Authorization": f"Bearer {self.access.tokens[by]}"}
        url = f"{self.access.api_url}{below}{path}"
        async with self.session.request(method, url, json=body, headers=headers) as response:
            text = await response.text()
            if not response.ok:
                raise SandboxError(f"{method} {path} gave {response.status}: {text}")
            return text

    async def git(self, *arguments: str) -> str:
        environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "no_proxy": "127.0.0.1"}
        options = [word for setting in _GIT_SETTINGS for word in ("-c", setting)]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            "git", *options, *arguments, cwd=self.clone, env=environment, stdout=pipe, stderr=pipe
        )
        output, errors = await process.communicate()
        if process.returncode:
            raise SandboxError(f"git {arguments[0]} failed: {errors.decode()}")
        return output.decode().strip()

    async def push(
        self, files: Files, branch: str = "main", *, start: str | None = None, to: str = "repo"
    ) -> str:
        """Commits the files on a branch, or on a new one from `start`, and returns the SHA."""
        await self.git("checkout", "-q", *(["-B", branch, start] if start else [branch]))
        for name, content in files.items():
            path = self.clone / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        await self.git("add", "--all", "--force")
        await self.git("commit", "-q", "--allow-empty", "-m", f"Work on {branch}")
        await self.git("push", "-q", "--force", self.access.git_urls[to], branch)
        return await self.git("rev-parse", "HEAD")

    async def open_pull_request(
        self, files: Files, *, by: str = "writer", base: str = "main", **fields: Any
    ) -> "Pull":
        """The outsider's comes from the fork."""
        self._branches += 1
        branch, to = f"change-{self._branches}", "fork" if by == "outsider" else "repo"
        sha = await self.push(files, branch, start=base, to=to)
        head = f"{by}:{branch}" if to == "fork" else branch
        body = {"title": "A change", "head": head, "base": base, **fields}
        return Pull(self, (await self.api("POST", "pulls", body, by=by))["number"], branch, sha, to)

    async def checks(self, sha: str) -> dict[str, Check]:
        listed = await self.api("GET", f"commits/{sha}/check-runs?per_page=100")
        return {run["name"]: Check.model_validate(run) for run in listed["check_runs"]}

    async def check(self, sha: str, *states: str, name: str = "flopgate", says: str = "") -> Check:
        """Waits until the check is in one of these states and has these words."""

        def fits(check: Check | None) -> bool:
            in_state = check is not None and (not states or check.state in states)
            return bool(in_state and check and says in f"{check.title}\n{check.summary}")

        found = await self.until(lambda: self.checks(sha), lambda checks: fits(checks.get(name)))
        return found[name]

    async def until(
        self, look: Callable[[], Awaitable[T]], done: Callable[[T], object] = bool
    ) -> T:
        deadline = time.monotonic() + self.patience
        while not done(seen := await look()):
            if time.monotonic() > deadline:
                raise SandboxError(f"Gave up after {self.patience:g} seconds, seeing {seen}")
            await asyncio.sleep(POLL_SECONDS)
        return seen


@dataclass
class Pull:
    """A pull request that the client opened."""

    project: Project = field(repr=False)
    number: int
    branch: str
    sha: str
    remote: str

    async def push(self, files: Files) -> str:
        self.sha = await self.project.push(files, self.branch, to=self.remote)
        return self.sha

    async def comment(self, text: str, *, by: str = "writer") -> int:
        made = await self.project.api("POST", f"{self._issue}/comments", {"body": text}, by=by)
        return int(made["id"])

    async def command(self, text: str, *, by: str = "writer") -> str:
        """Comments, and waits for the bot's reaction."""
        url = f"issues/comments/{await self.comment(text, by=by)}/reactions"
        return str((await self.project.until(lambda: self.project.api("GET", url)))[0]["content"])

    async def labels(self) -> set[str]:
        return {label["name"] for label in await self.project.api("GET", f"{self._issue}/labels")}

    async def check(self, *states: str, name: str = "flopgate", says: str = "") -> Check:
        return await self.project.check(self.sha, *states, name=name, says=says)

    async def bot_comments(self) -> list[str]:
        comments = await self.project.api("GET", f"{self._issue}/comments?per_page=100")
        return [comment["body"] for comment in comments if comment["user"]["type"] == "Bot"]

    async def benchmark_comments(self) -> list[str]:
        return [body for body in await self.bot_comments() if MARKER in body]

    @property
    def _issue(self) -> str:
        return f"issues/{self.number}"


@asynccontextmanager
async def open_project(
    access: SandboxInfo, clone: Path, patience: float = 60
) -> AsyncIterator[Project]:
    clone.mkdir(parents=True)
    async with aiohttp.ClientSession() as session:
        project = Project(access, clone, session, patience)
        await project.git("clone", "-q", "--template=", access.git_urls["repo"], ".")
        yield project


def files_under(folder: Path) -> dict[str, bytes]:
    paths = [path for path in folder.rglob("*") if "__pycache__" not in path.parts]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}
