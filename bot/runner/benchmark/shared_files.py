"""Finds the files outside a side's folders that its steps wrote, and which of them hold its code.

A machine has too many files to look at them all, and other jobs write to it meanwhile. So this
looks where programs are installed and where the job itself points, and goes by what a file holds.
"""

import contextlib
import os
import re
import stat
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bot.runner.benchmark.references import ScriptReferences

MAX_UNCHANGED_ENTRIES = 20_000
MAX_CHANGED_FILES = 50_000
MAX_COMPARED_BYTES = 64 * 2**20

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_PUBLIC_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/home", "/opt", "/usr", "/usr/local", "/var")
_NO_CODE = re.compile(r"__pycache__|\.git|.*\.(log|pid|lock|dist-info)")
_NO_FILES = re.compile(r"/(proc|sys|dev(?!/shm))(/.*)?|/")


class FileDigest(NamedTuple):
    size: int
    checksum: int


@dataclass(frozen=True)
class WrittenFile:
    content: FileDigest
    is_program: bool
    is_named: bool
    """It is in a folder that the job names, so most likely no other job wrote it."""


@dataclass
class ExternalWrites:
    """What one side wrote outside its own folders."""

    name: str
    workspace: Path
    work_folder: Path
    """The runner's, in which each job has its own."""
    written: dict[Path, WrittenFile] = field(default_factory=dict)
    paths_differ: bool = False
    """The path of its workspace leads to it even while another side runs."""

    def scan(self, roots: dict[Path, bool], since_ns: int) -> None:
        """`roots` tells for each folder whether the job names it."""
        for root, is_named in sorted(roots.items(), key=lambda item: item[1]):
            if root.name.endswith("-packages"):
                if not is_named and not self._installed_into(root, since_ns):
                    continue  # Other host jobs install there.
                is_named = True
            is_searched = is_named or root == Path.home().resolve()
            for path in self._changed(root, since_ns, MAX_UNCHANGED_ENTRIES * is_searched):
                if (data := self._read(path)) is not None:
                    is_program = data.startswith((b"\x7fELF", b"!<arch>", b"PK\x03", b"#!"))
                    self.written[path] = WrittenFile(_content(data), is_program, is_named)

    def content_of(self, path: Path, size: int | None = None) -> FileDigest | None:
        data = self._read(path)
        return None if data is None else _content(data[:size])

    def code(self) -> Path | None:
        """A program that was written, or a copy of a file of the checkout."""
        named = any(each.is_named for each in self.written.values())
        copied = {each for each in self._checkout().values() if each.size} if named else set()
        found = (p for p, each in self.written.items() if each.is_program or each.content in copied)
        return next(found, None)

    def overwritten_by(self, other: "ExternalWrites") -> list[Path]:
        """Call it straight after the other's `scan`, when only the other's checkout is in place."""
        differing = {
            path: mine
            for path, mine in self.written.items()
            if path in other.written and other.written[path].content != mine.content
        }
        copied = set(other._checkout().values()) if differing else set()
        return [
            path
            for path, mine in differing.items()
            if mine.is_program
            or other.written[path].content in copied
            # A file that was only added to is a log.
            or (mine.is_named and other.content_of(path, mine.content.size) != mine.content)
        ]

    def never_replaced_by(self, other: "ExternalWrites", ignored: Iterable[str]) -> Path | None:
        """A copy of a file that the sides differ in, where the other left no copy of its own."""
        # A path with a hash or this side's name in it is not what another side would open.
        own = re.compile(rf"[0-9a-f]{{12}}|archive-v\d|(?<![a-z]){self.name}(?![a-z]|\.py)")
        copies = {
            each.content: path
            for path, each in self.written.items()
            if each.is_named and each.content.size and not own.search(str(path))
            if path not in other.written
        }
        if not copies:
            return None
        mine, theirs = self._checkout(), other._checkout()
        placed = {*mine.values(), *(each.content for each in other.written.values())}
        unique = {name: mine[name] for name in mine.keys() & theirs.keys() - {*ignored}}
        shared = set(theirs.values())
        for name, content in sorted(unique.items()):
            if content in copies and content not in shared and theirs[name] not in placed:
                return copies[content]
        return None

    def _installed_into(self, site: Path, since_ns: int) -> bool:
        for record in site.glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError):
                is_new = record.stat().st_ctime_ns >= since_ns
                if is_new and self.workspace.parent.as_uri() + "/" in record.read_text():
                    return True
        return False

    def _changed(self, root: Path, since_ns: int, budget: int) -> Iterator[Path]:
        """Enters every changed folder, and unchanged ones while the budget lasts."""
        if root.is_relative_to(self.work_folder):
            return
        # A `Path` for each entry of a home folder would take several times as long.
        pending: deque[Path | os.DirEntry[str]] = deque([root])
        found = 0
        while pending and found < MAX_CHANGED_FILES:
            entry = pending.popleft()
            if _NO_CODE.fullmatch(entry.name):
                continue
            with contextlib.suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                changed = status.st_ctime_ns >= since_ns
                budget -= not changed
                if not stat.S_ISDIR(status.st_mode):
                    if changed:
                        found += 1
                        yield Path(entry)
                elif entry is root or ((changed or budget > 0) and not self._skips(Path(entry))):
                    pending += os.scandir(entry)

    def _skips(self, folder: Path) -> bool:
        """A runner's work folder, or a Python's packages, which are scanned by themselves."""
        is_work_folder = folder == self.work_folder or (folder / "runner.lock").exists()
        return is_work_folder or folder.name.endswith("-packages")

    def _checkout(self) -> dict[str, FileDigest]:
        """Its files, and those in its wheels."""
        found = {}
        for folder, folders, names in os.walk(self.workspace):
            folders[:] = [name for name in folders if not _NO_CODE.fullmatch(name)]
            for path in (Path(folder, name) for name in names):
                if content := self.content_of(path):
                    found[str(path.relative_to(self.workspace))] = content
                if path.suffix == ".whl" and path.is_file():
                    with contextlib.suppress(OSError, zipfile.BadZipFile):
                        found |= _members(path)
        return found

    def _read(self, path: Path) -> bytes | None:
        """Without the workspace's path, where that leads to the right side whoever wrote it."""
        try:
            if path.is_symlink():
                data = b"#!" + bytes(path.readlink())
            elif path.is_file():
                with open(path, "rb", opener=_open_nonblocking) as file:
                    data = file.read(MAX_COMPARED_BYTES) or b""
            else:
                return None
        except OSError:
            return None
        return data if self.paths_differ else data.replace(bytes(self.workspace), b"")


def folders_to_watch(references: ScriptReferences, prefixes: Iterable[Path]) -> dict[Path, bool]:
    """Each tells whether the job names it. `prefixes` are those of the Pythons that it used."""
    env, home = references.env, Path(references.env.get("HOME", "/"))
    searched = [Path(each) for name in _SEARCH_PATHS for each in env.get(name, "").split(":")]
    conda = [home / ".conda", *(Path(env[name]) for name in ["CONDA_PREFIX"] if name in env)]
    with contextlib.suppress(OSError, ValueError):
        conda += map(Path, (home / ".conda/environments.txt").read_text().splitlines())
    # A side's home has links to the real one's folders, and tools write there unasked.
    usual = [*searched, *prefixes, Path("/usr/local"), Path.home(), home / ".local", *conda]
    folders = dict.fromkeys(_with_libraries(usual), False)
    named = [each for each in references.paths if str(each) not in _PUBLIC_FOLDERS and each != home]
    named += conda if re.search(r"(conda|mamba) (install|env)", references.text) else []
    folders |= dict.fromkeys(_with_libraries(references.paths - {*named}), False)
    folders |= dict.fromkeys(_with_libraries(named), True)
    return {path: flag for path, flag in folders.items() if not _NO_FILES.fullmatch(str(path))}


def _with_libraries(paths: Iterable[Path]) -> Iterator[Path]:
    """A program's name stands for its whole environment."""
    for path in {each for each in paths if each.is_absolute()}:
        with contextlib.suppress(OSError, RuntimeError):
            yield path.resolve()
            is_python = re.match(r"activate|python|pip", path.name) and path.parent.name == "bin"
            prefix = path.parents[1] if is_python else path
            prefix = prefix.parent if prefix.name in ("bin", "shims") else prefix
            if prefix.parts[1:] in ((), ("usr",)) and not is_python:
                continue  # What is installed beside the system goes to /usr/local.
            prefix = Path("/usr/local") if prefix == Path("/usr") else prefix
            for pattern in ("", "envs/*/", "versions/*/"):
                yield from (each.resolve() for each in prefix.glob(f"{pattern}lib/*/*-packages"))
            if prefix == Path("/usr/local") or path.name == "bin":
                yield (prefix / "lib").resolve()


def _members(wheel: Path) -> dict[str, FileDigest]:
    with zipfile.ZipFile(wheel) as archive:
        return {f"/{m.filename}": FileDigest(m.file_size, m.CRC) for m in archive.filelist}


def _content(data: bytes) -> FileDigest:
    return FileDigest(len(data), zlib.crc32(data))


def _open_nonblocking(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)
