"""Reconciles the subjects that are due. Any number of drains may run, in any process."""

import asyncio
from dataclasses import replace

import structlog

from bot.engine.parts import Parts
from bot.engine.reconcile import reconcile
from bot.github.wire import GitHubError
from bot.store.errors import TryAgainError
from bot.store.subjects import Turn

MAX_BACKOFF_SECONDS = 300

log = structlog.get_logger()


async def drain(parts: Parts) -> None:
    while True:
        async with parts.store.transaction() as tx:
            turn = await tx.subjects.take_turn(parts.clock(), parts.settings.turn_seconds)
        if turn is None:
            return
        due_at: float | None = parts.clock()  # Stays so if the process is being stopped.
        failed = False
        try:
            due_at = await _while_held(turn, parts)
        except Exception as error:
            due_at, failed = parts.clock() + _backoff(turn, error), True
        finally:
            async with parts.store.transaction() as tx:
                await tx.subjects.end_turn(turn, due_at, failed=failed)


async def _while_held(turn: Turn, parts: Parts) -> float | None:
    """Extends the turn while the reconcile lasts, and stops the reconcile if the turn is lost."""
    fenced = replace(parts, store=parts.store.during(turn))
    work = asyncio.create_task(reconcile(turn.subject_id, fenced))
    seconds = parts.settings.turn_seconds
    try:
        while not (await asyncio.wait([work], timeout=seconds / 4))[0]:
            async with parts.store.transaction() as tx:
                if not await tx.subjects.extend_turn(turn, parts.clock() + seconds):
                    return None
        return work.result()
    finally:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)


def _backoff(turn: Turn, error: Exception) -> float:
    seconds: float = min(0.5 * 2 ** min(turn.failures, 20), MAX_BACKOFF_SECONDS)
    if isinstance(error, GitHubError):
        log.warning("GitHub is not answering", subject=turn.subject_id, error=str(error))
        return error.retry_after or seconds
    if isinstance(error, TryAgainError):
        log.warning("reconcile put off", subject=turn.subject_id, error=str(error))
        return seconds
    log.error("reconcile failed", subject=turn.subject_id, exc_info=error)
    return seconds
