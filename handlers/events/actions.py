"""Changes to runs and jobs in Actions."""

from pydantic import Field

from bot.engine.served.discovery import track_run
from bot.github.actions import JobJson, RunJson
from bot.model import RefEvent
from bot.store.database import Transaction
from handlers.events.base import Delivery, RepositoryEvent


class _ActionsEvent(RepositoryEvent):
    async def _wake_followers(self, tx: Transaction, run_id: int, now: float) -> None:
        for follower in await tx.dispatches.followers(self.repository.id, run_id):
            await tx.subjects.wake_run(follower, now)


class WorkflowJobEvent(_ActionsEvent):
    job: JobJson = Field(alias="workflow_job")

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        repository_id, run_id, now = self.repository.id, self.job.run_id, delivery.now
        await self._wake_followers(tx, run_id, now)
        if not (config := await tx.served_runs.config(repository_id)):
            return
        is_served = config.matching(self.job.labels) or await tx.served_runs.has_job(self.job.id)
        # A rerun has no event of its own until one of its jobs starts.
        if not (is_served or (self.job.run_attempt > 1 and self.job.status == "queued")):
            return
        head = RefEvent(branch=self.job.head_branch or "", sha=self.job.head_sha)
        subject_id = await tx.served_runs.track(repository_id, run_id, head, now)
        await tx.served_runs.note_job(subject_id, self.job.as_model(), config, now)
        await tx.subjects.wake(subject_id, now, github_changed=False)
        is_news = (
            not is_served and (await tx.served_runs.get(subject_id)).attempt < self.job.run_attempt
        )
        # Nothing orders a `waiting` and the two `queued` around it.
        if is_news or self.job.status == "waiting":
            await tx.served_runs.change(subject_id, read_wanted=True)


class WorkflowRunEvent(_ActionsEvent):
    run: RunJson = Field(alias="workflow_run")

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await self._wake_followers(tx, self.run.id, delivery.now)
        await tx.subjects.wake_watchers(self.repository.id, self.run.head_sha, delivery.now)
        if await tx.served_runs.config(self.repository.id):
            await track_run(tx, self.repository.id, self.run.as_model(), delivery.now)
