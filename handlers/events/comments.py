"""Commands in comments."""

from pydantic import BaseModel

from bot.github import shapes
from bot.policy.comments import acts_in
from bot.store.database import Transaction
from handlers.events.base import Delivery, RepositoryEvent


class Issue(BaseModel):
    number: shapes.Id
    pull_request: dict[str, object] | None = None


class IssueCommentEvent(RepositoryEvent):
    action: str
    issue: Issue
    comment: shapes.Comment

    def ignored_because(self, delivery: Delivery) -> str | None:
        if self.action != "created" or self.issue.pull_request is None:
            return "only new comments on pull requests count"
        if not acts_in(self.comment.as_model(), delivery.now):
            return "it holds no command"
        return super().ignored_because(delivery)

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await super().record(tx, delivery)
        now = delivery.now
        subject_id = await tx.subjects.pull_request(self.repository.id, self.issue.number, now)
        for act in acts_in(self.comment.as_model(), now):
            await tx.acts.record(subject_id, act)
        await tx.subjects.wake(subject_id, now)
