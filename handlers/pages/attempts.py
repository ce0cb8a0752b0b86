"""An attempt's log and benchmark table."""

import asyncio
import re

from aiohttp import web
from pydantic import BaseModel, Field

from bot.engine.publishing.benchmarks import tables_in
from bot.model import Attempt
from bot.operations.run_views import AttemptView, RunView, attempt_view, run_view
from bot.results import CaseResult
from handlers.common import streamed
from handlers.pages.change_plot import change_plot
from handlers.pages.log_search import first_error, pattern_of, search
from handlers.pages.log_text import Block, Line, blocks_of, line_of
from handlers.pages.log_timing import LogTiming
from handlers.pages.log_window import LogPosition, read_window
from handlers.pages.request import PageRequest, not_found, page

ATTEMPT = "/attempts/{attempt:[0-9a-f]+}"
MAX_SEARCH_CHARACTERS = 200

routes = web.RouteTableDef()


class AttemptPage(BaseModel):
    run: RunView
    attempt: AttemptView


class LogQuery(LogPosition):
    q: str = Field("", max_length=MAX_SEARCH_CHARACTERS)
    """With `around` it is only highlighted. Otherwise it is searched for, from `start` on."""
    match_case: bool = False


class LogPage(AttemptPage):
    size: int
    start: int
    end: int
    """The bytes from `start` up to here are in `blocks`."""
    blocks: list[Block]


class SearchPage(AttemptPage):
    size: int
    lines: list[Line]
    next_start: int | None
    """Where to go on, if there are more."""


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
    (attempt, heading), blobs = await attempt_in_path(request), request.services.store.blobs
    size = await blobs.log_size(attempt.id)
    if request.format not in ("html", "json"):
        headers = {"Content-Type": "text/plain; charset=utf-8"}
        if request.format == "download":
            headers |= attachment(f"{file_stem(attempt)}.log")
        return streamed(blobs.read_log(attempt.id, 0, size), size, headers)
    position, timing = request.query(LogQuery), LogTiming(attempt, size)
    wanted = pattern_of(position.q, position.match_case)
    if wanted and position.around is None:
        start = min(position.start or 0, size)
        chunks = blobs.read_log(attempt.id, start, size)
        matches, next_start = await search(chunks, position.q, position.match_case)
        lines = [line_of(start + at, text, wanted, timing.time_at) for at, text in matches]
        following = None if next_start is None else start + next_start
        found = SearchPage(**dict(heading), size=size, lines=lines, next_start=following)
        return request.show("log_search", found, position=position)
    window = await read_window(blobs, attempt.id, size, position)
    blocks = await asyncio.to_thread(blocks_of, window, wanted, timing.time_at)
    shown = LogPage(**dict(heading), size=size, start=window.start, end=window.end, blocks=blocks)
    return request.show("log", shown, position=position)


@routes.get(f"{ATTEMPT}/log/first-error")
@page
async def jump_to_error(request: PageRequest) -> web.Response:
    (attempt, _), blobs = await attempt_in_path(request), request.services.store.blobs
    size = await blobs.log_size(attempt.id)
    start, end = LogTiming(attempt, size).failed_step()
    found = await first_error(blobs.read_log(attempt.id, start, end))
    if found is None:  # Then the cause is most likely at the step's end.
        return request.redirect(f"/attempts/{attempt.id}/log?end={end}#end")
    return _jump(request, attempt, start + found)


@routes.get(f"{ATTEMPT}/log/steps/{{step:[0-9]{{1,9}}}}")
@page
async def jump_to_step(request: PageRequest) -> web.Response:
    (attempt, _), blobs = await attempt_in_path(request), request.services.store.blobs
    offsets = LogTiming(attempt, await blobs.log_size(attempt.id)).step_offsets
    if not 1 <= (number := int(request.http.match_info["step"])) <= len(offsets):
        raise not_found()
    return _jump(request, attempt, offsets[number - 1])


@routes.get(f"{ATTEMPT}/benchmarks")
@page
async def benchmarks(request: PageRequest) -> web.Response:
    attempt, heading = await attempt_in_path(request)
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


async def attempt_in_path(request: PageRequest) -> tuple[Attempt, AttemptPage]:
    async with request.services.store.transaction() as tx:
        attempt = await tx.attempts.get(request.http.match_info["attempt"])
        if attempt is None or (record := await tx.pages.run(attempt.run_id)) is None:
            raise not_found()
        run = run_view(record, request.repository(record.repository_id))
        archives = [attempt.artifact.attempt_id] if attempt.artifact else []
        kept = await tx.pages.kept_artifacts(archives, request.services.clock())
    return attempt, AttemptPage(run=run, attempt=attempt_view(attempt, kept))


def _jump(request: PageRequest, attempt: Attempt, offset: int) -> web.Response:
    return request.redirect(f"/attempts/{attempt.id}/log?around={offset}#b{offset}")


def attachment(name: str) -> dict[str, str]:
    """The header that makes a browser save the answer, and never show it."""
    safe_name = re.sub(r"[^A-Za-z0-9_.+-]", "_", name[-200:])
    return {"Content-Disposition": f'attachment; filename="{safe_name}"'}


def file_stem(attempt: Attempt) -> str:
    return "-".join([*re.findall(r"[A-Za-z0-9_]+", attempt.job[:100]), str(attempt.number)])
