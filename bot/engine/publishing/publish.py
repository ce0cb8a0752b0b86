"""Publishes a run's report: the replies, the benchmark comment, then the checks."""

from bot.engine.notifications.runs import notify_of_run
from bot.engine.publishing.check_runs import send_checks
from bot.engine.publishing.comments import send_benchmarks, send_responses
from bot.engine.publishing.report import RunReport
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import PullRequestSubject
from bot.policy.branch_health import with_voided
from bot.store.queries.pages import BRANCH_EVENTS


async def publish(context: ReconcileContext, report: RunReport | None) -> float | None:
    """Returns when to try again for whatever has been put off."""
    if report:
        link = {"details_url": f"{context.settings.public_url}/runs/{report.run_id}"}
        checks = [check.model_copy(update=link) for check in report.checks]
        async with context.store.transaction() as tx:
            jobs = report.jobs
            if context.subject.event in BRANCH_EVENTS:
                for stored in await tx.pages.branch_runs_with([report.run_id]):
                    jobs = with_voided(stored.jobs, jobs)
            await tx.runs.report(report.run_id, checks, jobs)
            if report.findings:
                await notify_of_run(tx, context, report.run_id, jobs, report.findings)
    try:
        # First, so that whoever sees the verdict also finds the table.
        await send_responses(context)
        if isinstance(context.subject, PullRequestSubject) and report:
            await send_benchmarks(context, context.subject.number, report.benchmark_comment)
    except GitHubError:
        await send_checks(context)  # A comment that will not go through must not hold up a verdict.
        raise
    return await send_checks(context)
