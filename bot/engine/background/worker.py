"""The reconcile workers, and the periodic tasks that run beside them."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import structlog

from bot.engine.background.retention import apply_retention
from bot.engine.background.sweep import sweep_if_due
from bot.engine.reconcile import reconcile
from bot.engine.services import Services
from bot.github.client import MAX_CONCURRENT, GitHubError
from bot.store.errors import TryAgainError
from bot.store.queries.reconcile_leases import ReconcileLease
from bot.store.queries.repositories import SWEEP_TIMER

# So that one installation can never hold them all for long.
CONCURRENT_RECONCILES = 2 * MAX_CONCURRENT
MAX_BACKOFF_SECONDS = 300

log = structlog.get_logger()


async def run_engine(services: Services) -> None:
    await logging_errors(partial(_sweep_now, services))
    tick = services.settings.tick_seconds
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_start_workers(services))
        tasks.create_task(every(tick, partial(_notify_if_due, services)))
        tasks.create_task(every(tick, partial(sweep_if_due, services)))
        tasks.create_task(
            every(services.settings.sweep_seconds, partial(apply_retention, services))
        )


async def every(seconds: float, action: Callable[[], Awaitable[None]]) -> None:
    while True:
        await logging_errors(action)
        await asyncio.sleep(seconds)


async def _sweep_now(services: Services) -> None:
    """To catch up on what happened while nothing ran."""
    async with services.store.transaction() as tx:
        await tx.repositories.reset_timer(SWEEP_TIMER)


async def _start_workers(services: Services) -> None:
    """Each wake-up adds a worker, so that one slow subject does not hold up the others."""
    slots = asyncio.Semaphore(CONCURRENT_RECONCILES)
    async with asyncio.TaskGroup() as workers:
        while True:
            await slots.acquire()
            woken = services.wakeup.next_event()
            task = workers.create_task(logging_errors(partial(process_due_subjects, services)))
            task.add_done_callback(lambda _: slots.release())
            await woken.wait()


async def _notify_if_due(services: Services) -> None:
    async with services.store.transaction() as tx:
        if await tx.reconcile_leases.any_due(services.clock()):
            services.wakeup.notify()


async def logging_errors(action: Callable[[], Awaitable[None]]) -> None:
    try:
        await action()
    except GitHubError as error:
        log.warning("GitHub is not answering", error=str(error))
    except TryAgainError as error:
        log.warning("background work put off", error=str(error))
    except Exception:
        log.exception("background work failed")


async def process_due_subjects(services: Services) -> None:
    while True:
        async with services.store.transaction() as tx:
            lease = await tx.reconcile_leases.take_due(
                services.clock(), services.settings.reconcile_lease_seconds
            )
        if lease is None:
            return
        due_at: float | None = services.clock()  # Stays so if the process is being stopped.
        failed = False
        try:
            due_at = await _reconcile_under(lease, services)
        except Exception as error:
            due_at, failed = services.clock() + _backoff(lease, error), True
        finally:
            async with services.store.transaction() as tx:
                await tx.reconcile_leases.release(lease, due_at, failed=failed)


async def _reconcile_under(lease: ReconcileLease, services: Services) -> float | None:
    """Reconciles, extending the lease meanwhile. It stops if the lease is lost."""
    fenced = replace(services, store=services.store.during(lease))
    task = asyncio.create_task(reconcile(lease.subject_id, fenced))
    seconds = services.settings.reconcile_lease_seconds
    try:
        while not (await asyncio.wait([task], timeout=seconds / 4))[0]:
            async with services.store.transaction() as tx:
                if not await tx.reconcile_leases.extend(lease, services.clock() + seconds):
                    return None
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def _backoff(lease: ReconcileLease, error: Exception) -> float:
    seconds: float = min(0.5 * 2 ** min(lease.failures, 20), MAX_BACKOFF_SECONDS)
    if isinstance(error, GitHubError):
        log.warning("GitHub is not answering", subject=lease.subject_id, error=str(error))
        return error.retry_after or seconds
    if isinstance(error, TryAgainError):
        log.warning("reconcile put off", subject=lease.subject_id, error=str(error))
        return seconds
    log.error("reconcile failed", subject=lease.subject_id, exc_info=error)
    return seconds
