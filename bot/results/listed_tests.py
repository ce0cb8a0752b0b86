"""Finds the line of a list of tests that a case of a JUnit report belongs to.

Reports spell a test their own way: pytest has `tests.test_a.TestB` and `test_c[1]` for
`tests/test_a.py::TestB::test_c[1]`. So both are cut into words, and the line whose words make the
longest run among a case's words wins.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.results.junit import TimedCase

Words = tuple[str, ...]

_MOST_WORDS = 24
_SEPARATOR = re.compile(r"::|[/.]")
_EXTENSION = re.compile(r"\.\w+$")


class _Match(NamedTuple):
    line: str
    words: int
    """How many of its words are matched, an extension apart."""


_Index = dict[Words, _Match | None]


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


def _index(lines: Sequence[str]) -> _Index:
    """A spelling that two lines share stands for neither, unless one has all of its folders."""
    whole: _Index = {}
    shortened: _Index = {}
    for line in lines:
        for start, (stem, full) in enumerate(_spellings(line)):
            index, match = shortened if start else whole, _Match(line, len(stem))
            for words in {stem, full}:
                index[words] = None if words in index else match
    return shortened | whole


def _spellings(line: str) -> Iterator[tuple[Words, Words]]:
    """Without and with the file's extension, from each of its folders on."""
    path, separator, test = line.removeprefix("./").partition("::")
    names = path.rstrip("/").split("/")[-_MOST_WORDS:]
    for file in ("/".join(names[start:]) for start in range(len(names))):
        yield _words(_EXTENSION.sub("", file) + separator + test), _words(file + separator + test)


def _words(name: str) -> Words:
    """A test's parameters are one word, whatever they hold."""
    name, bracket, parameters = name.partition("[")
    return tuple(filter(None, [*_SEPARATOR.split(name), bracket + parameters]))[-_MOST_WORDS:]


def _line_of(case: TimedCase, index: _Index) -> str | None:
    found = [
        (-match.words, start, place, -end, match.line)
        for place, words in enumerate(map(_words, case.names))
        for start in range(len(words))
        for end in range(start + 1, len(words) + 1)
        if (match := index.get(words[start:end]))
    ]
    return min(found)[-1] if found else None
