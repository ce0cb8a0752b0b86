"""Keeps the database and the disk from growing without end."""

from bot.engine.parts import Parts

TIMER = "retention"
EVERY_SECONDS = 3600


async def tidy(parts: Parts) -> None:
    now, store = parts.clock(), parts.store
    async with store.transaction() as tx:
        expired = await tx.attempts.expire_artifacts(now)
        due = await tx.repositories.take_turn(TIMER, now, EVERY_SECONDS)
    await store.blobs.discard_archives(expired)
    if due:
        await forget_before(now - parts.settings.retention_days * 86400, parts)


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
