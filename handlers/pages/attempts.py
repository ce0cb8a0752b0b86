"""An attempt's log, benchmark table and artifacts."""

import asyncio
import re

from aiohttp import web
from pydantic import BaseModel

from bot.engine.publishing.benchmarks import tables_in
from bot.model import Attempt
from bot.operations.run_views import AttemptView, RunView, attempt_view, run_view
from bot.results import CaseResult
from handlers.common import streamed
from handlers.pages.change_plot import change_plot
from handlers.pages.log_text import Block, blocks_of
from handlers.pages.log_window import LogPosition, read_window
from handlers.pages.request import PageError, PageRequest, not_found, page

ATTEMPT = "/attempts/{attempt:[0-9a-f]+}"

routes = web.RouteTableDef()


class AttemptPage(BaseModel):
    run: RunView
    attempt: AttemptView


class LogPage(AttemptPage):
    size: int
    start: int
    end: int
    """The bytes from `start` up to here are in `blocks`."""
    blocks: list[Block]


class TableView(BaseModel):
    baseline: str
    sha: str
    unavailable: str | None
    rounds: int
    cases: list[CaseResult]
    interleaved: bool
    note: str | None
    causes: dict[str, list[str]]


class BenchmarksPage(AttemptPage):
    tables: list[TableView]


@routes.get(f"{ATTEMPT}/log")
@page
async def log(request: PageRequest) -> web.Response:
    # The attempt is read first: if it had ended by then, the log below is whole.
    (attempt, heading), blobs = await _find(request), request.services.store.blobs
    size = await blobs.log_size(attempt.id)
    if request.format not in ("html", "json"):
        headers = {"Content-Type": "text/plain; charset=utf-8"}
        if request.format == "download":
            headers |= _attachment(attempt, "log")
        return streamed(blobs.read_log(attempt.id, 0, size), size, headers)
    position = request.query(LogPosition)
    window = await read_window(blobs, attempt.id, size, position)
    blocks = await asyncio.to_thread(blocks_of, window)
    shown = LogPage(**dict(heading), size=size, start=window.start, end=window.end, blocks=blocks)
    return request.show("log", shown, position=position)


@routes.get(f"{ATTEMPT}/benchmarks")
@page
async def benchmarks(request: PageRequest) -> web.Response:
    attempt, heading = await _find(request)
    tables = [
        TableView(
            baseline=table.side.label,
            sha=table.side.sha,
            unavailable=table.side.unavailable,
            rounds=table.rounds,
            cases=table.cases,
            interleaved=table.interleaved,
            note=table.note,
            causes=table.causes,
        )
        for table in tables_in(attempt)
    ]
    shown = BenchmarksPage(**dict(heading), tables=tables)
    return request.show("benchmarks", shown, change_plot=change_plot)


@routes.get(f"{ATTEMPT}/artifacts")
@page
async def artifacts(request: PageRequest) -> web.Response:
    attempt, heading = await _find(request)
    if attempt.artifact is None:
        raise PageError(404, "This attempt saved no artifacts.")
    if heading.attempt.artifacts is None:
        raise PageError(410, "These artifacts have expired. Run the job again to make new ones.")
    archive = request.services.store.blobs.read_archive(attempt.artifact.attempt_id)
    headers = {"Content-Type": "application/gzip", **_attachment(attempt, "tar.gz")}
    return web.Response(body=archive, headers=headers)


async def _find(request: PageRequest) -> tuple[Attempt, AttemptPage]:
    async with request.services.store.transaction() as tx:
        attempt = await tx.attempts.get(request.http.match_info["attempt"])
        if attempt is None or (record := await tx.pages.run(attempt.run_id)) is None:
            raise not_found()
        run = run_view(record, request.repository(record.repository_id))
        archives = [attempt.artifact.attempt_id] if attempt.artifact else []
        kept = await tx.pages.kept_artifacts(archives, request.services.clock())
    return attempt, AttemptPage(run=run, attempt=attempt_view(attempt, kept))


def _attachment(attempt: Attempt, suffix: str) -> dict[str, str]:
    name = "-".join([*re.findall(r"[A-Za-z0-9_]+", attempt.job[:100]), str(attempt.number)])
    return {"Content-Disposition": f'attachment; filename="{name}.{suffix}"'}
