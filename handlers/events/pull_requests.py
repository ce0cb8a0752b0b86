"""Anything that happens to a pull request."""

from bot.github import shapes
from bot.model import Act
from bot.store.database import Transaction
from handlers.events.base import Delivery, RepositoryEvent


class PullRequestEvent(RepositoryEvent):
    action: str
    pull_request: shapes.Pull
    label: shapes.Named | None = None

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        await super().record(tx, delivery)
        pull, now = self.pull_request.as_model(), delivery.now
        subject_id = await tx.subjects.hear(self.repository.id, pull, now)
        # A label is an act only where it could approve a commit. Gates go by the live labels.
        if self.action == "labeled" and self.label and pull.fork and not self.sender.is_bot:
            sha, actor = pull.state.head_sha, self.sender.login
            act = Act(
                key=f"label:{subject_id}:{self.label.name}:{sha}:{actor}:{pull.updated_at}",
                source="label",
                actor=actor,
                words=[self.label.name],
                stamped_at=pull.updated_at,
                received_at=now,
                sha=sha,
            )
            await tx.acts.record(subject_id, act)
