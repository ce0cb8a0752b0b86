"""Finds the commands in a comment: only what its writer wrote as one."""

import re
import unicodedata
from collections.abc import Iterator

from markdown_it import MarkdownIt

from bot.model import Act, Comment

MAX_COMMANDS = 20
MAX_LINE_LENGTH = 2000

_COMMAND = re.compile(r"/[^\W_][\w.:-]*(\s|$)")
_MARKDOWN = MarkdownIt("commonmark").enable("table")
# What hides a line inside a paragraph: a code span, or an HTML comment.
_HIDDEN = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)|<!--.*?-->", re.DOTALL)
_SHOWN_NOT_SAID = re.compile(r"<(/?)(blockquote|code|pre)\b", re.IGNORECASE)


def acts_in(comment: Comment, received_at: float) -> list[Act]:
    if comment.by_bot:
        return []
    acts: dict[tuple[str, ...], Act] = {}
    for number, line in _said_lines(comment.body):
        if _COMMAND.match(line) and len(acts) < MAX_COMMANDS:
            name, *arguments = line[1:MAX_LINE_LENGTH].split()
            words = [name.casefold(), *arguments]
            act = Act(
                key=f"comment:{comment.id}:{number}",
                source="comment",
                actor=comment.author,
                words=words,
                stamped_at=comment.created_at,
                received_at=received_at,
                comment_id=comment.id,
            )
            acts.setdefault(tuple(words), act)
    return list(acts.values())


def _said_lines(body: str) -> Iterator[tuple[int, str]]:
    """The lines of plain paragraphs, leaving out quotes, lists, tables and code."""
    text = "".join(char for char in body if unicodedata.category(char) != "Cf")
    if not re.search(r"^\s*/", text.replace("\r", "\n"), re.MULTILINE):
        return
    open_tags = 0
    for token in _MARKDOWN.parse(text):
        said = token.type == "inline" and token.level == 1 and token.map
        if token.type != "html_block" and not said:
            continue
        assert token.map
        masked = _HIDDEN.sub(lambda found: re.sub(r"[^\n]", "`", found[0]), token.content)
        lines = zip(token.content.split("\n"), masked.split("\n"), strict=True)
        for number, (line, visible) in enumerate(lines, start=token.map[0] + 1):
            if said and not open_tags and visible.lstrip().startswith("/"):
                yield number, line.strip()
            for closing, _ in _SHOWN_NOT_SAID.findall(visible):
                open_tags = max(0, open_tags + (-1 if closing else 1))
