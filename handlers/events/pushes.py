"""Pushed branches and merge groups."""

from pydantic import BaseModel

from bot.engine.starts import branch_gone, branch_moved
from bot.github import shapes
from bot.model import Origin
from bot.store.database import Transaction
from handlers.events.base import Delivery, RepositoryEvent

HEADS = "refs/heads/"


class PushEvent(RepositoryEvent):
    ref: str
    before: shapes.Sha
    after: shapes.Sha
    created: bool
    deleted: bool

    def ignored_because(self, delivery: Delivery) -> str | None:
        if not self.ref.startswith(HEADS):
            return "only branches start runs"
        return super().ignored_because(delivery)

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        branch, before = self.ref.removeprefix(HEADS), None if self.created else self.before
        if self.deleted:
            await branch_gone(tx, self.repository.id, branch, delivery.now)
        else:
            origin = Origin(branch=branch, sha=self.after, before=before, actor=self.sender.login)
            await branch_moved(tx, self.repository.id, origin, delivery.now)


class MergeGroup(BaseModel):
    head_sha: shapes.Sha
    head_ref: str
    base_ref: str


class MergeGroupEvent(RepositoryEvent):
    action: str
    merge_group: MergeGroup

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        group = self.merge_group
        branch, base = group.head_ref.removeprefix(HEADS), group.base_ref.removeprefix(HEADS)
        if self.action == "checks_requested":
            actor = self.sender.login
            origin = Origin(branch=branch, sha=group.head_sha, base_branch=base, actor=actor)
            await branch_moved(tx, self.repository.id, origin, delivery.now)
        else:
            await branch_gone(tx, self.repository.id, branch, delivery.now)
