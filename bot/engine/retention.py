"""Keeps the database and the disk from growing without end."""

from bot.engine.parts import Parts

TIMER = "retention"
EVERY_SECONDS = 3600


async def tidy(parts: Parts) -> None:
    now = parts.clock()
    async with parts.store.transaction() as tx:
        await tx.attempts.expire_artifacts(now)
        due = await tx.repositories.take_turn(TIMER, now, EVERY_SECONDS)
    await dispose_of_archives(parts)
    if due:
        await forget_before(now - parts.settings.retention_days * 86400, parts)


async def dispose_of_archives(parts: Parts) -> None:
    while True:
        async with parts.store.transaction() as tx:
            names = await tx.disposals.due(parts.clock())
        if not names:
            return
        await parts.store.blobs.discard_archives(names)
        async with parts.store.transaction() as tx:
            await tx.disposals.forget(names)


async def forget_before(cutoff: float, parts: Parts) -> None:
    """A few runs at a time, so that no transaction is long, and logs first, so that none is lost
    track of."""
    store = parts.store
    while True:
        async with store.transaction() as tx:
            run_ids, attempt_ids = await tx.retention.old_runs(cutoff)
        if not run_ids:
            break
        await store.blobs.discard_logs(attempt_ids)
        async with store.transaction() as tx:
            await tx.retention.delete_runs(run_ids)
    async with store.transaction() as tx:
        await tx.retention.delete_the_rest(cutoff)
