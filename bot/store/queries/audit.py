"""The audit log: operators' changes, and with them the commands that were given on GitHub."""

from sqlalchemy import false, insert, select

from bot.model import Value
from bot.store.queries.base import Queries, Row, unindexed
from bot.store.tables import audit_log, command_events, subjects


class AuditEntry(Value):
    """One line of `flopgate audit`."""

    at: float
    who: str
    how: str
    what: str
    where: str
    commit: str | None = None
    outcome: str = "accepted"
    detail: str


class AuditLog(Queries):
    async def add(self, entry: AuditEntry, repository_id: int | None) -> None:
        """Without a repository, the change concerns the whole server."""
        row = insert(audit_log).values(at=entry.at, repository_id=repository_id, actor=entry.who)
        row = row.values(channel=entry.how, action=entry.what, target=entry.where)
        await self._change(row.values(detail=entry.detail))

    async def latest(
        self, repository_id: int, limit: int, *, whole_server: bool = True
    ) -> list[AuditEntry]:
        """Those of the repository and of the whole server, oldest first."""
        log = audit_log.c
        of_server = log.repository_id.is_(None) if whole_server else false()
        changes = await self._all(
            AuditEntry,
            select(log.at, log.detail, log.actor.label("who"), log.channel.label("how"))
            .add_columns(log.action.label("what"), log.target.label("where"))
            .where((log.repository_id == repository_id) | of_server)
            .order_by(log.id.desc())
            .limit(limit),
        )
        commands = await self._rows(
            select(command_events, subjects.c.event, subjects.c.key.label("subject"))
            .join(subjects)
            .where(unindexed(subjects.c.repository_id) == repository_id)
            .where(command_events.c.outcome != "ignored")
            .order_by(command_events.c.id.desc())
            .limit(limit)
        )
        entries = [*reversed(changes), *map(_entry_of_command, reversed(commands))]
        return sorted(entries, key=lambda entry: entry.at)[-limit:]


def _entry_of_command(row: Row) -> AuditEntry:
    event = row["command_event"]
    return AuditEntry(
        at=row["applied_at"],
        who=event.actor,
        how=event.source,
        what=" ".join(event.words),
        where=f"{row['event']} {row['subject']}",
        commit=row["applied_to"],
        outcome=row["outcome"],
        detail=row["response"].topic,
    )
