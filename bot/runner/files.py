"""Access to files that a job controls, which no link can lead out of the job's folder."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from bot.pipeline.globs import GlobError, matches
from bot.runner.errors import JobError


def is_inside(root: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root)


def is_plain_entry(root: Path, name: str) -> bool:
    """Whether `name` is a file or a link, reached through real folders only."""
    path = root / name
    is_direct = os.path.realpath(path.parent) == str(path.parent)
    return is_direct and (path.is_symlink() or path.is_file())


def open_inside(root: Path, name: str) -> BufferedReader:
    """Opens a regular file. Links are followed only while they stay under `root`."""
    try:
        descriptor = _open(root, name)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise JobError(f"{name} cannot be read: {error.strerror}.") from error
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise JobError(f"{name} is not a regular file.")
    return os.fdopen(descriptor, "rb")


def read_inside(root: Path, name: str, limit: int) -> bytes:
    """A missing file reads as empty."""
    try:
        with open_inside(root, name) as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        return b""
    if len(data) > limit:
        raise JobError(f"{name} is larger than {limit // 2**20} MiB.")
    return data


@contextlib.contextmanager
def open_folder(root: Path, name: str) -> Iterator[int]:
    """A folder's descriptor. Links are followed only while they stay under `root`."""
    folder = _open(root, name)
    try:
        yield folder
    finally:
        os.close(folder)


def create_shared(path: Path, text: str = "") -> None:
    """A new file that a container's user can write to, whoever that is."""
    with path.open("x", encoding="utf-8", errors="replace") as file:
        os.fchmod(file.fileno(), 0o666)
        file.write(text)


def _open(root: Path, name: str) -> int:
    resolved = Path(os.path.realpath(root / name))
    if not resolved.is_relative_to(root):
        raise JobError(f"{name} is a link that leads out of the job's folder.")
    # One name at a time, since a running job can swap a checked folder for a link.
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    for part in resolved.relative_to(root).parts:
        parent = descriptor
        try:
            descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor


def matches_any(patterns: list[str], name: str) -> bool:
    """A pattern that names a folder names all that is in it."""
    try:
        return matches(_filters(tuple(patterns)), name)
    except GlobError as error:
        raise JobError(str(error)) from error


@functools.lru_cache
def _filters(patterns: tuple[str, ...]) -> tuple[str, ...]:
    # In a path filter `+` and `?` repeat a character. For files they mean what they do in a shell.
    forms = {"+": r"\+", "?": "[a-zA-Z0-9._ +-]"}
    token = re.compile(r"\\.|\[[^\]]*\]|[+?]")
    globs = (token.sub(lambda found: forms.get(found[0], found[0]), each) for each in patterns)
    return tuple(form for glob in globs for form in (glob, f"{glob}/**"))


def select(root: Path, patterns: list[str]) -> list[str]:
    """The files and links under `root` that the patterns name. No linked folder is entered."""
    return select_tree(root, patterns).files


class SelectedPaths(NamedTuple):
    files: list[str]
    """Links too."""
    folders: list[str]


def select_tree(root: Path, patterns: list[str]) -> SelectedPaths:
    starts = {_literal_start(pattern) for pattern in patterns if not pattern.startswith("!")}
    tree = SelectedPaths([], [])
    for name, is_folder in sorted({entry for start in starts for entry in _walk(root, start)}):
        if matches_any(patterns, name):
            (tree.folders if is_folder else tree.files).append(name)
    return tree


def changed_since(root: Path, since_ns: int) -> Iterator[str]:
    """The files and links under `root` that were written after this time of the file system's."""
    for name, is_folder in _walk(root, ""):
        with _reading(name):
            if not is_folder and (root / name).lstat().st_ctime_ns > since_ns:
                yield name


def now_ns(folder: Path) -> int:
    """The time by the file system's clock, which lags behind the system's."""
    (mark := folder / "now").touch()
    return mark.stat().st_ctime_ns


def leads_through_link(root: Path, patterns: list[str]) -> bool:
    """Whether a pattern names something below a linked folder."""
    folders = ((root / _literal_start(pattern)).parent for pattern in patterns)
    return any(os.path.realpath(folder) != str(folder) for folder in folders)


def _literal_start(pattern: str) -> str:
    literal, *wild = re.split(r"[*?\[\\]", pattern, maxsplit=1)
    return literal.rpartition("/")[0] if wild else literal


def _walk(root: Path, start: str) -> Iterator[tuple[str, bool]]:
    """Each file, link and folder from `start` down, and whether it is a folder."""
    if start and not is_inside(root, (root / start).parent):
        return
    pending = [] if start else [""]
    with _reading(start):
        mode = (root / start).lstat().st_mode if start else 0
        if stat.S_ISDIR(mode):
            pending.append(f"{start}/")
            yield start, True
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            yield start, False
    while pending:
        with _reading(folder := pending.pop()):
            for entry in list(os.scandir(root / folder)):
                if (name := folder + entry.name) == ".git":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{name}/")
                    yield name, True
                elif entry.is_symlink() or entry.is_file():
                    yield name, False


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            yield
    except OSError as error:
        raise JobError(f"{Path(name)} cannot be read: {error.strerror}.") from error


def hash_files(root: Path, patterns: list[str]) -> str:
    """Actions' `hashFiles`: a hash of the files' hashes, or nothing if there is no file."""
    digests = []
    for name in select(root, patterns):
        with contextlib.suppress(JobError, FileNotFoundError), open_inside(root, name) as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(digests)).hexdigest() if digests else ""


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    """Removes a file, a link or a whole folder, even one that a job made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        _make_writable(path)
        shutil.rmtree(path)


def empty(folder: Path) -> None:
    """Keeps the folder itself, which a container may have mounted."""
    for entry in folder.iterdir():
        remove(entry)


def _make_writable(folder: Path) -> None:
    with contextlib.suppress(PermissionError):
        folder.chmod(0o700)
    for child in folder.iterdir():
        if not child.is_symlink() and child.is_dir():
            _make_writable(child)
