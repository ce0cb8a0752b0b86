"""`flopgate backup` and `flopgate restore`."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256

import pytest

from bot.settings import StorageSettings
from bot.store.backup import rows
from bot.store.blobs.folder import FolderBlobs
from bot.store.connections import open_blobs
from bot.store.database import configured_store, open_store
from bot.store.errors import TryAgainError
from tests.service.pipelines import CHANGE, job, log_url, pipeline
from tests.support.backends import backends
from tests.support.needs import ROOT
from tests.support.processes import flopgate_in_thread

PIPELINE = pipeline(
    job("build", "note; echo built-here; echo 42 > wheel", artifacts="[wheel]"),
    job("long", "hold"),
    job("test", 'note "$(cat wheel) ${{ secrets.TOKEN }}"', needs="[build]", gate="multi-gpu"),
)


async def cli(command, folder, data_dir, *options, **settings):
    env = {f"FLOPGATE_{name.upper()}": str(value) for name, value in settings.items()}
    done = await flopgate_in_thread(
        command, str(folder), *options, env=env | {"FLOPGATE_DATA_DIR": str(data_dir)}
    )
    assert done.exit_code == 0 or done.stderr.startswith("Error: "), done.exception
    return done


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "flopgate.db")) as database, database:
        return database.execute(statement).fetchall()


def contents(folder):
    """Each table's rows as they are stored, and each blob."""
    names = [name for (name,) in sql(folder, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    tables = {name: sorted(sql(folder, f"SELECT * FROM {name}"), key=repr) for name in names}
    return tables | {file.name: file.read_bytes() for file in folder.glob("*/*")}


@pytest.fixture
def first_release(tmp_path):
    """A data folder of that version, with a log and an archive."""
    open_blobs(data := tmp_path / "data", None)
    with closing(sqlite3.connect(data / "flopgate.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.executescript((ROOT / "tests/store/v0001.sql").read_text())
    (data / "logs/a.log").write_bytes(b"\0\xff a log\n" * 200_000)
    (data / "archives/a").write_bytes(b"an archive")
    return data


@pytest.mark.core
async def test_a_back_up_of_a_busy_server_restores_to_one_that_carries_on(repo):
    await repo.configure(PIPELINE)
    await repo.set_secret("TOKEN", "s3cret")
    pr = await repo.open_pull_request(CHANGE)
    await repo.noted("long")
    await pr.check(says="1 passed")
    folder = repo.folder / "back up?"

    made = await flopgate_in_thread("backup", str(folder), env=repo.environment)

    assert "Archives: 1." in made.stdout, made.stderr
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    assert {path.stat().st_mode & 0o77 for path in [folder, *folder.rglob("*")]} == {0}
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    secrets = ["s3cret", repo.values["secret_key"], repo.values["webhook_secret"], "PRIVATE KEY"]
    assert [each for each in secrets if each.encode() in stored] == []
    refused = await flopgate_in_thread("restore", str(folder), env=repo.environment)
    assert (refused.exit_code, "The database has data" in refused.stderr) == (1, True)

    await repo.stop_server()
    repo.values |= await repo.fresh_storage()
    restored = await flopgate_in_thread("restore", str(folder), env=repo.environment)
    assert (restored.exit_code, restored.stderr) == (0, "")
    await repo.start_server()

    assert await pr.command("/multi-gpu") == "+1"
    repo.release()
    check = await pr.check("success", says="3 of 3")
    assert repo.notes() == {"build": 1, "long": 1, "42 s3cret": 1}
    assert "built-here" in await repo.page(log_url(check, "build"))
    audit = await flopgate_in_thread("audit", repo.access.repo, env=repo.environment)
    assert "restore-backup" in audit.stdout


@pytest.mark.core
async def test_an_old_back_up_moves_through_postgresql_and_no_byte_changes(first_release, tmp_path):
    old, new, data = tmp_path / "old", tmp_path / "new", tmp_path / "moved"
    sql(first_release, "UPDATE runs SET reports = ' [ ] ', wishes = '{damaged \u00e9'")
    sql(first_release, "UPDATE repositories SET installation_id = 1 << 41")
    sql(first_release, "INSERT INTO secrets SELECT id, 'TOKEN', x'00ff', 1 FROM repositories")
    before = contents(first_release)

    await cli("backup", old, first_release)

    assert contents(old) == contents(first_release) == before
    async with backends.database(migrated=False) as url:
        elsewhere = {"database_url": url}
        if backends.s3:
            elsewhere["storage_url"] = backends.storage_url()
        restored = await cli("restore", old, data, **elsewhere, secret_key="k" * 32)
        assert (restored.exit_code, "TOKEN (secrets)" in restored.stderr) == (0, True)
        await cli("backup", new, data, **elsewhere)
        async with open_store(data, **elsewhere) as store, store.transaction() as tx:
            await tx.runners.register("next", ["*"])
            assert {runner.id for runner in await tx.runners.all()} == {1, 2}
    async with open_store(first_release):
        moved, upgraded = contents(new), contents(first_release)
    assert (len(moved.pop("audit_log")), upgraded.pop("audit_log")) == (1, [])
    assert moved == upgraded


@pytest.mark.core
async def test_a_back_up_is_of_one_moment_and_holds_up_no_writer(tmp_path, monkeypatch):
    async with backends.settings(tmp_path / "data") as settings:
        copy = rows._copy

        async def register(name):
            async with (
                configured_store(StorageSettings(**settings)) as store,
                store.transaction() as tx,
            ):
                await tx.runners.register(name, ["*"])

        def copy_after_a_write(source, target):
            with ThreadPoolExecutor() as thread:
                thread.submit(asyncio.run, register("late")).result()
            copy(source, target)

        await register("early")
        monkeypatch.setattr(rows, "_copy", copy_after_a_write)
        assert (await cli("backup", tmp_path / "backup", **settings)).exit_code == 0

    assert sql(tmp_path / "backup", "SELECT name FROM runners") == [("early",)]


async def test_a_back_up_that_fails_leaves_nothing_and_one_goes_on_past_a_deleted_log(
    first_release, tmp_path, monkeypatch
):
    folder, read_log = tmp_path / "backup", FolderBlobs.read_log

    def failing(*_):
        raise TryAgainError("The store is away.")

    def deleted(blobs, *arguments):
        (first_release / "logs/a.log").unlink()
        return read_log(blobs, *arguments)

    monkeypatch.setattr(FolderBlobs, "read_log", failing)
    assert "The store is away." in (await cli("backup", folder, first_release)).stderr
    assert list(folder.iterdir()) == []
    bare = await cli("backup", tmp_path / "bare", first_release, "--database-only")
    assert "Logs: 0. Archives: 0." in bare.stdout
    monkeypatch.setattr(FolderBlobs, "read_log", deleted)
    assert "Logs: 0. Archives: 1." in (await cli("backup", folder, first_release)).stdout

    before = contents(folder)
    assert "is not empty" in (await cli("backup", folder, first_release)).stderr
    assert contents(folder) == before
    assert "has no database" in (await cli("backup", tmp_path / "b", tmp_path / "wrong")).stderr
    for command in ("backup", "restore"):
        remote = await cli(command, folder, first_release, api_token="t")
        assert "Run it on the server" in remote.stderr


def with_new_checksums(folder, *more):
    names = ["flopgate.db", *more]
    lines = "".join(f"{sha256((folder / n).read_bytes()).hexdigest()}  {n}\n" for n in names)
    (folder / "SHA256SUMS").write_text(lines)
    manifest = json.loads((folder / "backup.json").read_text())
    manifest["checksums_sha256"] = sha256(lines.encode()).hexdigest()
    (folder / "backup.json").write_text(json.dumps(manifest))


def changed_by(statement):
    return lambda folder: (sql(folder, statement), with_new_checksums(folder))


DAMAGES = {
    "has no backup.json": lambda folder: (folder / "backup.json").unlink(),
    "backup.json is damaged": lambda folder: (folder / "backup.json").write_text("{"),
    "SHA256SUMS does not match": lambda folder: (folder / "SHA256SUMS").write_text(""),
    "flopgate.db does not match": lambda folder: sql(folder, "DELETE FROM attempts"),
    "a.log does not match": lambda folder: (folder / "logs/a.log").write_text("short"),
    "archives/a is missing": lambda folder: (folder / "archives/a").unlink(),
    "no back-up has": lambda folder: with_new_checksums(folder, "logs/../backup.json"),
    "back-up was written by a newer": changed_by("UPDATE alembic_version SET version_num = '9'"),
    "FOREIGN KEY constraint failed": changed_by("DELETE FROM runs"),
}


async def test_a_damaged_back_up_is_refused_with_the_cause_and_a_whole_one_still_restores(
    first_release, tmp_path
):
    whole, data = tmp_path / "whole", tmp_path / "restored"
    await cli("backup", whole, first_release)

    for number, (cause, damage) in enumerate(DAMAGES.items()):
        damage(folder := shutil.copytree(whole, tmp_path / str(number)))
        refused = await cli("restore", folder, data)
        assert (refused.exit_code, cause in refused.stderr) == (1, True), refused.stderr
    assert contents(data) == {}

    assert (await cli("restore", whole, data)).exit_code == 0
    assert len(sql(data, "SELECT id FROM attempts")) == len(contents(whole)["attempts"]) > 0
