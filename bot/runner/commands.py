"""How a step talks to the runner, as in Actions: `::command::` lines and `name=value` files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_COMMAND_CHARS = 2**20

_COMMAND_LINE = re.compile(r"^([ \t]*::.*\n)", re.MULTILINE)
_COMMAND = re.compile(r"[ \t]*::([^\s:]+)(?: (.*?))?::(.*?)\r?\n?", re.DOTALL)
_DATA_ESCAPES = {"%0D": "\r", "%0A": "\n", "%25": "%"}
_PROPERTY_ESCAPES = {"%3A": ":", "%2C": ",", **_DATA_ESCAPES}


@dataclass(frozen=True)
class Command:
    name: str
    properties: dict[str, str]
    data: str
    line: str


class CommandReader:
    """Splits output into commands and plain text, holding back only lines that start with `::`."""

    def __init__(self) -> None:
        self._held = ""
        self._in_plain_line = False

    def feed(self, piece: str, final: bool = False) -> Iterator[str | Command]:
        text, self._held = self._held + piece, ""
        if self._in_plain_line:
            end_of_line, newline, text = text.partition("\n")
            self._in_plain_line = not newline
            yield end_of_line + newline
        lines, newline, unfinished = text.rpartition("\n")
        for index, part in enumerate(_COMMAND_LINE.split(lines + newline)):
            yield parse_command(part) if index % 2 else part
        if not "::".startswith(unfinished.lstrip(" \t")[:2]) or len(unfinished) > MAX_COMMAND_CHARS:
            self._in_plain_line = True
            yield unfinished
        elif final:
            yield parse_command(unfinished)
        else:
            self._held = unfinished


def parse_command(line: str) -> str | Command:
    """The line itself if it is no command."""
    match = _COMMAND.fullmatch(line)
    if not match:
        return line
    name, properties, data = match.groups(default="")
    pairs = (pair.partition("=") for pair in properties.split(","))
    return Command(
        name=name.lower(),
        properties={key.strip(): _unescape(value, _PROPERTY_ESCAPES) for key, _, value in pairs},
        data=_unescape(data, _DATA_ESCAPES),
        line=line,
    )


def _unescape(text: str, escapes: dict[str, str]) -> str:
    for escape, character in escapes.items():
        text = text.replace(escape, character)
    return text


def parse_assignments(text: str) -> dict[str, str]:
    """Reads GITHUB_ENV or GITHUB_OUTPUT. An error never quotes the text, which may be secret."""
    values = {}
    lines = enumerate(re.split(r"\r?\n", text), start=1)
    for number, line in lines:
        if match := re.fullmatch(r"([^=]+?)<<(.+)", line):
            values[match[1]] = _read_until(match[2], lines, number)
        elif match := re.fullmatch(r"([^=]+)=(.*)", line):
            values[match[1]] = match[2]
        elif line.strip():
            raise ValueError(f"line {number} is neither name=value nor name<<DELIMITER")
    return values


def _read_until(delimiter: str, lines: Iterator[tuple[int, str]], first: int) -> str:
    body: list[str] = []
    for _, line in lines:
        if line == delimiter:
            return "\n".join(body)
        body.append(line)
    raise ValueError(f"the value that starts on line {first} never ends")
