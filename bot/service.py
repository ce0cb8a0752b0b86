"""The two kinds of server process: `flopgate serve` and `flopgate worker`."""

import asyncio
import socket
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from aiohttp import web

from bot.engine.background.outbox import run_outbox
from bot.engine.background.redis_wakeup import forward_wakeups, receive_wakeups, send_heartbeats
from bot.engine.background.worker import every, run_engine
from bot.engine.services import Services
from bot.fleet.alerts import FleetAlerts, record_full_store
from handlers.app import make_app

CANCELLATION_POLL_SECONDS = 0.2


@asynccontextmanager
async def serving(services: Services, listener: socket.socket) -> AsyncIterator[None]:
    """Answers HTTP, and does the engine's work too unless workers do."""
    settings, redis_url = services.settings, services.settings.redis_url
    engine = [forward_wakeups(services, redis_url)] if redis_url else _engine(services)
    # Leases expire here, not in workers: only a process that runners can reach may blame them.
    leases = every(settings.tick_seconds, services.fleet.expire_leases)
    estimates = every(settings.tick_seconds, services.fleet.review_queue)
    cancellations = every(CANCELLATION_POLL_SECONDS, services.fleet.cancellations.poll)
    period = max(settings.tick_seconds, settings.progress_seconds)
    alerts = every(period, FleetAlerts(services.store, services.clock).review)
    loops = leases, estimates, cancellations, alerts
    runner = web.AppRunner(make_app(services), access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        async with in_background(*engine, *loops, _watch_store(services)):
            await web.SockSite(runner, listener).start()
            yield
    finally:
        services.fleet.close()
        await runner.cleanup()


@asynccontextmanager
async def working(services: Services, redis_url: str) -> AsyncIterator[None]:
    """Does the engine's work when woken through Redis."""
    wakeups = receive_wakeups(services, redis_url)
    heartbeats = send_heartbeats(services.settings, redis_url)
    async with in_background(*_engine(services), wakeups, heartbeats, _watch_store(services)):
        yield


def _engine(services: Services) -> list[Coroutine[Any, Any, None]]:
    return [run_engine(services), run_outbox(services)]


async def _watch_store(services: Services) -> None:
    """In every process, since only the one that found the database full knows of it."""
    record = partial(record_full_store, services.store, services.clock)
    await every(services.settings.tick_seconds, record)


@asynccontextmanager
async def in_background(*loops: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()
