"""The archives that carry artifacts, caches and overlays."""

import gzip
import os
import shutil
import stat
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath

from bot.runner import files
from bot.runner.errors import JobError

MAX_UNPACKED_BYTES = 200 * 2**30


def pack(root: Path, names: list[str], archive: Path) -> None:
    """A link is stored as a link, never as what it points to."""
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for name in names:
            status = (root / name).lstat()
            member = tarfile.TarInfo(name)
            member.mtime = status.st_mtime
            if stat.S_ISLNK(status.st_mode):
                member.type, member.linkname = tarfile.SYMTYPE, str((root / name).readlink())
                tar.addfile(member)
            else:
                member.size, member.mode = status.st_size, _plain_mode(status.st_mode)
                with files.open_inside(root, name) as file:
                    tar.addfile(member, file)


def unpack(archive: Path, root: Path) -> list[str]:
    """Lays the archive over `root`, all of it or nothing, and returns the names it held."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        staging = Path(folder)
        try:
            names = _extract(archive, staging)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise JobError(f"The archive is damaged: {error}.") from error
        # A later member may have replaced an earlier one, or hidden it behind a link.
        present = [name for name in dict.fromkeys(names) if files.is_plain_entry(staging, name)]
        for name in present:
            (staging / name).rename(_make_room(root, name))
    return present


def _extract(archive: Path, staging: Path) -> list[str]:
    names = []
    size = 0
    with tarfile.open(archive, "r:gz") as tar:
        for member in tar:
            if member.isdir():
                continue
            size += member.size
            if size > MAX_UNPACKED_BYTES:
                raise JobError(f"The archive holds more than {MAX_UNPACKED_BYTES // 2**30} GiB.")
            names.append(_checked_name(member))
            _extract_member(tar, member, _make_room(staging, names[-1]))
    return names


def _checked_name(member: tarfile.TarInfo) -> str:
    path = PurePosixPath(member.name)
    leaves = path.is_absolute() or not path.parts or ".." in path.parts
    if leaves or path.parts[0].lower() == ".git" or not (member.isfile() or member.issym()):
        raise JobError(f"The archive holds {member.name!r}, which is no file of the workspace.")
    return str(path)


def _extract_member(tar: tarfile.TarFile, member: tarfile.TarInfo, target: Path) -> None:
    if member.issym():
        target.symlink_to(member.linkname)
    elif source := tar.extractfile(member):
        with target.open("xb") as file:
            shutil.copyfileobj(source, file)
        target.chmod(_plain_mode(member.mode))
        os.utime(target, (member.mtime, member.mtime))


def _make_room(root: Path, name: str) -> Path:
    """Clears the way to `name`. A link on the way is replaced, so nothing is written through it."""
    folder = root
    for part in PurePosixPath(name).parent.parts:
        folder /= part
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
    files.remove(root / name)
    return root / name


def _plain_mode(mode: int) -> int:
    return 0o755 if mode & stat.S_IXUSR else 0o644
