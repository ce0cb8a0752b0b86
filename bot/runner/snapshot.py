"""Makes a commit of a developer's working tree, without changing their repository."""

import shutil
from pathlib import Path

from bot.runner.git import FIXED_IDENTITY, Git, borrow_objects


async def take_snapshot(working_tree: Path, folder: Path) -> str:
    """Fills `folder` with a repository that has all their commits and the returned one."""
    # With the developer's own settings, so that their ignore rules and filters apply.
    theirs = Git(Path(await Git(working_tree, env={})("rev-parse", "--show-toplevel")), env={})

    async def their(name: str) -> Path:
        return theirs.folder / await theirs("rev-parse", "--git-path", name)

    ours = await Git.init(folder, "--bare")
    borrow_objects(folder, await their("objects"))
    for name in ("index", "shallow"):
        if (path := await their(name)).exists():
            shutil.copy2(path, folder / name)
    refs = await theirs.raw("for-each-ref", "--format=create %(refname) %(objectname)")
    await ours.raw("update-ref", "--stdin", stdin=refs)

    redirected = theirs.with_env(
        {"GIT_INDEX_FILE": str(folder / "index"), "GIT_OBJECT_DIRECTORY": str(folder / "objects")}
    )
    await redirected("-c", "core.splitIndex=false", "add", "--all")
    tree = await redirected("-c", "core.splitIndex=false", "write-tree")
    head = await theirs("rev-list", "--ignore-missing", "--max-count=1", "HEAD")
    if head and tree == await theirs("rev-parse", "HEAD^{tree}"):
        return head
    parents = ["-p", head] if head else []
    return await ours.with_env(FIXED_IDENTITY)("commit-tree", *parents, "-m", "Working tree", tree)
