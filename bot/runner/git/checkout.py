"""Checks out one commit, by way of the machine's mirror of the repository."""

import asyncio
import contextlib
import re
import tempfile
from collections.abc import Awaitable, Callable
from itertools import islice
from pathlib import Path

import structlog

from bot.asyncutil import back_off, in_thread
from bot.pipeline.spec import CheckoutSpec
from bot.runner import files
from bot.runner.errors import JobError, MergeConflictError
from bot.runner.git import command
from bot.runner.git.command import FIXED_IDENTITY, Git, GitCommandError, borrow_objects
from bot.runner.job.services import GitRemote, JobServices

FETCH_RETRIES = 3
MAX_NAMED_CONFLICTS = 20
MAX_RENAMED_SUBMODULES = 50

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--update-shallow")
_TAGS = "+refs/tags/*:refs/tags/*"
_BROKEN_SUBMODULE = re.compile(
    r"not our ref|did not contain|not found|not allowed|No url found|could not read Username"
)
_NOT_THE_MIRROR = re.compile(r"unable to access|not our ref|could not read Username|RPC failed")

log = structlog.get_logger()


class GitMirror:
    """A bare repository that only the runner writes to. Workspaces get copies of its objects."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._git = Git(folder)
        self._writing = asyncio.Lock()

    async def fetch(self, commits: list[str], services: JobServices, all_refs: bool) -> None:
        for sha in commits:
            if not re.fullmatch(r"[0-9a-f]{40}", sha):
                raise JobError(f"{sha!r} is not the full name of a commit.")
        async with self._writing:
            await Git.init(self.folder, "--bare")
            refspecs = [f"{sha}:{_ref(sha)}" for sha in commits if not await self.has(sha)]
            if refspecs:
                await self._fetch(services, *refspecs)
            if all_refs:
                await self._fetch(services, "--prune", "+refs/heads/*:refs/heads/*", _TAGS)

    async def merge(self, head: str, base: str, scratch: Path) -> str:
        """Merges in a repository of its own, since the workspace may lack the history."""
        folder = Path(tempfile.mkdtemp(dir=scratch))
        git = (await Git.init(folder)).with_env(FIXED_IDENTITY)
        borrow_objects(folder / ".git", self.folder / "objects")
        await git("checkout", "--quiet", "--detach", head)
        try:
            await git("merge", "--quiet", "--no-ff", "-m", f"Merge {base} into {head}", base)
        except GitCommandError as error:
            conflicts = await git.records("diff", "--name-only", "--diff-filter=U")
            if not conflicts and "unrelated histories" not in error.reason:
                raise
            raise MergeConflictError(_describe(conflicts)) from error
        merged = await git("rev-parse", "HEAD")
        async with self._writing:
            await self._git(*_FETCH, str(folder), f"HEAD:{_ref(merged)}")
        await in_thread(files.remove, folder)
        return merged

    async def copy_to(self, workspace: Path, sha: str, depth: int, origin: str) -> None:
        git = await Git.init(workspace)
        await git("remote", "add", "--", "origin", origin)
        history = [f"--depth={depth}"] if depth else []
        refs = [] if depth else ["+refs/heads/*:refs/remotes/origin/*", _TAGS]
        await git(*_FETCH, "--no-auto-gc", *history, str(self.folder), _ref(sha), *refs)
        await git("checkout", "--quiet", "--detach", sha)

    async def discard_if_damaged(self, error: GitCommandError) -> bool:
        """Whether the error may have been the mirror's. Another job may have mended it since."""
        if _NOT_THE_MIRROR.search(error.log_tail):  # A large mirror takes minutes to examine.
            return False
        async with self._writing:
            try:
                await self._git("--git-dir=.", "fsck", "--no-dangling", "--no-progress")
            except (GitCommandError, OSError):
                log.warning("Discarding a damaged mirror", path=str(self.folder))
                await in_thread(files.remove, self.folder)
        return True

    async def files_of(self, sha: str) -> list[str]:
        return await self._git.records("ls-tree", "-r", "--name-only", sha)

    async def has(self, sha: str) -> bool:
        # The ref, unlike the bare object, proves that an earlier fetch ran to its end.
        return bool(await self._git("for-each-ref", _ref(sha)))

    async def _fetch(self, services: JobServices, *arguments: str) -> None:
        async def fetch(remote: GitRemote) -> None:
            git = self._git.with_env(command.credential_env(remote))
            try:
                await git(*_FETCH, remote.url, *arguments)
            except GitCommandError as error:
                moved = command.redirected_urls(error)
                if not (moved and (url := await command.redirect_target(git, remote.url))):
                    raise
                await git(*_FETCH, url, *arguments)

        await _with_retries(services, fetch)


async def update_submodules(workspace: Path, checkout: CheckoutSpec, services: JobServices) -> None:
    """Only for a fresh workspace, whose git configuration is still the runner's own."""
    git = Git(workspace).with_env({"GIT_ALLOW_PROTOCOL": "http:https"})
    arguments = ["submodule", "update", "--quiet", "--init", "--force"]
    if checkout.fetch_depth:
        arguments.append(f"--depth={checkout.fetch_depth}")
    if checkout.submodules == "recursive":
        arguments.append("--recursive")

    async def update(remote: GitRemote) -> None:
        authorised = git.with_env(command.credential_env(remote))
        for _ in range(MAX_RENAMED_SUBMODULES):
            try:
                await authorised(*arguments)
                return
            except GitCommandError as error:
                if not await _follow_renames(authorised, command.redirected_urls(error)):
                    raise
        raise JobError("Too many submodules are renamed. Give their new names in .gitmodules.")

    try:
        await _with_retries(services, update)
    except GitCommandError as error:
        if _BROKEN_SUBMODULE.search(error.log_tail):
            raise JobError("A submodule cannot be checked out.", error.log_tail) from error
        raise


async def _follow_renames(git: Git, old_urls: set[str]) -> bool:
    """Gives the submodules that have these addresses their new ones. False if there is none."""
    followed = False
    for config in filter(Path.is_file, git.folder.glob(".git/**/config") if old_urls else []):
        entries = await git.records("config", f"--file={config}", "--list")
        for key, _, written in (entry.partition("\n") for entry in entries):
            if not re.fullmatch(r"submodule\..*\.url", key):
                continue
            old = (await git("ls-remote", "--get-url", "--", written)).rstrip("/")
            if old in old_urls and (new := await command.redirect_target(git, old)):
                await git("config", f"--file={config}", "--", key, new)
                followed = True
    return followed


async def _with_retries(
    services: JobServices, fetch: Callable[[GitRemote], Awaitable[None]]
) -> None:
    for pause in islice(back_off(), FETCH_RETRIES):
        with contextlib.suppress(GitCommandError):
            return await fetch(await services.remote())
        await asyncio.sleep(pause)
    return await fetch(await services.remote())


def _ref(sha: str) -> str:
    return f"refs/commits/{sha}"


def _describe(conflicts: list[str]) -> str:
    if not conflicts:
        return "The head shares no history with the base branch."
    unnamed = len(conflicts) - MAX_NAMED_CONFLICTS
    more = f" and {unnamed} more files" if unnamed > 0 else ""
    names = ", ".join(conflicts[:MAX_NAMED_CONFLICTS])
    return f"The head conflicts with the base branch in {names}{more}."
