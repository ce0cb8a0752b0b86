"""Artifacts, caches and the tool cache."""

import io
import tarfile

import pytest

from bot.runner import archives, files
from bot.runner.errors import JobError

CACHED = {"cache": {"path": "build", "key": "llvm-${{ hashFiles('*.md') }}"}}
BUILD = "echo hit=$FLOPGATE_CACHE_HIT $(cat build/lib); mkdir -p build; echo made > build/lib"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("bot.runner.waiting.FIRST_PAUSE_SECONDS", 0.001)


async def test_artifacts_reach_a_later_job_with_modes_and_links(rig):
    build = await rig.passes(
        "mkdir dist; cd dist; echo echo works > tool; chmod +x tool; ln -s tool alias; touch a.log",
        job={"artifacts": ["dist/", "!**/*.log"]},
    )
    rig.server.downloads_to_break = 1

    test = await rig.passes("dist/alias; ls dist", side=rig.head(artifacts=[build.artifacts]))

    assert test.lines[-4:-1] == ["works", "alias", "tool"]


@pytest.mark.parametrize(
    ("paths", "reason"),
    [
        (["README.md", "dist"], "The job left no file for its artifact dist."),
        (["outside/steps"], "The job left no file for its artifact outside/steps."),
        (["${{ '.' }}${{ '.' }}/temp"], "is outside the workspace."),
    ],
)
async def test_artifacts_that_are_not_in_the_workspace_fail_the_job(rig, paths, reason):
    result = (await rig.run("ln -s .. outside", job={"artifacts": paths})).result

    assert result.outcome == "failed"
    assert result.reason.endswith(reason)


async def test_expired_artifacts_fail_the_job_and_altered_ones_are_never_used(rig):
    build = await rig.passes("true", job={"artifacts": "README.md"})
    side = rig.head(artifacts=[build.artifacts])

    build.archive += b"\0"
    altered = await rig.run("true", side=side)
    build.archive = None
    expired = await rig.run("true", side=side)

    assert altered.result.outcome == "machine_fault"
    assert expired.result.outcome == "failed"
    assert "have expired" in expired.result.reason


async def test_a_cache_is_saved_only_by_a_trusted_pass_and_found_by_its_key(rig):
    await rig.run(BUILD, "false", job=CACHED)
    await rig.passes(BUILD, job=CACHED, fork=True)
    assert rig.server.caches == {}

    miss = await rig.passes(BUILD, job=CACHED)
    hit = await rig.passes(BUILD, job=CACHED, fork=True)
    rig.repo.commit({"README.md": "Changed"})
    other_key = await rig.passes(BUILD, job=CACHED)

    assert "hit=false" in miss.lines
    assert "hit=true made" in hit.lines
    assert "hit=false" in other_key.lines


async def test_a_restore_that_keeps_breaking_off_is_a_clean_miss(rig):
    await rig.passes(BUILD, job=CACHED)

    rig.server.downloads_to_break = 99
    attempt = await rig.passes("test ! -e build", BUILD, job=CACHED)

    assert "hit=false" in attempt.lines


async def test_a_tool_cache_lasts_is_held_alone_and_is_closed_to_forks(rig):
    show = "echo holds: $(ls $RUNNER_TOOL_CACHE)"
    holder = rig.start("touch $RUNNER_TOOL_CACHE/a; echo ready; sleep 600", name="a")
    await holder.prints("ready")
    beside = await rig.passes(show, "touch $RUNNER_TOOL_CACHE/b", name="b")
    holder.refused.set()
    await holder.finished()

    fork = await rig.passes(show, "touch $RUNNER_TOOL_CACHE/planted", name="b", fork=True)
    again = await rig.passes(show, name="b")

    assert "holds:" in beside.lines
    assert "holds:" in fork.lines
    assert "holds: b" in again.lines


async def test_only_a_failed_set_up_empties_the_tool_cache(rig):
    def set_up(script):
        return {"run": f"cd $RUNNER_TOOL_CACHE; {script}", "clear-tool-cache-on-failure": True}

    await rig.run(set_up("touch venv"), "false")
    failed = await rig.run(set_up("ls; false"), {**set_up("true"), "if": "always()"})
    after = await rig.passes("ls $RUNNER_TOOL_CACHE")

    assert "venv" in failed.lines
    assert "venv" not in after.lines


def archive_of(folder, *members):
    path = folder / "archive.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tar.addfile(member, io.BytesIO())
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
