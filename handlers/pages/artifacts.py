"""An attempt's artifacts: as one archive, as a list of files, and file by file.

A job wrote them, so they are only ever sent as attachments.
"""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from aiohttp import web
from pydantic import BaseModel

from bot import tar
from bot.model import Attempt
from handlers.common import streamed
from handlers.pages.archive_reader import ArchiveReader
from handlers.pages.attempts import ATTEMPT, AttemptPage, attachment, attempt_in_path, file_stem
from handlers.pages.request import PageError, PageRequest, page

routes = web.RouteTableDef()


class ArtifactFile(BaseModel):
    path: str
    size: int
    link_target: str | None
    """Set for a symbolic link, which has nothing to download."""


class FilesPage(AttemptPage):
    files: list[ArtifactFile]
    whole: bool
    """Otherwise the archive may have more."""


@routes.get(f"{ATTEMPT}/artifacts")
@page
async def whole_archive(request: PageRequest) -> web.Response:
    attempt, _, archive = await _archive(request)
    headers = {"Content-Type": "application/gzip", **attachment(f"{file_stem(attempt)}.tar.gz")}
    return web.Response(body=archive, headers=headers)


@routes.get(f"{ATTEMPT}/files")
@page
async def list_files(request: PageRequest) -> web.Response:
    _, heading, archive = await _archive(request)
    reader = ArchiveReader(archive)
    with _reading():
        files = [
            ArtifactFile(path=_text(m.name), size=m.size, link_target=_text(m.target) or None)
            async for m in reader.members()
        ]
    return request.show("files", FilesPage(**dict(heading), files=files, whole=reader.is_whole))


@routes.get(f"{ATTEMPT}/files/{{path:[\\s\\S]+}}")
@page
async def one_file(request: PageRequest) -> web.Response:
    _, _, archive = await _archive(request)
    reader, path = ArchiveReader(archive), request.http.match_info["path"]
    with _reading():
        async for member in reader.members():
            if member.kind == tar.FILE and _text(member.name) == path:
                headers = attachment(path.rpartition("/")[2])
                headers["Content-Type"] = "application/octet-stream"
                return streamed(reader.contents(), member.size, headers)
    raise PageError(404, "The list of these artifacts has no such file.")


async def _archive(request: PageRequest) -> tuple[Attempt, AttemptPage, AsyncIterator[bytes]]:
    (attempt, heading), blobs = await attempt_in_path(request), request.services.store.blobs
    if attempt.artifact is None:
        raise PageError(404, "This attempt saved no artifacts.")
    name = attempt.artifact.attempt_id
    if heading.attempt.artifacts is None or await blobs.archive_size(name) is None:
        raise PageError(410, "These artifacts have expired. Run the job again to make new ones.")
    return attempt, heading, blobs.read_archive(name)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except tar.DamagedError as error:
        raise PageError(422, f"The archive of these artifacts is damaged: {error}.") from error


def _text(name: str) -> str:
    """A file's name can hold bytes that a page cannot."""
    return os.fsencode(name).decode(errors="replace")
