"""Commands in comments."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from pydantic import BaseModel

from bot.github import shapes
from bot.model import Act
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

    @property
    def pull(self) -> tuple[int, int]:
        return self.repository.id, self.issue.number

    @cached_property
    def commands(self) -> list[Act]:
        """Their time of arrival is filled in as they are stored."""
        return acts_in(self.comment.as_model(), received_at=0)

    def ignored_because(self, delivery: Delivery) -> str | None:
        if self.action != "created" or self.issue.pull_request is None:
            return "only new comments on pull requests count"
        return super().ignored_because(delivery) if self.commands else "it holds no command"

    @classmethod
    async def record_all(cls, tx: Transaction, arrivals: Sequence[tuple[Self, Delivery]]) -> None:
        said = [
            (event.pull, act.model_copy(update={"received_at": delivery.now}))
            for event, delivery in arrivals
            for act in event.commands
        ]
        now = max(delivery.now for _, delivery in arrivals)
        await tx.subjects.wake_pull_requests({pull for pull, _ in said}, now)
        await tx.acts.record_on_pull_requests(said)
