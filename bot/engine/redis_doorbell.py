"""Carries the doorbell from `web` to `worker` processes, as arq jobs that hold no data."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import structlog
from arq import create_pool
from arq.connections import RedisSettings
from arq.worker import Worker, func
from redis.exceptions import RedisError

from bot.engine.loops import every
from bot.engine.parts import Parts

QUEUE = "flopgate:drain"
RECONNECT_SECONDS = 1

log = structlog.get_logger()


async def forward_rings(parts: Parts, redis_url: str) -> None:
    async def forward() -> None:
        try:
            redis = await create_pool(_settings(redis_url), default_queue_name=QUEUE, **_JSON)
            async with aclosing(redis):
                while True:
                    ring = parts.doorbell.next_ring()
                    await redis.enqueue_job("drain", _expires=60)
                    await ring.wait()
        except (RedisError, OSError) as error:
            _note_outage(error)

    await every(RECONNECT_SECONDS, forward)


async def answer_rings(parts: Parts, redis_url: str) -> None:
    async def job(ctx: dict[Any, Any], *args: Any, **kwargs: Any) -> None:
        parts.doorbell.ring()

    async def work() -> None:
        worker = Worker(
            [func(job, name="drain", max_tries=1, timeout=10)],
            queue_name=QUEUE,
            redis_settings=_settings(redis_url),
            handle_signals=False,
            keep_result=0,
            poll_delay=0.05,
            **_JSON,
        )
        try:
            await worker.main()
        except (RedisError, OSError) as error:  # arq's worker does not survive a restart of Redis.
            _note_outage(error)
        finally:
            for task in worker.tasks.values():
                task.cancel()
            await asyncio.gather(*worker.tasks.values(), return_exceptions=True)
            if worker.pool:
                await worker.pool.aclose()

    await every(RECONNECT_SECONDS, work)


# arq's default is pickle, which would let whoever can write to Redis run code here.
_JSON: dict[str, Any] = {
    "job_serializer": lambda job: json.dumps(job, default=str).encode(),
    "job_deserializer": json.loads,
}


def _settings(redis_url: str) -> RedisSettings:
    return replace(RedisSettings.from_dsn(redis_url), conn_retries=0)


def _note_outage(error: Exception) -> None:
    log.warning("Redis is not answering; workers go by the clock meanwhile", error=str(error))
