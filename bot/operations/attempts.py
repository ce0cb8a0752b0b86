"""An attempt of a job, with its log and its artifacts."""

from typing import Annotated

from pydantic import Field

from bot.model import Attempt
from bot.operations.base import Download, NotFoundError, Operator, Server
from bot.operations.endpoints import operation
from bot.operations.run_views import AttemptView, attempt_view
from bot.operations.runs import find_run
from bot.store.queries.api_tokens import Role


@operation("GET /attempts/{attempt_id}", Role.READ)
async def show_attempt(server: Server, by: Operator, attempt_id: str) -> AttemptView:
    """An attempt. Once it has `finished_at`, its log is whole."""
    return attempt_view(*await _find(server, by, attempt_id))


@operation("GET /attempts/{attempt_id}/log", Role.READ)
async def read_log(
    server: Server, by: Operator, attempt_id: str, offset: Annotated[int, Field(ge=0)] = 0
) -> Download:
    """The log's bytes from `offset` on, as far as they have come."""
    (attempt, _), blobs = await _find(server, by, attempt_id), server.store.blobs
    owner = attempt.reused_from or attempt.id
    size = await blobs.log_size(owner)
    return Download(blobs.read_log(owner, min(offset, size), size), "text/plain; charset=utf-8")


@operation("GET /attempts/{attempt_id}/artifacts", Role.READ)
async def read_artifacts(server: Server, by: Operator, attempt_id: str) -> Download:
    """The attempt's artifacts, as a gzipped tar archive."""
    attempt, kept = await _find(server, by, attempt_id)
    if attempt.artifact is None:
        raise NotFoundError(f"{attempt.job} saved no artifacts.")
    if attempt.artifact.attempt_id not in kept:
        raise NotFoundError(f"The artifacts of {attempt.job} have expired. Run it again.")
    return Download(
        server.store.blobs.read_archive(attempt.artifact.attempt_id), "application/gzip"
    )


async def _find(server: Server, by: Operator, attempt_id: str) -> tuple[Attempt, set[str]]:
    """With the id of its archive, if that is still kept."""
    async with server.store.transaction() as tx:
        if (attempt := await tx.attempts.get(attempt_id)) is None:
            raise NotFoundError(f"There is no attempt {attempt_id}.")
        await find_run(tx, by, attempt.run_id)
        archives = [attempt.artifact.attempt_id] if attempt.artifact else []
        return attempt, await tx.pages.kept_artifacts(archives, server.clock())
