"""Reading single files from a stored archive."""

import random
import tracemalloc

import pytest

from bot import tar
from bot.runner.transfers import archives
from handlers.pages import archive_reader
from handlers.pages.archive_reader import ArchiveReader
from tests.handlers.pages.test_log_search import cut

LONG_NAME = "d/" + "é" * 120


@pytest.fixture
def files():
    return {"d/a.bin": random.Random(0).randbytes(300_001), "empty": b"", LONG_NAME: b"last"}


def packed(folder, files):
    (folder / "d").mkdir()
    (folder / "link").symlink_to("/etc/passwd")
    for name, data in files.items():
        (folder / name).write_bytes(data)
    archives.pack(folder, ["d", "link", *files], folder / "archive")
    return (folder / "archive").read_bytes()


async def contents_of(reader):
    return {m.name: b"".join([c async for c in reader.contents()]) async for m in reader.members()}


@pytest.mark.parametrize("size", [999, 2**20])
async def test_each_file_comes_out_as_it_went_in(tmp_path, files, size):
    reader = ArchiveReader(cut(packed(tmp_path, files), size))

    assert await contents_of(reader) == {"link": b"", **files}
    assert reader.is_whole


async def test_a_file_that_unpacks_to_a_thousand_times_its_size_takes_flat_memory(tmp_path):
    reader = ArchiveReader(cut(packed(tmp_path, {"zeros": bytes(2**25), "z": b""}), 2**20))
    tracemalloc.start()
    try:
        sizes = [member.size async for member in reader.members()]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert sizes == [0, 2**25, 0]
    assert peak < 2**23


@pytest.mark.parametrize(("limit", "value"), [("MAX_LISTED_MEMBERS", 3), ("MAX_SKIPPED_BYTES", 99)])
async def test_a_list_stops_at_its_limit_and_says_so(tmp_path, files, monkeypatch, limit, value):
    monkeypatch.setattr(archive_reader, limit, value)
    reader = ArchiveReader(cut(packed(tmp_path, files), 2**16))

    assert await contents_of(reader) == {"link": b"", "d/a.bin": files["d/a.bin"]}
    assert not reader.is_whole


@pytest.mark.parametrize("part", [slice(200_000), slice(1, None), slice(0)])
async def test_a_damaged_archive_is_an_error(tmp_path, files, part):
    with pytest.raises(tar.DamagedError):
        await contents_of(ArchiveReader(cut(packed(tmp_path, files)[part], 2**16)))
