"""Patterns for the names that GitHub gives to a job's checks.

A leg's check is `NAME (values)`, and a called job's `NAME / job`. But a job that is skipped has one
check, `NAME`, with its expressions as they were written.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bot.adopt.jobs import Job
from bot.adopt.values import UNKNOWN, choices, filled, resolved
from bot.importer.workflow import Keys, Workflow

MAX_NAME_CHARACTERS = 90  # GitHub cuts a long name short.
MAX_PATTERNS = 8

_EXPRESSION = re.compile(r"\$\{\{.*?(\}\}|$)", re.DOTALL)
_WORD = re.compile(r"\w")


@dataclass(frozen=True)
class CheckNames:
    patterns: list[str]
    match_if_skipped: bool = True

    @property
    def match_any_check(self) -> bool:
        return not all(_WORD.search(each) or "*" not in each for each in self.patterns)


def check_names(job: Job, workflows: Iterable[Workflow]) -> CheckNames:
    """Narrowed where they would take in other jobs, whose pass would then stand for this one's."""
    written = _name(job.id, job.keys)
    name = _EXPRESSION.sub(UNKNOWN, written)
    suffix = " (" if job.matrix else " / " if "uses" in job.keys else ""
    wide = _pattern(name + UNKNOWN * bool(suffix))
    if UNKNOWN in name and not _WORD.search(name):
        values = (each for leg in job.legs for each in choices(resolved(written, leg)))
        known = list(dict.fromkeys(filled(str(each), UNKNOWN).strip() for each in values))
        if len(known) <= MAX_PATTERNS and all(map(_WORD.search, known)):
            return CheckNames([_pattern(each + UNKNOWN * bool(suffix)) for each in known], False)
    others = (_name(*each) for workflow in workflows for each in workflow.keys["jobs"].items())
    if suffix and name == written and any(fnmatchcase(o, wide) for o in others if o != name):
        return CheckNames([_pattern(name + suffix + UNKNOWN)], False)
    return CheckNames([wide])


def _name(job_id: str, keys: Keys) -> str:
    written = keys.get("name")
    return (str(written).strip() if isinstance(written, str | int | float) else "") or job_id


def _pattern(name: str) -> str:
    if len(name) > MAX_NAME_CHARACTERS or UNKNOWN in name:
        name = name[:MAX_NAME_CHARACTERS] + UNKNOWN
    escaped = re.sub(r"[*?[]|\$(?=\{)", r"[\g<0>]", name)
    return re.sub(r"\*(?:\s*\*)+", "*", "".join(c if c.isprintable() else "*" for c in escaped))
