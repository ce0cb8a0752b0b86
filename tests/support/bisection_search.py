"""Plays the product's search on a range whose findings are given."""

from collections.abc import Collection

from bot.model.bisections import Finding
from bot.policy.bisection.search import Answer, next_step


def search(commits: int, first_bad: int, unbuilt: Collection[int] = ()) -> tuple[Answer, list[int]]:
    """The answer, and the commits that were run. Commit 0 is the good end."""
    shas = [str(number) for number in range(commits + 1)]
    findings: dict[str, list[Finding]] = {}
    tried = []
    while isinstance(step := next_step(shas, findings), str):
        tried.append(number := int(step))
        finding = Finding.BAD if number >= first_bad else Finding.GOOD
        findings.setdefault(step, []).append(Finding.SKIPPED if number in unbuilt else finding)
    return step, tried
