"""Tells GitHub what a subject has to say."""

from bot.engine.checks import send_checks
from bot.engine.comments import send_answers, send_benchmarks
from bot.engine.parts import Work
from bot.engine.reports import Account
from bot.github.wire import GitHubError


async def publish(work: Work, account: Account | None) -> float | None:
    """Returns when to try again for whatever has been put off."""
    if account:
        link = {"details_url": f"{work.settings.public_url}/runs/{account.run_id}"}
        checks = [check.model_copy(update=link) for check in account.checks]
        async with work.store.transaction() as tx:
            await tx.runs.report(account.run_id, checks, account.jobs)
    try:
        # First, so that whoever sees the verdict also finds the table.
        await send_answers(work)
        if work.subject.origin is None and account:
            await send_benchmarks(work, account.benchmark_comment)
    except GitHubError:
        await send_checks(work)  # A comment that will not go through must not hold up a verdict.
        raise
    return await send_checks(work)
