"""Writes reactions and comments, none of them twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

import structlog

from bot.engine.benchmarks import MARKER
from bot.engine.parts import Work
from bot.github.wire import GitHubError
from bot.render import macro
from bot.store.sent import SentComment

log = structlog.get_logger()


async def send_answers(work: Work) -> None:
    async with work.store.transaction() as tx:
        unanswered = await tx.acts.unanswered(work.subject.id)
    for applied in unanswered:
        act, answer = applied.act, applied.answer
        if answer.reply and work.subject.origin is None:
            marker = f"<!-- flopgate:reply:{sha256(act.key.encode()).hexdigest()[:16]} -->"
            with _unless_refused():
                await _write(work, marker, answer.reply)
        if answer.reaction and act.comment_id:
            with _unless_refused():
                await work.api.conversation.react(act.comment_id, answer.reaction)
        async with work.store.transaction() as tx:
            await tx.acts.mark_answered(act)


async def send_benchmarks(work: Work, text: str | None) -> None:
    """Without results for this run, an earlier table is marked as outdated."""
    if text is None:
        async with work.store.transaction() as tx:
            sent = await tx.sent.comment(work.subject.id, MARKER)
        if sent is None:
            return
        note = macro("notices.md.j2", "outdated")
        text = sent.body if sent.body.startswith(note) else f"{note}\n\n{sent.body}"
    with _unless_refused():
        await _write(work, MARKER, text)


async def _write(work: Work, marker: str, text: str) -> None:
    """Makes the comment with this marker say the text."""
    conversation, number, body = work.api.conversation, int(work.subject.key), f"{marker}\n{text}"
    async with work.store.transaction() as tx:
        sent = await tx.sent.comment(work.subject.id, marker)
    comment_id = sent.comment_id if sent else None
    if sent and comment_id and sent.body == text:
        return
    if comment_id is None and (sent or marker == MARKER):
        comment_id = await conversation.own_comment(number, marker)
    if comment_id is None or not await conversation.edit(comment_id, body):
        await _save(work, marker, SentComment(body=text))
        comment_id = await conversation.create(number, body)
    await _save(work, marker, SentComment(comment_id=comment_id, body=text))


async def _save(work: Work, marker: str, comment: SentComment) -> None:
    async with work.store.transaction() as tx:
        await tx.sent.save_comment(work.subject.id, marker, comment)


@contextmanager
def _unless_refused() -> Iterator[None]:
    """A deleted comment or a locked conversation is not worth asking about for ever."""
    try:
        yield
    except GitHubError as error:
        if not error.is_final:
            raise
        log.warning("GitHub refused a comment or reaction", error=str(error))
