"""Finds the notifications that are due, and has them delivered: on arq, or in this process."""

import asyncio
from functools import partial

from arq.worker import func
from redis.exceptions import RedisError

from bot.asyncutil import cancel
from bot.engine.background.redis_wakeup import CONNECT_SECONDS, redis_at, run_arq_worker
from bot.engine.background.worker import every, logging_errors
from bot.engine.notifications.delivery import LEASE_SECONDS, deliver
from bot.engine.services import Services

QUEUE, JOB = "flopgate:notifications", "deliver"
MAX_DELIVERIES = 8
"""At a time, in one process."""


async def run_outbox(services: Services) -> None:
    """An arq job holds only a message's id. One that Redis loses is queued again."""
    redis_url = services.settings.redis_url
    local: dict[int, asyncio.Task[None]] = {}

    async def job(ctx: object, message_id: int) -> None:
        await logging_errors(partial(deliver, services, message_id))

    async def start_due() -> None:
        async with services.store.transaction() as tx:
            due = await tx.outbox.due(services.clock())
        if not due or (redis_url and await _enqueue(redis_url, due)):
            return
        for message_id in due:
            if message_id not in local and len(local) < MAX_DELIVERIES:
                local[message_id] = asyncio.create_task(job(None, message_id))
                local[message_id].add_done_callback(partial(local.pop, message_id))

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(every(services.settings.tick_seconds, start_due))
            if redis_url:
                function = func(job, name=JOB, timeout=LEASE_SECONDS)
                options = {"max_jobs": MAX_DELIVERIES, "poll_delay": 0.5}
                tasks.create_task(run_arq_worker(redis_url, QUEUE, function, **options))
    finally:
        await cancel(*local.values())


async def _enqueue(redis_url: str, message_ids: list[int]) -> bool:
    """False if Redis is away."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS), redis_at(redis_url) as redis:
            for each in message_ids:
                await redis.enqueue_job(
                    JOB, each, _job_id=f"{QUEUE}:{each}", _queue_name=QUEUE, _expires=60
                )
    except (RedisError, OSError):
        return False
    return True
