"""Pushed branches and tags, and merge groups."""

from pydantic import AliasPath, BaseModel, Field

from bot.engine.triggers import branch_gone, branch_moved, tag_left, tag_pushed
from bot.github import schemas
from bot.model import TAGS, RefEvent
from bot.store.database import Transaction
from handlers.events.base import Delivery, RepositoryEvent

HEADS = "refs/heads/"
TITLE_CHARACTERS = 200


class PushEvent(RepositoryEvent):
    ref: str
    before: schemas.Sha
    after: schemas.Sha
    created: bool
    deleted: bool
    commit: schemas.Sha | None = Field(None, validation_alias=AliasPath("head_commit", "id"))
    """For an annotated tag, `after` is the tag's own object. A tag of a tree has no commit."""
    message: str = Field("", validation_alias=AliasPath("head_commit", "message"))

    def ignored_because(self, delivery: Delivery) -> str | None:
        # A branch named like a tag's whole ref would pass for that tag.
        if not self.ref.startswith((HEADS, TAGS)) or self.ref.startswith(HEADS + TAGS):
            return "only branches and tags start runs"
        return super().ignored_because(delivery)

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        branch, before = self.ref.removeprefix(HEADS), None if self.created else self.before
        actor, title = self.sender.login, self.message.partition("\n")[0][:TITLE_CHARACTERS]
        ref_event = RefEvent(branch=branch, sha=self.after, before=before, actor=actor, title=title)
        if ref_event.tag:
            await self._record_tag(tx, ref_event, delivery.now)
        elif self.deleted:
            await branch_gone(tx, self.repository.id, branch, delivery.now)
        else:
            await branch_moved(tx, self.repository.id, ref_event, delivery.now)

    async def _record_tag(self, tx: Transaction, ref_event: RefEvent, now: float) -> None:
        if ref_event.before:
            await tag_left(tx, self.repository.id, self.ref, ref_event.before, now)
        if self.commit and not self.deleted:
            ref_event = ref_event.model_copy(update={"sha": self.commit, "tag_object": self.after})
            await tag_pushed(tx, self.repository.id, ref_event, now)


class MergeGroupRefs(BaseModel):
    head_sha: schemas.Sha
    head_ref: str
    base_ref: str


class MergeGroupEvent(RepositoryEvent):
    action: str
    merge_group: MergeGroupRefs

    async def record(self, tx: Transaction, delivery: Delivery) -> None:
        group = self.merge_group
        branch, base = group.head_ref.removeprefix(HEADS), group.base_ref.removeprefix(HEADS)
        if self.action == "checks_requested":
            actor = self.sender.login
            ref_event = RefEvent(branch=branch, sha=group.head_sha, base_branch=base, actor=actor)
            await branch_moved(tx, self.repository.id, ref_event, delivery.now)
        else:
            await branch_gone(tx, self.repository.id, branch, delivery.now)
