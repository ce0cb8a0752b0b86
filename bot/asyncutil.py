"""Helpers for asyncio that leave no task behind when they are cancelled."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10


def back_off() -> Iterator[float]:
    """Growing pauses, spread so that a fleet does not come back all at once."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, LONGEST_PAUSE_SECONDS)


async def uninterrupted(work: Awaitable[T]) -> T:
    """Lets `work` finish before a cancellation takes effect."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # The cancellation outranks it.
        raise


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A thread cannot be cancelled, and must not write to a folder that is being removed."""
    return await uninterrupted(asyncio.to_thread(function, *args, **kwargs))


async def first_of(*works: Awaitable[T]) -> T:
    """The result or the error of whichever ends first. The others are cancelled."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await uninterrupted(cancel(*tasks))
    return next(task for task in tasks if task in done).result()


async def within(work: Awaitable[T], seconds: float) -> T:
    """The result of `work`, or TimeoutError.

    Python 3.11's `wait_for` loses a cancellation that comes as the work ends, and before 3.11.3
    `timeout` raises CancelledError in a task that is cleaning up after one.
    """

    async def expire() -> NoReturn:
        await asyncio.sleep(seconds)
        raise TimeoutError

    return await first_of(work, expire())


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Signal:
    """A broadcast event that can be notified many times."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def notify(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    def next_event(self) -> asyncio.Event:
        """Take this before looking for work, so that a `notify` in between is not missed."""
        return self._next
