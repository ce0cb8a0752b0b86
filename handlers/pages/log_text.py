"""Turns a log's bytes into lines, groups and styled spans. Of terminal codes, only styles count."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from handlers.pages.log_window import LogWindow

Kind = Literal["plain", "step", "error", "warning"]
Wanted = re.Pattern[str] | None
TimeAt = Callable[[int], float | None]

_KINDS: dict[str, Kind] = {"==>": "step", "Error:": "error", "Warning:": "warning"}
_GROUP, _END_OF_GROUP = "::group::", "::endgroup::"
_CODE = re.compile(
    r"\x1b\[(?P<style>[0-9;:]{0,80})m"
    r"|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\([A-Z]"
    r"|[\0-\x08\x0a-\x1f\x7f\u202a-\u202e\u2066-\u2069]"
)
_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_EFFECTS = {1: "bold", 2: "dim", 3: "italic", 4: "underline"}
_EFFECTS_ENDED = {22: {"bold", "dim"}, 23: {"italic"}, 24: {"underline"}}


@dataclass(frozen=True)
class Span:
    text: str
    style: str
    """Class names, all from the lists above."""
    found: bool = False
    """It is the text that was searched for."""


@dataclass(frozen=True)
class Line:
    offset: int
    number: int | None
    """Known only in a window that begins where the log does."""
    kind: Kind
    spans: list[Span]
    at: float | None
    """When it was written, if the runner said."""


@dataclass
class Block:
    """Lines that follow one another: a group if it has a title."""

    title: Line | None = None
    lines: list[Line] = field(default_factory=list)
    folded: bool = False


@dataclass(frozen=True)
class _Style:
    colour: str = ""
    background: str = ""
    effects: frozenset[str] = frozenset()

    @property
    def classes(self) -> str:
        background = self.background and f"on-{self.background}"
        return " ".join(filter(None, [self.colour, background, *sorted(self.effects)]))

    def after(self, parameters: str) -> "_Style":
        style, codes = self, [int(code or 0) for code in re.split("[;:]", parameters)]
        while codes:
            code = codes.pop(0)
            if code == 0:
                style = _Style()
            elif code in _EFFECTS:
                style = replace(style, effects=style.effects | {_EFFECTS[code]})
            elif code in _EFFECTS_ENDED:
                style = replace(style, effects=style.effects - _EFFECTS_ENDED[code])
            elif code // 10 in (3, 9):
                style = replace(style, colour=_colour(code % 10, codes))
            elif code // 10 in (4, 10):
                style = replace(style, background=_colour(code % 10, codes))
        return style


def line_of(offset: int, raw: bytes, wanted: Wanted, time_at: TimeAt) -> Line:
    """A line apart from its neighbours."""
    line, _ = _line(offset, raw.decode(errors="replace"), _Style(), wanted, time_at)
    return line


def blocks_of(
    window: LogWindow, wanted: Wanted = None, time_at: TimeAt = lambda _: None
) -> list[Block]:
    """A group is folded once it has ended, unless it holds an error."""
    blocks, style, offset = [Block()], _Style(), window.start
    for number, raw in enumerate(window.lines, 1):
        text = raw.decode(errors="replace").rstrip("\r\n").rpartition("\r")[2]
        line, style = _line(offset, text, style, wanted, time_at)
        line = line if window.start else replace(line, number=number)
        offset, last = offset + len(raw), blocks[-1]
        if text.startswith((_GROUP, _END_OF_GROUP)):
            last.folded = bool(last.title) and all(each.kind != "error" for each in last.lines)
            blocks.append(Block(line if text.startswith(_GROUP) else None))
        elif line.kind == "step":
            blocks.append(Block(lines=[line]))
        else:
            last.lines.append(line)
    return [block for block in blocks if block.title or block.lines]


def _line(
    offset: int, text: str, style: _Style, wanted: Wanted, time_at: TimeAt
) -> tuple[Line, _Style]:
    spans, style = _spans(text.removeprefix(_GROUP), style)
    spans = [part for span in spans for part in _marked(span, wanted)] if wanted else spans
    kind = _KINDS.get(text.partition(" ")[0], "plain")
    return Line(offset, None, kind, spans, time_at(offset)), style


def _spans(text: str, style: _Style) -> tuple[list[Span], _Style]:
    spans, done = [], 0
    for code in _CODE.finditer(text):
        if done < code.start():
            spans.append(Span(text[done : code.start()], style.classes))
        if code["style"] is not None:
            style = style.after(code["style"])
        done = code.end()
    return spans + ([Span(text[done:], style.classes)] if text[done:] else []), style


def _marked(span: Span, wanted: re.Pattern[str]) -> list[Span]:
    parts = wanted.split(span.text)
    return [Span(text, span.style, found=n % 2 == 1) for n, text in enumerate(parts) if text]


def _colour(digit: int, codes: list[int]) -> str:
    """Takes the parameters of an extended colour off `codes`, and gives the nearest of eight."""
    if digit != 8:
        return _COLOURS[digit] if digit < 8 else ""
    length = 4 if codes[:1] == [2] else 2
    taken, codes[:length] = codes[1:length], []
    match taken:
        case [index] if index < 16:
            return _COLOURS[index % 8]
        case [index] if index < 232:
            return _nearest((index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6)
        case [red, green, blue]:
            return _nearest(red, green, blue)
    return ""


def _nearest(*channels: int) -> str:
    return _COLOURS[sum(2**n for n, each in enumerate(channels) if 2 * each > max(channels))]
