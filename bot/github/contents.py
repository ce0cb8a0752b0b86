"""Files, commits and refs."""

import posixpath
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from bot.github import schemas
from bot.github.client import GitHubClient, GitHubError
from bot.github.pulls import paths_of
from bot.protocol import ChangedFile

COMPARE_FILE_CAP = 300
CACHED_BYTES = 32 * 2**20
_ENTRY_BYTES = 512


class FileCache:
    """Files by repository, commit and name. They never change; the least recently used go."""

    def __init__(self) -> None:
        self._files: OrderedDict[tuple[str, str, str], bytes | None] = OrderedDict()
        self._size = 0

    def __getitem__(self, key: tuple[str, str, str]) -> bytes | None:
        self._files.move_to_end(key)
        return self._files[key]

    def put(self, key: tuple[str, str, str], content: bytes | None) -> None:
        if key not in self._files:
            self._files[key] = content
            self._size += _ENTRY_BYTES + len(content or b"")
        while self._size > CACHED_BYTES:
            self._size -= _ENTRY_BYTES + len(self._files.popitem(last=False)[1] or b"")


@dataclass(frozen=True)
class Diff:
    """The paths that GitHub lists as changed since a merge base."""

    merge_base: str
    listed: list[str]
    complete: bool

    @property
    def paths(self) -> list[str] | None:
        """Changed since the merge base; None if GitHub cut the list short."""
        return self.listed if self.complete else None


@dataclass(frozen=True)
class Contents:
    client: GitHubClient
    path: str
    cache: FileCache

    async def file(self, sha: str, name: str) -> bytes | None:
        """None only if the commit is known not to have it."""
        key = (self.path, sha, name)
        with suppress(KeyError):
            return self.cache[key]
        url = f"{self.path}/contents/{quote(name)}?ref={sha}"
        raw = {"Accept": "application/vnd.github.raw+json"}
        try:
            content: bytes | None = (await self.client.send("GET", url, headers=raw)).content
        except GitHubError as error:
            if error.status != 404 or not await self._lacks(sha, name):
                raise
            content = None
        self.cache.put(key, content)
        return content

    async def tip(self, branch: str) -> str | None:
        return await self._ref(f"heads/{branch}")

    async def tips(self) -> dict[str, str]:
        return await self._refs("heads/")

    async def tag_object(self, tag: str) -> str | None:
        return await self._ref(f"tags/{tag}")

    async def tags(self) -> dict[str, str]:
        """What each points at: a commit, or for an annotated tag its own object."""
        return await self._refs("tags/")

    async def commit(self, ref: str) -> schemas.CommitJson | None:
        """The commit that a SHA, a branch or a tag names."""
        if _leaves_its_path(ref):
            return None
        url = f"{self.path}/commits/{quote(ref)}"
        try:
            return await self.client.get(schemas.CommitJson, url, per_page=1)
        except GitHubError as error:
            if error.status in (404, 422):
                return None
            raise

    async def diff(self, base_sha: str, head_sha: str) -> Diff | None:
        """None if the two share no history, or GitHub lacks one of them, perhaps only as yet."""
        url = f"{self.path}/compare/{base_sha}...{head_sha}"
        found = await self.client.get_if_there(schemas.ComparisonJson, url, per_page=1)
        if found is None:
            return None
        complete = found.files is not None and len(found.files) < COMPARE_FILE_CAP
        return Diff(found.merge_base_commit.sha, paths_of(found.files or []), complete)

    async def merge_base(self, base_sha: str, head_sha: str) -> str:
        """Only a comparison's first page lists files, so this may work where `diff` times out."""
        url = f"{self.path}/compare/{base_sha}...{head_sha}"
        found = await self.client.get(schemas.ComparisonJson, url, per_page=1, page=2)
        return found.merge_base_commit.sha

    async def parents_between(
        self, base_sha: str, head_sha: str, limit: int
    ) -> dict[str, list[str]] | None:
        """The parents of each commit that the head has and the base lacks; None past the limit."""
        url, total = f"{self.path}/compare/{base_sha}...{head_sha}", 0
        parents: dict[str, list[str]] = {}
        async for page in self.client.pages(schemas.ComparedCommitsJson, url):
            if (total := page.total_commits) > limit:
                return None
            parents |= {each.sha: [parent.sha for parent in each.parents] for each in page.commits}
        if len(parents) != total:  # A commit that is left out would be taken for the base's.
            raise GitHubError(f"only {len(parents)} of {total} commits were listed")
        return parents

    async def first_parent(self, sha: str) -> str | None:
        """From the git database, which works out no diff."""
        url = f"{self.path}/git/commits/{sha}"
        commit = await self.client.get_if_there(schemas.GitCommitJson, url)
        return commit.parents[0].sha if commit and commit.parents else None

    async def commit_on(
        self, branch: str, parent: schemas.CommitJson, files: list[ChangedFile], message: str
    ) -> str:
        """Fails, as any push would, if the branch has moved on from the parent."""
        entries = [
            {"path": file.path, "mode": file.mode, "type": "blob", "sha": await self._blob(file)}
            for file in files
        ]
        tree = await self._create("trees", base_tree=parent.tree, tree=entries)
        commit = await self._create("commits", message=message, tree=tree, parents=[parent.sha])
        url = f"{self.path}/git/refs/heads/{quote(branch)}"
        await self.client.send("PATCH", url, body={"sha": commit, "force": False})
        return commit

    async def _lacks(self, sha: str, name: str) -> bool:
        """By a listing, since 404 also answers for a commit that lags and for lost access."""
        folder, _, entry = posixpath.normpath(name).rpartition("/")
        url = f"{self.path}/contents/{quote(folder)}?ref={sha}"
        try:
            listing = (await self.client.send("GET", url)).json()
        except GitHubError as error:
            if error.status != 404 or "No commit found" in error.detail:
                raise
            return await self._lacks(sha, folder) if folder else "is empty" in error.detail
        return not isinstance(listing, list) or all(each["name"] != entry for each in listing)

    async def _blob(self, file: ChangedFile) -> str | None:
        if file.content_base64 is None:
            return None
        return await self._create("blobs", content=file.content_base64, encoding="base64")

    async def _create(self, kind: str, **body: object) -> str:
        url = f"{self.path}/git/{kind}"
        return (await self.client.write(schemas.Hashed, "POST", url, body)).sha

    async def _ref(self, name: str) -> str | None:
        if _leaves_its_path(name):
            return None
        ref = await self.client.get_if_there(schemas.RefJson, f"{self.path}/git/ref/{quote(name)}")
        return ref.object.sha if ref else None

    async def _refs(self, prefix: str) -> dict[str, str]:
        url = f"{self.path}/git/matching-refs/{prefix}"
        refs = await self.client.get(list[schemas.RefJson], url)
        return {ref.ref.removeprefix(f"refs/{prefix}"): ref.object.sha for ref in refs}


def _leaves_its_path(ref: str) -> bool:
    """Git allows no such name, and in a URL it would reach another route or repository."""
    return not {"", ".", ".."}.isdisjoint(ref.split("/"))
