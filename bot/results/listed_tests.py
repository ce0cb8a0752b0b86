"""Finds the line of a list of tests that a case of a JUnit report belongs to.

Reports spell a test their own way: pytest has `tests.test_a.TestB` and `test_c[1]` for
`tests/test_a.py::TestB::test_c[1]`. So both are cut into words, and the line whose words make the
longest run among a case's words wins.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from bot.results.junit import TimedCase

Words = tuple[str, ...]

_MOST_WORDS = 24
_SEPARATOR = re.compile(r"::|[/.]")
_EXTENSION = re.compile(r"\.\w+$")


@dataclass
class ListedResults:
    """What reports say of a list's lines."""

    seconds: dict[str, float] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    unmatched: int = 0
    """The cases that belong to no line."""


def results_by_line(lines: Sequence[str], cases: Iterable[TimedCase]) -> ListedResults:
    index, results = _index(lines), ListedResults()
    for case in cases:
        line = lines[0] if len(lines) == 1 else _line_of(case, index)
        if line is None:
            results.unmatched += 1
            continue
        if case.seconds is not None:
            results.seconds[line] = results.seconds.get(line, 0) + case.seconds
        if case.failed:
            results.failed.add(line)
    return results


def _index(lines: Sequence[str]) -> dict[Words, str | None]:
    """A shortened spelling that two lines share stands for neither."""
    whole: dict[Words, str | None] = {}
    shortened: dict[Words, str | None] = {}
    for line in lines:
        for words, is_whole in _spellings(line):
            index = whole if is_whole else shortened
            index[words] = line if index.get(words, line) == line else None
    return shortened | whole


def _spellings(line: str) -> Iterator[tuple[Words, bool]]:
    """With and without the file's extension, and from each of its folders on."""
    path, separator, test = line.removeprefix("./").partition("::")
    for file in dict.fromkeys([path, _EXTENSION.sub("", path)]):
        folders = file.rstrip("/").split("/")[-_MOST_WORDS:]
        for start in range(len(folders)):
            yield _words("/".join(folders[start:]) + separator + test), start == 0


def _words(name: str) -> Words:
    """A test's parameters are one word, whatever they hold."""
    name, bracket, parameters = name.partition("[")
    return tuple(filter(None, [*_SEPARATOR.split(name), bracket + parameters]))[-_MOST_WORDS:]


def _line_of(case: TimedCase, index: dict[Words, str | None]) -> str | None:
    found = [
        (start - end, start, place, line)
        for place, words in enumerate(map(_words, case.names))
        for start in range(len(words))
        for end in range(start + 1, len(words) + 1)
        if (line := index.get(words[start:end]))
    ]
    return min(found)[-1] if found else None
