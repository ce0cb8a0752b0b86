"""A bare repository on disk, driven by the git program (2.38 or newer) off the event loop."""

import asyncio
import os
import re
import shutil
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from bot.devtools.fake_github import git_output

DEFAULT_BRANCH = "main"
NO_COMMIT = "0" * 40
CACHED_OUTPUTS = 512
MAX_CACHED_BYTES = 1 << 20

_SHA = re.compile(r"[0-9a-f]{7,40}")
_SETTINGS = {
    "core.fsync": "none",
    "fastimport.unpackLimit": "0",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "receive.autogc": "false",
    "receive.hideRefs": "refs/pull",  # only GitHub itself writes these
    "uploadpack.allowFilter": "true",
    "uploadpack.allowReachableSHA1InWant": "true",
    "user.name": "GitHub",
    "user.email": "noreply@github.invalid",
}
_OPTIONS = [word for name, value in _SETTINGS.items() for word in ("-c", f"{name}={value}")]


class GitFailure(Exception):
    pass


class BareRepository:
    """Refs are read and written as loose files, which saves a process each: nothing packs them."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.refs: dict[str, str] = {}
        self._cache: dict[tuple[str, ...], bytes] = {}
        self._commits: dict[str, git_output.GitCommit] = {}

    async def create(self, files: Mapping[str, str | bytes]) -> None:
        self._init()
        await self.fast_import(commit_command(DEFAULT_BRANCH, "Initial commit", files))

    async def clone(self, source: "BareRepository") -> None:
        self._init()
        shutil.copytree(source.path / "objects", self.path / "objects", dirs_exist_ok=True)
        for ref, sha in source.refs.items():
            if ref.startswith(("refs/heads/", "refs/tags/")):
                self.set_ref(ref, sha)

    async def serve(self, service: str, request: bytes | None, protocol: str) -> bytes:
        """One round of smart HTTP; without a request, the advertisement that opens it."""
        mode = ["--advertise-refs"] if request is None else []
        arguments = [service, "--stateless-rpc", *mode, str(self.path)]
        # A failure is reported to the client inside the protocol, whatever the exit status.
        return (await self._spawn(arguments, request or b"", {"GIT_PROTOCOL": protocol})).stdout

    def branch(self, name: str) -> str | None:
        return self.refs.get(f"refs/heads/{name}")

    async def reload_refs(self) -> None:
        def read() -> dict[str, str]:
            files = sorted(filter(Path.is_file, (self.path / "refs").rglob("*")))
            return {str(file.relative_to(self.path)): file.read_text().strip() for file in files}

        self.refs = await asyncio.to_thread(read)

    def set_ref(self, ref: str, sha: str) -> None:
        """Points a ref at a commit; NO_COMMIT deletes it."""
        file, staged = self.path / ref, self.path / "staged-ref"
        if sha == NO_COMMIT:
            file.unlink()
            del self.refs[ref]
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            staged.write_text(f"{sha}\n")
            staged.replace(file)  # A fetch may be reading it.
            self.refs[ref] = sha

    async def copy_commit(self, source: "BareRepository", sha: str) -> None:
        if source is not self:
            await self._run("fetch", "--no-tags", "--no-write-fetch-head", str(source.path), sha)

    async def resolve(self, name: str) -> git_output.GitCommit | None:
        """The commit that a branch, tag, ref or SHA names."""
        name = DEFAULT_BRANCH if name == "HEAD" else name
        refs = (prefix + name for prefix in ("", "refs/", "refs/heads/", "refs/tags/"))
        sha = next((self.refs[ref] for ref in refs if ref in self.refs), name)
        try:
            return await self.commit(sha) if _SHA.fullmatch(sha) else None
        except GitFailure:
            return None

    async def commit(self, sha: str) -> git_output.GitCommit:
        return self._commits.get(sha) or (await self._log("-1", f"{sha}^{{commit}}"))[0]

    async def commits(self, shas: Sequence[str]) -> list[git_output.GitCommit]:
        return await self._log("--no-walk", *shas)

    async def commits_between(self, base: str, head: str) -> list[git_output.GitCommit]:
        """What head has and base lacks, oldest first."""
        return await self._log("--reverse", f"{base}..{head}")

    async def merge_base(self, one: str, other: str) -> str | None:
        try:
            return (await self._cached("merge-base", one, other)).decode().strip()
        except GitFailure:
            return None

    async def compare(self, base: str, head: str) -> git_output.GitComparison | None:
        """The three-dot comparison, or None for unrelated histories."""
        merge_base = await self.merge_base(base, head)
        if merge_base is None:
            return None
        diff = await self._cached("diff-tree", "-r", "-M", "-z", "--raw", "-p", merge_base, head)
        return git_output.GitComparison(
            merge_base, await self.commits_between(base, head), git_output.parse_diff(diff)
        )

    async def tree(self, sha: str) -> dict[str, git_output.TreeEntry]:
        """Every file and directory below a tree or commit, by path."""
        return git_output.parse_tree(await self._cached("ls-tree", "-r", "-t", "-l", "-z", sha))

    async def blob(self, sha: str) -> bytes:
        return await self._cached("cat-file", "blob", sha)

    async def archive(self, sha: str, *options: str) -> bytes:
        return await self._run("archive", "--format=tar.gz", *options, sha)

    async def fast_import(self, stream: bytes) -> None:
        await self._run("fast-import", "--quiet", "--date-format=now", stdin=stream)
        await self.reload_refs()

    async def write_blob(self, content: bytes) -> str:
        return await self._line("hash-object", "-w", "--stdin", stdin=content)

    async def write_tree(self, files: Mapping[str, git_output.TreeEntry]) -> str:
        listing = "".join(f"{entry.mode} {entry.sha}\t{path}\0" for path, entry in files.items())
        index = self.path / f"index-{uuid.uuid4().hex}"
        env = {"GIT_INDEX_FILE": str(index)}
        try:
            await self._run("update-index", "-z", "--index-info", stdin=listing.encode(), env=env)
            return await self._line("write-tree", env=env)
        finally:
            index.unlink(missing_ok=True)

    async def write_commit(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        identity: Mapping[str, str] | None = None,
    ) -> str:
        """`identity` holds git's GIT_AUTHOR_* and GIT_COMMITTER_* variables."""
        options = [word for parent in parents for word in ("-p", parent)]
        return await self._line("commit-tree", *options, tree, stdin=message.encode(), env=identity)

    async def merge(self, base: str, head: str, message: str) -> str | None:
        """A new merge commit, or None if the two conflict."""
        try:
            tree = await self._line("merge-tree", "--write-tree", base, head)
        except GitFailure:
            return None
        return await self.write_commit(tree, [base, head], message)

    def _init(self) -> None:
        for folder in ("objects", "refs"):
            (self.path / folder).mkdir(parents=True)
        (self.path / "HEAD").write_text(f"ref: refs/heads/{DEFAULT_BRANCH}\n")

    async def _log(self, *arguments: str) -> list[git_output.GitCommit]:
        output = await self._cached(
            "log", "-z", f"--format={git_output.COMMIT_FORMAT}", *arguments, "--"
        )
        commits = git_output.parse_commits(output)
        self._commits |= {commit.sha: commit for commit in commits}
        return commits

    async def _cached(self, *arguments: str) -> bytes:
        """Asks git once. Only for questions put in SHAs, whose answers cannot change."""
        if arguments in self._cache:
            return self._cache[arguments]
        answer = await self._run(*arguments)
        if len(answer) <= MAX_CACHED_BYTES:
            self._cache[arguments] = answer
        if len(self._cache) > CACHED_OUTPUTS:
            del self._cache[next(iter(self._cache))]
        return answer

    async def _line(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> str:
        return (await self._run(*arguments, stdin=stdin, env=env)).decode(errors="replace").strip()

    async def _run(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        done = await self._spawn(arguments, stdin, {"GIT_DIR": str(self.path), **(env or {})})
        if done.returncode:
            raise GitFailure(done.stderr.decode(errors="replace").strip())
        return done.stdout

    @staticmethod
    async def _spawn(
        arguments: Sequence[str], stdin: bytes, env: Mapping[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        # Nothing of the host's git configuration or environment may change the outcome.
        isolated = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", **env}
        command = ["git", *_OPTIONS, *arguments]
        return await asyncio.to_thread(
            lambda: subprocess.run(command, input=stdin, env=isolated, capture_output=True)
        )


def commit_command(
    branch: str, message: str, files: Mapping[str, str | bytes], parent: str | None = None
) -> bytes:
    """One commit, as `git fast-import` reads it."""

    def data(content: str | bytes) -> bytes:
        raw = content.encode() if isinstance(content, str) else content
        return b"data %d\n%b\n" % (len(raw), raw)

    header = f"commit refs/heads/{branch}\ncommitter GitHub <noreply@github.invalid> now\n"
    parts = [header.encode(), data(message), f"from {parent}\n".encode() if parent else b""]
    parts += [f"M 100644 inline {path}\n".encode() + data(each) for path, each in files.items()]
    return b"".join(parts)
