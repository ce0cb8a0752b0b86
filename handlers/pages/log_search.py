"""Searches a whole log for plain text, a chunk at a time. Offsets count from the first chunk."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

MAX_MATCHES = 200
CONTEXT_BYTES = 400
"""How much of a long line is kept on each side of a match."""

# In a colour or not, `E` and three spaces begin the lines of pytest's failed assertion.
_ERRORS = (
    *(b"Error:", b"error:", b"error[", b"ERROR", b"FAIL:", b"FAILED", b"fatal:"),
    *(b"\nE   ", b"mE   ", b"Traceback (most", b"panicked at", b"Segmentation fault"),
)


class Match(NamedTuple):
    """A line without its newline, or the part of a long one that is around the match."""

    offset: int
    text: bytes


async def search(
    chunks: AsyncIterator[bytes], text: str, match_case: bool = False
) -> tuple[list[Match], int | None]:
    """The first lines with the text, and where the next begins. Only ASCII has a case here."""
    wanted = text.encode(errors="replace")
    fold = bytes if match_case or wanted.lower() == wanted.upper() else bytes.lower
    matches = await _matches(chunks, (fold(wanted),), fold, MAX_MATCHES + 1)
    return matches[:MAX_MATCHES], matches[-1].offset if matches[MAX_MATCHES:] else None


def pattern_of(text: str, match_case: bool = False) -> re.Pattern[str] | None:
    """What `search` finds, for highlighting it."""
    flags = re.ASCII if match_case else re.ASCII | re.IGNORECASE
    return re.compile(f"({re.escape(text)})", flags) if text else None


async def first_error(chunks: AsyncIterator[bytes]) -> int | None:
    """The offset of the first line that looks like one."""
    matches = await _matches(chunks, _ERRORS, bytes, 1)
    return matches[0].offset if matches else None


async def _matches(
    chunks: AsyncIterator[bytes],
    words: tuple[bytes, ...],
    fold: Callable[[bytes], bytes],
    limit: int,
) -> list[Match]:
    margin = max(map(len, words)) + CONTEXT_BYTES
    matches: list[Match] = []
    data, base, at, ended = b"", 0, 0, False
    while not ended:
        chunk = await anext(chunks, None)
        data, ended = data + (chunk or b""), chunk is None
        # What is nearer to the end waits for the next chunk, which may have the rest of its line.
        folded, until = fold(data), len(data) - (0 if ended else margin)
        present = [word for word in words if _has(folded, word, at)]
        while found := [(n, n + len(w)) for w in present if 0 <= (n := folded.find(w, at)) < until]:
            start, at = _line_around(data, *min(found))
            matches.append(Match(base + start, data[start:at]))
            if len(matches) == limit:
                return matches
        done = max(0, until - margin)
        data, base, at = data[done:], base + done, max(at, until) - done
        await asyncio.sleep(0)  # A store may hand over many chunks without waiting.
    return matches


def _has(data: bytes, word: bytes, start: int) -> bool:
    """Most chunks have no match. A missing byte shows that soonest, then a backward search."""
    return all(byte in data for byte in set(word)) and data.rfind(word, start) >= 0


def _line_around(data: bytes, start: int, end: int) -> tuple[int, int]:
    """A carriage return ends a line too, so that a progress bar's earlier states can be shown."""
    first, last = max(0, start - CONTEXT_BYTES), min(len(data), end + CONTEXT_BYTES)
    starts = (data.rfind(ending, first, end) + 1 for ending in (b"\n", b"\r"))
    ends = (n for ending in (b"\n", b"\r") if (n := data.find(ending, end, last)) >= 0)
    return max(first, *starts), min(ends, default=last)
