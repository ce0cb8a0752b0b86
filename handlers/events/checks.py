"""Clicks on Flopgate's checks, and changes to other checks and statuses."""

from pydantic import AliasPath, Field

from bot.engine.publishing.check_runs import pushed_tag
from bot.engine.publishing.report import JOB_SEPARATOR
from bot.github import schemas
from bot.model import CommandEvent, EventKind
from bot.store.database import Transaction
from bot.store.queries.runs import CommitReport
from handlers.events.base import Delivery, RepositoryEvent


def _kind_of(run: CommitReport) -> tuple[EventKind, str | None]:
    """Of several runs of one kind on a commit, the check shows the newest."""
    return run.event, pushed_tag(run)


class _ClickEvent(RepositoryEvent):
    action: str

    async def _click(
        self, tx: Transaction, delivery: Delivery, sha: str, check: str | None, words: list[str]
    ) -> None:
        """A fork's payload names no pull request, so the commit leads to its subjects."""
        commit_reports = await tx.runs.commit_reports(self.repository.id, sha)
        showing = [
            run
            for run in commit_reports
            if not run.superseded and any(check in (None, report.name) for report in run.reports)
        ]
        newest = {_kind_of(run): run for run in showing}
        pulls = sum(run.event is EventKind.PULL_REQUEST for run in showing)
        for run in showing:
            if run.event.guards_merging or run is newest[_kind_of(run)]:
                command_event = CommandEvent(
                    key=f"button:{run.subject_id}:{delivery.guid or delivery.now}",
                    source="button",
                    actor=self.sender.login,
                    words=words,
                    stamped_at=delivery.now,
                    received_at=delivery.now,
                    sha=sha,
                    shared=pulls > 1,
                )
                await tx.command_events.record(run.subject_id, command_event)
                await tx.subjects.wake(run.subject_id, delivery.now)


class CheckRunEvent(_ClickEvent):
    check_run: schemas.CheckRunJson
    button: str | None = Field(None, validation_alias=AliasPath("requested_action", "identifier"))

    def ignored_because(self, delivery: Delivery) -> str | None:
        own = self.check_run.app is not None and self.check_run.app.id == delivery.app_id
        if own and self.action in ("created", "completed"):
            return "it is the echo of Flopgate's own check"
        return super().ignored_because(delivery)

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        sha, name = self.check_run.head_sha, self.check_run.name
        if self.button is not None:
            await self._click(tx, delivery, sha, name, [self.button])
        elif self.action == "rerequested":
            job = name.partition(JOB_SEPARATOR)[2]
            await self._click(tx, delivery, sha, name, ["rerun", job] if job else ["re-run"])
        elif not await self._is_old_news(tx):
            await tx.subjects.wake_watchers(self.repository.id, sha, delivery.now)

    async def _is_old_news(self, tx: Transaction) -> bool:
        """A served job's own event says more. And while one goes, a new check changes nothing."""
        if self.check_run.status == "completed":
            return await tx.served_runs.has_job(self.check_run.id)
        return await tx.served_runs.has_jobs_going(self.repository.id, self.check_run.head_sha)


class CheckSuiteEvent(_ClickEvent):
    head_sha: schemas.Sha = Field(validation_alias=AliasPath("check_suite", "head_sha"))

    def ignored_because(self, delivery: Delivery) -> str | None:
        if self.action != "rerequested":
            return "check runs and pushes say the same"
        return super().ignored_because(delivery)

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await self._click(tx, delivery, self.head_sha, None, ["re-run"])


class StatusEvent(RepositoryEvent):
    sha: schemas.Sha

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await tx.subjects.wake_watchers(self.repository.id, self.sha, delivery.now)
