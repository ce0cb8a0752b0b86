"""Keeps what the checks say of queued jobs up to date."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from bot.fleet.forecast import Outlook, forecast
from bot.fleet.survey import all_hosts, waiting_of
from bot.policy.shapes import Shape
from bot.store.database import Store
from bot.store.queue import Entry

# Each run that is told costs requests to GitHub, of which an installation has 5,000 an hour.
FIRST_WORDS_PER_REVIEW = 3
CHANGES_PER_REVIEW = 1
REVIEWS_BETWEEN_CHANGES = 6


@dataclass(frozen=True)
class Prospect:
    entry: Entry
    shape: Shape
    outlook: Outlook
    paused: bool


async def prospects(store: Store, now: float) -> list[Prospect]:
    """The whole queue, in order."""
    async with store.transaction() as tx:
        if not (shapes := await tx.queue.shapes()):
            return []
        hosts, paused = await all_hosts(tx, now), await tx.pauses.reasons()
        queued = [(e, shapes[e.shape_id]) for e in await tx.queue.entries() if e.shape_id in shapes]
    moving = [waiting_of(entry, shape) for entry, shape in queued if shape.repository not in paused]
    outlooks = await asyncio.to_thread(forecast, hosts, moving, now)
    return [
        Prospect(entry, shape, outlooks[entry.id], paused=False)
        if shape.repository not in paused
        else Prospect(entry, shape, Outlook(obstacle=f"Paused: {paused[shape.repository]}"), True)
        for entry, shape in queued
    ]


async def review(store: Store, now: float, period: float) -> bool:
    """Wakes the runs whose words are out of date, the stalest first. True if there were any."""
    changes: dict[int, dict[str, str]] = defaultdict(dict)
    told_at: dict[int, float] = defaultdict(float)
    for prospect in await prospects(store, now):
        entry, words = prospect.entry, prospect.outlook.words
        told_at[entry.run_id] = max(told_at[entry.run_id], entry.outlook_at)
        if words != entry.outlook and not prospect.paused:
            changes[entry.run_id][entry.id] = words
    due = [run for run in changes if told_at[run] <= now - REVIEWS_BETWEEN_CHANGES * period]
    untold = [run for run in due if not told_at[run]]
    stale = sorted((run for run in due if told_at[run]), key=told_at.__getitem__)
    for run_id in untold[:FIRST_WORDS_PER_REVIEW] + stale[:CHANGES_PER_REVIEW]:
        async with store.transaction() as tx:
            await tx.subjects.wake_run(run_id, now)  # First, since it locks the subject.
            await tx.queue.set_outlooks(changes[run_id], now)
    return bool(due)
