"""Writes reactions and comments, none of them twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

import structlog

from bot.engine.publishing.benchmarks import MARKER
from bot.engine.services import ReconcileContext
from bot.github.client import GitHubError
from bot.model import PullRequestSubject
from bot.render import macro
from bot.store.queries.github_writes import SentComment

log = structlog.get_logger()


async def send_responses(context: ReconcileContext) -> None:
    async with context.store.transaction() as tx:
        unresponded = await tx.command_events.unresponded(context.subject.id)
    for applied in unresponded:
        command_event, response = applied.command_event, applied.response
        if response.reply and isinstance(context.subject, PullRequestSubject):
            digest = sha256(command_event.key.encode()).hexdigest()[:16]
            marker = f"<!-- flopgate:reply:{digest} -->"
            with _unless_refused():
                await _write(context, context.subject.number, marker, response.reply)
        if response.reaction and command_event.comment_id:
            with _unless_refused():
                await context.api.comments.react(command_event.comment_id, response.reaction)
        async with context.store.transaction() as tx:
            await tx.command_events.mark_responded(command_event)


async def send_benchmarks(context: ReconcileContext, number: int, text: str | None) -> None:
    """Without results for this run, an earlier table is marked as outdated."""
    if text is None:
        async with context.store.transaction() as tx:
            sent = await tx.github_writes.comment(context.subject.id, MARKER)
        if sent is None:
            return
        note = macro("notices.md.j2", "outdated")
        text = sent.body if sent.body.startswith(note) else f"{note}\n\n{sent.body}"
    await send_comment(context, number, MARKER, text)


async def send_comment(context: ReconcileContext, number: int, marker: str, text: str) -> None:
    with _unless_refused():
        await _write(context, number, marker, text)


async def _write(context: ReconcileContext, number: int, marker: str, text: str) -> None:
    """Makes the comment with this marker say the text."""
    comments, body = context.api.comments, f"{marker}\n{text}"
    async with context.store.transaction() as tx:
        sent = await tx.github_writes.comment(context.subject.id, marker)
    comment_id = sent.comment_id if sent else None
    if sent and comment_id and sent.body == text:
        return
    if comment_id is None and (sent or marker == MARKER):
        comment_id = await comments.own_comment(number, marker)
    if comment_id is None or not await comments.edit(comment_id, body):
        await _save(context, marker, SentComment(body=text))
        comment_id = await comments.create(number, body)
    await _save(context, marker, SentComment(comment_id=comment_id, body=text))


async def _save(context: ReconcileContext, marker: str, comment: SentComment) -> None:
    async with context.store.transaction() as tx:
        await tx.github_writes.save_comment(context.subject.id, marker, comment)


@contextmanager
def _unless_refused() -> Iterator[None]:
    """A deleted comment or a locked conversation is not worth asking about for ever."""
    try:
        yield
    except GitHubError as error:
        if not error.is_final:
            raise
        log.warning("GitHub refused a comment or reaction", error=str(error))
