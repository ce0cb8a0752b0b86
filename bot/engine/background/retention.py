"""Retention: deletes old runs, logs and archives."""

from bot.engine.services import Services

TIMER = "retention"
EVERY_SECONDS = 3600


async def apply_retention(services: Services) -> None:
    now = services.clock()
    async with services.store.transaction() as tx:
        await tx.attempts.expire_artifacts(now)
        due = await tx.repositories.claim_timer(TIMER, now, EVERY_SECONDS)
    await delete_due_archives(services)
    if due:
        await delete_before(now - services.settings.retention_days * 86400, services)


async def delete_due_archives(services: Services) -> None:
    while True:
        async with services.store.transaction() as tx:
            names = await tx.archive_deletions.due(services.clock())
        if not names:
            return
        await services.store.blobs.discard_archives(names)
        async with services.store.transaction() as tx:
            await tx.archive_deletions.forget(names)


async def delete_before(cutoff: float, services: Services) -> None:
    """In small batches, so that no transaction is long. Logs go first, so that none is orphaned."""
    store = services.store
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
        await tx.shards.delete_times_before(cutoff)
