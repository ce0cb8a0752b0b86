"""Carries wake-ups from `web` to `worker` processes, as arq jobs that hold no data.

Workers also show there that they are running.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from typing import Any

import structlog
from arq.connections import ArqRedis
from arq.worker import Function, Worker, func
from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError

from bot.engine.background.worker import every
from bot.engine.services import Services
from bot.settings import Settings

QUEUE, JOB = "flopgate:wakeups", "wake"
RECONNECT_SECONDS = 1
CONNECT_SECONDS = 2
HEARTBEAT_SECONDS = 1
HEARTBEAT_LIFE_SECONDS = 5

log = structlog.get_logger()


@asynccontextmanager
async def redis_at(url: str) -> AsyncIterator[ArqRedis]:
    """redis-py reads the URL, since arq would neither decode a password nor keep the options."""
    try:
        pool = ConnectionPool.from_url(url, socket_connect_timeout=CONNECT_SECONDS)
        pool.make_connection()  # type: ignore[no-untyped-call]
    except (TypeError, ValueError) as error:
        raise RedisError(f"its URL has an option that cannot be used: {error}") from error
    try:
        yield ArqRedis(pool, default_queue_name=QUEUE, **_JSON)
    finally:
        await pool.disconnect()


async def forward_wakeups(services: Services, redis_url: str) -> None:
    async def forward() -> None:
        try:
            async with redis_at(redis_url) as redis:
                while True:
                    woken = services.wakeup.next_event()
                    await redis.enqueue_job(JOB, _expires=60)
                    await woken.wait()
        except (RedisError, OSError) as error:
            _note_outage(error)

    await every(RECONNECT_SECONDS, forward)


async def receive_wakeups(services: Services, redis_url: str) -> None:
    async def job(ctx: dict[Any, Any], *args: Any, **kwargs: Any) -> None:
        services.wakeup.notify()

    function = func(job, name=JOB, max_tries=1, timeout=10)
    await run_arq_worker(redis_url, QUEUE, function, poll_delay=0.05)


async def run_arq_worker(redis_url: str, queue: str, function: Function, **options: Any) -> None:
    async def answer(redis: ArqRedis) -> None:
        worker = Worker(
            [function],
            queue_name=queue,
            redis_pool=redis,
            handle_signals=False,
            keep_result=0,
            **_JSON | options,
        )
        try:
            await worker.main()
        finally:
            for task in worker.tasks.values():
                task.cancel()
            await asyncio.gather(*worker.tasks.values(), return_exceptions=True)

    async def listen() -> None:
        try:
            async with redis_at(redis_url) as redis:
                await answer(redis)
        except (RedisError, OSError) as error:  # arq's worker does not survive a restart of Redis.
            _note_outage(error)

    await every(RECONNECT_SECONDS, listen)


async def send_heartbeats(settings: Settings, redis_url: str) -> None:
    async def beat() -> None:
        with suppress(RedisError, OSError):  # `receive_wakeups` logs the outage.
            async with redis_at(redis_url) as redis:
                while True:
                    await redis.set(_heartbeat_key(settings), 1, ex=HEARTBEAT_LIFE_SECONDS)
                    await asyncio.sleep(HEARTBEAT_SECONDS)

    await every(RECONNECT_SECONDS, beat)


async def has_live_worker(settings: Settings, redis_url: str) -> bool:
    """Whether one with the same App and key sends a heartbeat from now on."""
    async with redis_at(redis_url) as redis:
        await redis.delete(key := _heartbeat_key(settings))
        with suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT_LIFE_SECONDS):
                while not await redis.exists(key):
                    await asyncio.sleep(HEARTBEAT_SECONDS / 5)
                return True
    return False


def _heartbeat_key(settings: Settings) -> str:
    app = f"{settings.github_api_url} {settings.app_id} {settings.private_key_pem.strip()}"
    return f"flopgate:worker:{sha256(app.encode()).hexdigest()}"


# arq's default is pickle, which would let whoever can write to Redis run code here.
_JSON: dict[str, Any] = {
    "job_serializer": lambda job: json.dumps(job, default=str).encode(),
    "job_deserializer": json.loads,
}


def _note_outage(error: Exception) -> None:
    log.warning("Redis is not answering; workers go by the clock meanwhile", error=str(error))
