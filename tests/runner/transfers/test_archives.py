"""A tree comes back from an archive as it was."""

import gzip
import io
import os
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from bot import tar
from bot.runner import files
from bot.runner.errors import JobError
from bot.runner.transfers import archives

TREE = f"""
    mkdir -p tree/empty tree/locked tree/{"é" * 70}/{"long" * 40}; cd tree
    echo private > private; chmod 600 private; echo shared > shared; chmod 664 shared
    echo tool > locked/tool; chmod 750 locked/tool; ln locked/tool same-tool; touch nothing
    ln -s private link; ln -s {"far/" * 40} dangling; printf odd > "$(printf 'a\\377\\nb')"
    head -c 2100000 /dev/urandom > {"é" * 70}/{"long" * 40}/large
    find . -exec touch -h -d @1700000000.123456789 {{}} +
    touch -d @-1.000000001 nothing; chmod 555 locked
"""


def made(folder, script):
    folder.mkdir(exist_ok=True)
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True)
    return folder


def packed(folder, pattern="tree"):
    tree = files.select_tree(folder, [pattern])
    archives.pack(folder, sorted(tree.files + tree.folders), archive := folder.with_suffix(".tgz"))
    return archive


def described(root, *, hard_links=True):
    def facts(path):
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            return status.st_mode, status.st_mtime_ns
        content = path.readlink() if path.is_symlink() else path.read_bytes()
        return status.st_mode, status.st_mtime_ns, content, hard_links and status.st_nlink

    return {path.relative_to(root): facts(path) for path in root.rglob("*")}


def test_a_tree_comes_back_exactly_also_over_an_earlier_copy(tmp_path):
    source, target = made(tmp_path / "source", TREE), made(tmp_path / "target", "")
    archive = packed(source)

    for _ in range(2):
        archives.unpack(archive, target)
        assert described(target) == described(source)


def test_tar_itself_reads_an_archive(tmp_path):
    source, target = made(tmp_path / "source", TREE), made(tmp_path / "target", "")

    subprocess.run(["tar", "xpzf", packed(source), "-C", target], check=True)

    assert described(target, hard_links=False) == described(source, hard_links=False)


def test_archives_pass_both_ways_between_releases(tmp_path):
    """The first release used `tarfile`, and refused all but files, folders and symbolic links."""
    source, target = made(tmp_path / "source", TREE), made(tmp_path / "target", "")
    with tarfile.open(packed(source)) as new:
        assert all(each.isfile() or each.isdir() or each.issym() for each in new)
        assert new.extractfile("tree/same-tool").read() == b"tool\n"

    names = files.select(made(source, "rm tree/same-tool"), ["tree"])
    with tarfile.open(tmp_path / "old.tgz", "w:gz") as old:
        for name in names:
            old.add(source / name, name)

    assert archives.unpack(tmp_path / "old.tgz", target) == names
    saved, restored = described(source), described(target)
    assert all(restored[Path(name)][2] == saved[Path(name)][2] for name in names)


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": tar.LINK},
        {"kind": tar.LINK, "target": "a\0" * 100},
        {"kind": tar.FOLDER, "size": 512},
        {"mtime_ns": 10**40},
    ],
)
def test_an_impossible_header_is_blamed_on_the_archive(tmp_path, fields):
    member = tar.Member("a", tar.FILE, 0o644, 0)._replace(**fields)
    (tmp_path / "archive").write_bytes(gzip.compress(tar.header(member) + tar.END * 2))

    with pytest.raises(JobError, match="damaged"):
        archives.unpack(tmp_path / "archive", made(tmp_path / "target", ""))


@pytest.mark.parametrize("kept", [0.5, 0.999])
def test_an_archive_that_is_cut_short_restores_nothing(tmp_path, kept):
    archive, target = packed(made(tmp_path / "source", TREE)), made(tmp_path / "target", "")
    os.truncate(archive, int(archive.stat().st_size * kept))

    with pytest.raises(JobError, match="damaged"):
        archives.unpack(archive, target)
    assert list(target.iterdir()) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("echo 1 > x", "echo 2 > x"),
        ("echo 1 > x", "echo 1 > x; chmod +x x"),
        ("ln -s a x", "ln -s b x"),
        ("touch x", "mkdir x; touch x/y"),
        ("mkdir x; touch x/y", "ln -s y x"),
    ],
)
def test_a_protected_file_is_never_replaced_by_something_else(tmp_path, first, second):
    one = packed(made(tmp_path / "one", f"{first}; touch -h -d @1 x"), "**")
    two = packed(made(tmp_path / "two", f"{second}; touch -h -d @1 x; touch z"), "**")
    names = archives.unpack(one, target := made(tmp_path / "target", ""))
    assert archives.unpack(one, target, names) == names
    before = described(target)

    with pytest.raises(archives.ProtectedFileError) as clash:
        archives.unpack(two, target, names)
    assert (clash.value.name, described(target)) == ("x", before)

    assert archives.unpack(two, target, names, skip_clashes=True) == ["z"]
    assert described(target).items() > before.items()


def archive_of(folder, *members):
    path = folder / "archive.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member, io.BytesIO())
    (folder / "workspace").mkdir()
    return path


@pytest.mark.parametrize(
    "member",
    [
        ("../escaped", tarfile.REGTYPE, ""),
        ("{folder}/escaped", tarfile.REGTYPE, ""),
        (".git/config", tarfile.REGTYPE, ""),
        ("hard", tarfile.LNKTYPE, "../archive.tar.gz"),
        ("pipe", tarfile.FIFOTYPE, ""),
    ],
)
def test_an_archive_that_reaches_outside_restores_nothing(tmp_path, member):
    name, *rest = member
    harmless = ("fine", tarfile.REGTYPE, "")
    archive = archive_of(tmp_path, harmless, (name.format(folder=tmp_path), *rest))

    with pytest.raises(JobError, match="no file of the workspace"):
        archives.unpack(archive, tmp_path / "workspace")
    assert {path.name for path in tmp_path.rglob("*")} == {"workspace", archive.name}


def test_nothing_is_written_through_a_link_of_the_archive_or_the_commit(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    archive = archive_of(
        tmp_path,
        ("own", tarfile.SYMTYPE, str(outside)),
        ("own/file", tarfile.REGTYPE, ""),
        ("committed/file", tarfile.REGTYPE, ""),
    )
    (tmp_path / "workspace/committed").symlink_to(outside)

    assert archives.unpack(archive, tmp_path / "workspace") == ["own/file", "committed/file"]
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("dist/*+cu12.whl", ["dist/a+cu12.whl"]),
        ("dist/a+cu12.whl", ["dist/a+cu12.whl"]),
        ("**/*.txt", ["deep/er/b.txt", "top.txt"]),
        ("t?p.txt", ["top.txt"]),
        ("de*", ["deep/er/b.txt"]),
    ],
)
def test_patterns_select_files(tmp_path, pattern, names):
    for name in ("dist/a+cu12.whl", "top.txt", "deep/er/b.txt", ".git/c.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    assert files.select(tmp_path, [pattern]) == names
