"""Judges the bot by what GitHub shows and what the jobs wrote, never by its own database.

Each job appends to one ledger: its GPU, a name for this try, its commit, its name and a word.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

PROMISES = LOST, GREEN, STUCK, DOUBLED, SHARED, LEFT, CRASHED, REPEATED = (
    "commands lost",
    "checks wrongly green",
    "checks stuck",
    "comments doubled",
    "GPUs with two jobs",
    "containers or jobs left",
    "processes that ended by themselves",
    "jobs lost to the outage",
)


class Oracle:
    def __init__(self, ledger: Path) -> None:
        self.broken: dict[str, set[str]] = {promise: set() for promise in PROMISES}
        self.required: dict[str, Collection[str]] = {}
        """The jobs that must pass on each commit that somebody has asked to be tested."""
        self.last_runner = ""

        self._words: Counter[tuple[str, str, str]] = Counter()
        self._tries: dict[str, dict[str, None]] = defaultdict(dict)
        self._ledger, self._read = ledger, 0
        ledger.touch()

    def said(self, sha: str, job: str, word: str) -> int:
        self.catch_up()
        return self._words[sha, job, word]

    def starts(self) -> Counter[str]:
        return Counter(job for _, job, word in self._words.elements() if word == "started")

    def catch_up(self) -> int:
        """Returns how many lines were new."""
        with self._ledger.open("rb") as ledger:
            ledger.seek(self._read)
            lines = [line for line in ledger if line.endswith(b"\n")]
        self._read += sum(map(len, lines))
        for line in lines:
            self._see_line(*line.decode().split())
        return len(lines)

    def _see_line(self, gpu: str, this_try: str, sha: str, job: str, word: str) -> None:
        self._words[sha, job, word] += 1
        self.last_runner = gpu.partition("/")[0]
        tries = self._tries[gpu]
        tries[this_try] = None
        if this_try != next(reversed(tries)):
            self.broken[SHARED].add(f"{job} of {sha} went on after another had got {gpu}")

    def see_check(self, check: Mapping[str, Any]) -> None:
        if check["name"] != "flopgate" or check["conclusion"] != "success":
            return
        sha = check["head_sha"]
        if sha not in self.required:
            self.broken[GREEN].add(f"{sha}, though its gate was closed")
        elif missing := [job for job in self.required[sha] if not self.said(sha, job, "passed")]:
            self.broken[GREEN].add(f"{sha}, though {', '.join(missing)} had not passed")

    def see_comments(self, number: int, bodies: Iterable[str], expected: int) -> None:
        """The bot's own, at the end. Without its marker, a repeat has the same text."""
        texts = Counter(re.sub(r"<!--.*?-->", "", body) for body in bodies)
        if texts.total() > min(expected, len(texts)):
            self.broken[DOUBLED].add(f"#{number} has {texts.total()} comments, not {expected}")
