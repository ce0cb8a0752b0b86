"""Redirects the path of another job's workspace, where restored files hold it, to this job's.

A virtual environment or a build tree records where it was made, and on the host each job has a
path of its own.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from bot.asyncutil import in_thread
from bot.runner import files
from bot.runner.machine.work_dir import WorkDir

_CHUNK_BYTES = 2**20
_LONGEST_PATH = 4096
_TEXT_BYTES = 64 * 2**20


async def redirect_to_workspace(
    work: WorkDir, workspace: Path, restored: Iterable[str], *, link: bool
) -> None:
    """By a link at that path. Without `link`, or while a job uses it, the files are changed."""
    jobs = re.escape(bytes(workspace.parents[2]))
    any_workspace = re.compile(jobs + rb"/\w{1,8}/\d{1,3}/" + os.fsencode(workspace.name))
    holders = await in_thread(_holders, workspace, restored, any_workspace)
    job_folder = workspace.parents[1]
    # While a baseline runs, the head's path leads to that baseline.
    head_workspace = job_folder / "0" / workspace.name
    for path, names in holders.items():
        other = Path(os.fsdecode(path))
        if other != workspace and not (link and work.borrow(job_folder, other, head_workspace)):
            await in_thread(_replace, workspace, names, path)


def _holders(
    workspace: Path, names: Iterable[str], pattern: re.Pattern[bytes]
) -> dict[bytes, set[str]]:
    holders: dict[bytes, set[str]] = {}
    for name in names:
        for _, found in _search(f"{workspace}/{name}", pattern):
            holders.setdefault(found, set()).add(name)
    return holders


def _search(path: str, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each match in a file or a link's target, with its offset. One may come twice."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        with contextlib.suppress(OSError):
            yield from ((0, each) for each in pattern.findall(bytes(Path(path).readlink())))
        return
    try:
        with contextlib.suppress(IsADirectoryError):  # A later archive has replaced the file.
            for start in range(0, os.fstat(file).st_size, _CHUNK_BYTES):
                chunk = os.pread(file, _CHUNK_BYTES + _LONGEST_PATH, start)
                yield from ((start + each.start(), each[0]) for each in pattern.finditer(chunk))
    finally:
        os.close(file)


def _replace(workspace: Path, names: set[str], old: bytes) -> None:
    new = bytes(workspace)
    for path in (workspace / name for name in names if files.is_plain_entry(workspace, name)):
        if not path.is_symlink():
            with _editing(path):
                _replace_in_file(path, old, new)
            continue
        status, target = path.lstat(), bytes(path.readlink()).replace(old, new)
        with _editing(path.parent):
            path.unlink()
            path.symlink_to(os.fsdecode(target))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _replace_in_file(path: Path, old: bytes, new: bytes) -> None:
    """Text, and programs, whose RPATH can hold it. Other formats may have checksums."""
    with path.open("r+b") as file:
        if file.read(4) == b"\x7fELF" and len(new) == len(old):
            for offset, _ in _search(str(path), re.compile(re.escape(old))):
                os.pwrite(file.fileno(), new, offset)
        elif path.stat().st_size <= _TEXT_BYTES and b"\0" not in (text := path.read_bytes()):
            path.write_bytes(text.replace(old, new))


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[None]:
    """It may be read-only, and keeps its time, by which build tools go."""
    status = path.stat()
    path.chmod(status.st_mode | stat.S_IWUSR)
    yield
    path.chmod(status.st_mode)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
