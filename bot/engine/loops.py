"""The loops that keep a process going: drains at the doorbell, and the clock."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from bot.engine.drain import drain
from bot.engine.parts import Parts
from bot.engine.retention import tidy
from bot.engine.sweep import TIMER, sweep_if_due
from bot.github.wire import LINES, GitHubError
from bot.store.errors import TryAgainError

DRAINS = 2 * LINES  # So that one installation can never hold them all for long.

log = structlog.get_logger()


async def run_engine(parts: Parts) -> None:
    await _logging_errors(partial(_hurry_the_sweep, parts))
    tick = parts.settings.tick_seconds
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_answer_doorbell(parts))
        tasks.create_task(every(tick, partial(_ring_if_due, parts)))
        tasks.create_task(every(tick, partial(sweep_if_due, parts)))
        tasks.create_task(every(parts.settings.sweep_seconds, partial(tidy, parts)))


async def every(seconds: float, action: Callable[[], Awaitable[None]]) -> None:
    while True:
        await _logging_errors(action)
        await asyncio.sleep(seconds)


async def _hurry_the_sweep(parts: Parts) -> None:
    """To catch up on what happened while nothing ran."""
    async with parts.store.transaction() as tx:
        await tx.repositories.hurry(TIMER)


async def _answer_doorbell(parts: Parts) -> None:
    """Each ring adds a drain, so that one slow subject does not hold up the others."""
    room = asyncio.Semaphore(DRAINS)
    async with asyncio.TaskGroup() as drains:
        while True:
            await room.acquire()
            ring = parts.doorbell.next_ring()
            task = drains.create_task(_logging_errors(partial(drain, parts)))
            task.add_done_callback(lambda _: room.release())
            await ring.wait()


async def _ring_if_due(parts: Parts) -> None:
    async with parts.store.transaction() as tx:
        if await tx.subjects.any_due(parts.clock()):
            parts.doorbell.ring()


async def _logging_errors(action: Callable[[], Awaitable[None]]) -> None:
    try:
        await action()
    except GitHubError as error:
        log.warning("GitHub is not answering", error=str(error))
    except TryAgainError as error:
        log.warning("background work put off", error=str(error))
    except Exception:
        log.exception("background work failed")
