"""A time limit neither hides a cancellation nor is mistaken for one."""

import asyncio

import pytest

from bot.asyncutil import within


@pytest.mark.parametrize("turns", range(6))
async def test_a_cancellation_that_comes_as_the_work_ends_is_kept(turns):
    work = asyncio.Future()

    async def wait_then_go_on():
        await within(work, 60)
        await asyncio.Future()

    task = asyncio.create_task(wait_then_go_on())
    await asyncio.sleep(0)
    work.set_result(None)
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()

    await asyncio.wait([task], timeout=5)
    assert task.cancelled()


async def test_a_task_that_cleans_up_after_a_cancellation_can_time_out():
    work = asyncio.Future()
    asyncio.current_task().cancel()
    with pytest.raises(asyncio.CancelledError):
        await asyncio.Future()

    with pytest.raises(TimeoutError):
        await within(work, 0)

    assert work.cancelled()
    asyncio.current_task().uncancel()
