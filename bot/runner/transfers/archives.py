"""The archives that carry artifacts, caches and overlays.

A tree comes back as it was: contents, permissions, times to the nanosecond, empty folders, and
symbolic and hard links. Paths are text here, since `Path` costs more than writing a small file.
"""

import filecmp
import gzip
import io
import os
import stat
import tempfile
import zlib
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path
from posixpath import dirname
from typing import IO

from bot import tar
from bot.runner import files
from bot.runner.errors import JobError

MAX_UNPACKED_BYTES = 200 * 2**30

_CHUNK_BYTES = 2**20
_PERMISSIONS = 0o777
_OPEN_TO_ALL = 0o666
# The first release's runners refuse tar's own hard links, so each name has the contents too.
_HARD_LINK = "hard link to "


class ProtectedFileError(JobError):
    def __init__(self, name: str) -> None:
        super().__init__(f"The archive holds another {name}.")
        self.name = name


def pack(root: Path, names: list[str], archive: Path, *, opened_up: bool = False) -> None:
    """A link is stored as a link, and a folder without what is in it.

    `opened_up`: the runner may have let everybody write the files, which is not passed on.
    """
    first_names: dict[tuple[int, int], str] = {}
    with (
        archive.open("wb") as file,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed,
        io.BufferedWriter(compressed, _CHUNK_BYTES) as stream,
    ):
        for parent, siblings in groupby(names, dirname):
            with files.open_folder(root, parent) as folder:
                for name in siblings:
                    member = _describe(folder, name, first_names)
                    if opened_up and member.mode & _OPEN_TO_ALL == _OPEN_TO_ALL:
                        member = member._replace(mode=member.mode & 0o755)
                    _append(stream, folder, member)
        stream.write(tar.END)


def unpack(
    archive: Path, root: Path, protected: Collection[str] = (), *, skip_clashes: bool = False
) -> list[str]:
    """Lays the archive over `root`, all of it or nothing, and returns its files and links.

    A change to a `protected` file raises ProtectedFileError, or with `skip_clashes` is left out.
    """
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        staging = _Staging(folder)
        try:
            with gzip.open(archive) as compressed:
                staging.extract(io.BufferedReader(compressed, _CHUNK_BYTES))
        except (tar.DamagedError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise JobError(f"The archive is damaged: {error}.") from error
        for name in sorted(_clashes(Path(folder), root, protected)) if protected else []:
            if not skip_clashes:
                raise ProtectedFileError(name)
            staging.drop(name)
        _move(Path(folder), root)
    staging.finish_folders(root)
    return list(staging.files)


def _describe(folder: int, name: str, first_names: dict[tuple[int, int], str]) -> tar.Member:
    own_name = name.rpartition("/")[2]
    status = os.lstat(own_name, dir_fd=folder)
    mode, time = status.st_mode & _PERMISSIONS, status.st_mtime_ns
    if stat.S_ISDIR(status.st_mode):
        return tar.Member(name, tar.FOLDER, mode, time)
    if stat.S_ISLNK(status.st_mode):
        return tar.Member(name, tar.LINK, mode, time, target=os.readlink(own_name, dir_fd=folder))
    inode = (status.st_dev, status.st_ino)
    first = first_names.setdefault(inode, name) if status.st_nlink > 1 else name
    comment = "" if first == name else _HARD_LINK + first
    return tar.Member(name, tar.FILE, mode, time, status.st_size, comment=comment)


def _append(stream: IO[bytes], folder: int, member: tar.Member) -> None:
    stream.write(tar.header(member))
    if not (left := member.size):
        return
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        source = os.open(member.name.rpartition("/")[2], flags, dir_fd=folder)
    except OSError as error:
        raise JobError(f"{member.name} cannot be read: {error.strerror}.") from error
    try:
        while left and (chunk := os.read(source, min(left, _CHUNK_BYTES))):
            left -= stream.write(chunk)
    finally:
        os.close(source)
    if left:
        raise JobError(f"{member.name} changed while it was saved.")
    stream.write(tar.padding(member.size))


class _Staging:
    """An archive's tree, in a folder of its own. No folder in it ever gives way to a link."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.files: dict[str, tar.Member] = {}
        self._folders: dict[str, tar.Member | None] = {"": None}

    def extract(self, stream: IO[bytes]) -> None:
        size = 0
        for member in tar.members(stream):
            if (size := size + member.size) > MAX_UNPACKED_BYTES:
                raise JobError(f"The archive holds more than {MAX_UNPACKED_BYTES // 2**30} GiB.")
            name = _checked_name(member)
            if member.kind == tar.FOLDER:
                self._make_folder(name)
                self._folders[name] = member
                continue
            self._make_folder(name.rpartition("/")[0])
            if name in self.files or name in self._folders:
                raise tar.DamagedError(f"it holds {name!r} twice")
            self._make_file(f"{self._root}/{name}", member, stream)
            self.files[name] = member
        stream.read(_CHUNK_BYTES)  # gzip compares its checksum at the end.

    def drop(self, name: str) -> None:
        files.remove(Path(self._root, name))
        self.files.pop(name, None)
        if name in self._folders:
            self.files = {k: v for k, v in self.files.items() if not k.startswith(f"{name}/")}
            self._folders = {
                k: v for k, v in self._folders.items() if not f"{k}/".startswith(f"{name}/")
            }

    def finish_folders(self, root: Path) -> None:
        """Last, and the deepest first: a folder may be read-only, and filling it sets its time."""
        for name, member in reversed(self._folders.items()):
            if member:
                (root / name).chmod(member.mode & _PERMISSIONS)
                os.utime(root / name, ns=(member.mtime_ns, member.mtime_ns))

    def _make_folder(self, name: str) -> None:
        missing = []
        while name not in self._folders:
            missing.append(name)
            name = dirname(name)
        for each in reversed(missing):
            path = Path(self._root, each)
            if path.is_symlink() or path.is_file():
                path.unlink()
                self.files.pop(each, None)
            path.mkdir(exist_ok=True)
            self._folders[each] = None

    def _make_file(self, path: str, member: tar.Member, stream: IO[bytes]) -> None:
        times = (member.mtime_ns, member.mtime_ns)
        if member.kind == tar.LINK:
            os.symlink(member.target, path)  # noqa: PTH211
            os.utime(path, ns=times, follow_symlinks=False)
            return
        first = self.files.get(member.comment.removeprefix(_HARD_LINK))
        if first and first.kind == tar.FILE:
            os.link(f"{self._root}/{first.name}", path, follow_symlinks=False)
            for _ in _contents(stream, member.size):
                pass
            return
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            for chunk in _contents(stream, member.size):
                while chunk:
                    chunk = chunk[os.write(file, chunk) :]
            os.fchmod(file, member.mode & _PERMISSIONS)
            os.utime(file, ns=times)
        finally:
            os.close(file)


def _contents(stream: IO[bytes], size: int) -> Iterator[bytes]:
    for left in range(size, 0, -_CHUNK_BYTES):
        yield tar.read_exactly(stream, min(left, _CHUNK_BYTES))


def _checked_name(member: tar.Member) -> str:
    name = member.name.removesuffix("/")
    parts = name.split("/")
    leaves = not {"", ".", ".."}.isdisjoint(parts) or parts[0].lower() == ".git"
    if leaves or "\0" in name or member.kind not in (tar.FILE, tar.LINK, tar.FOLDER):
        raise JobError(f"The archive holds {member.name!r}, which is no file of the workspace.")
    return name


def _clashes(staging: Path, root: Path, protected: Collection[str]) -> Iterator[str]:
    pending = [""]
    while pending:
        for new in (staging / pending.pop()).iterdir():
            name = str(new.relative_to(staging))
            if _is_folder(old := root / name):
                if _is_folder(new):
                    pending.append(name)
                elif any(each.startswith(f"{name}/") for each in protected):
                    yield name
            elif name in protected and not _is_same(new, old):
                yield name


def _is_same(new: Path, old: Path) -> bool:
    if new.is_symlink() or old.is_symlink():
        return new.is_symlink() and old.is_symlink() and new.readlink() == old.readlink()
    is_as_executable = not (new.stat().st_mode ^ old.stat().st_mode) & stat.S_IXUSR
    filecmp.clear_cache()  # It goes by path, size and time, which two legs can share.
    return is_as_executable and filecmp.cmp(new, old, shallow=False)


def _move(staging: Path, root: Path) -> None:
    """A new folder moves as a whole. A link in the way is replaced, never written through."""
    pending = [(staging, root)]
    modes = []
    while pending:
        source, target = pending.pop()
        if (mode := target.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
            modes.append((target, mode))  # An earlier archive left it read-only.
            target.chmod(mode | stat.S_IRWXU)
        for entry in list(os.scandir(source)):
            new = f"{target}/{entry.name}"
            if os.path.lexists(new):
                if entry.is_dir(follow_symlinks=False) and _is_folder(Path(new)):
                    pending.append((Path(entry), Path(new)))
                    continue
                files.remove(Path(new))
            os.rename(entry.path, new)  # noqa: PTH104
    for target, mode in reversed(modes):
        target.chmod(mode)


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()
