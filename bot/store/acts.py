"""What people did and what came of it. It is also the audit log."""

from collections.abc import Iterable
from typing import Literal

from sqlalchemy import bindparam, select, update

from bot.model import Act, Answer, Event, Value
from bot.store.queries import Insert, Queries
from bot.store.tables import acts, approvals, subjects

ActOutcome = Literal["accepted", "refused", "ignored"]


class AppliedAct(Value):
    act: Act
    applied_at: float
    applied_to: str
    outcome: ActOutcome
    answer: Answer


class AuditEntry(AppliedAct):
    event: str
    subject: str


class Acts(Queries):
    async def record(self, subject_id: int, act: Act) -> bool:
        return await self._insert_new(acts, subject_id=subject_id, key=act.key, act=act)

    async def record_on_pull_requests(self, said: Iterable[tuple[tuple[int, int], Act]]) -> None:
        """Each with its repository's id and its pull request's number."""
        rows = [
            {"repository": repository_id, "number": str(number), "key": act.key, "act": act}
            for (repository_id, number), act in said
        ]
        await self._insert_each(acts, _on_a_pull_request, rows)

    async def pending(self, subject_id: int) -> list[Act]:
        mine = select(acts.c.act).where(acts.c.subject_id == subject_id)
        return await self._values(mine.where(acts.c.applied_at.is_(None)).order_by(acts.c.id))

    async def settle(self, applied: AppliedAct) -> bool:
        """False if it was applied already."""
        values = {name: value for name, value in applied if name != "act"}
        row = update(acts).where(acts.c.key == applied.act.key, acts.c.applied_at.is_(None))
        return await self._change(row.values(**values, answered=applied.answer == Answer()))

    async def unanswered(self, subject_id: int) -> list[AppliedAct]:
        mine = select(acts).where(acts.c.subject_id == subject_id, ~acts.c.answered)
        applied = mine.where(acts.c.applied_at.is_not(None))
        return await self._all(AppliedAct, applied.order_by(acts.c.id))

    async def mark_answered(self, act: Act) -> None:
        await self._change(update(acts).where(acts.c.key == act.key).values(answered=True))

    async def replied_since(self, subject_id: int, since: float) -> list[AppliedAct]:
        mine = select(acts).where(acts.c.subject_id == subject_id, acts.c.outcome != "ignored")
        return await self._all(AppliedAct, mine.where(acts.c.applied_at >= since))

    async def audit(self, repository_id: int, limit: int) -> list[AuditEntry]:
        entries = (
            select(acts, subjects.c.event, subjects.c.key.label("subject"))
            .join(subjects)
            .where(subjects.c.repository_id == repository_id, acts.c.outcome != "ignored")
        )
        return (await self._all(AuditEntry, entries.order_by(acts.c.id.desc()).limit(limit)))[::-1]

    async def approve(self, subject_id: int, sha: str, by: str, now: float) -> None:
        await self._insert_new(
            approvals, subject_id=subject_id, sha=sha, approved_by=by, approved_at=now
        )

    async def approvals(self, subject_id: int) -> dict[str, str]:
        mine = select(approvals).where(approvals.c.subject_id == subject_id)
        rows = await self._rows(mine.order_by(approvals.c.approved_at))
        return {row["sha"]: row["approved_by"] for row in rows}


def _on_a_pull_request(insert: Insert) -> Insert:
    subject = select(subjects.c.id).filter_by(
        repository_id=bindparam("repository"), event=Event.PULL_REQUEST, key=bindparam("number")
    )
    return insert.values(subject_id=subject.scalar_subquery()).on_conflict_do_nothing()
