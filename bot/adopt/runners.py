"""The sets of labels that jobs ask for in `runs-on`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bot.adopt.jobs import Job
from bot.adopt.values import TYPED, UNKNOWN, choices, combinations, filled, resolved
from bot.importer.machines import HOSTED
from bot.importer.workflow import Keys, as_list
from bot.pipeline.expressions.parser import OPEN
from bot.pipeline.messages import listed, quoted

_RUNNER_INPUT = re.compile(
    r"(\w+[-_])*(runners?|runs[-_]?on)([-_](labels?|type|name|group))?", re.IGNORECASE
)
_OTHER_SYSTEM = re.compile(r"(?<![a-z])(win(dows)?|mac(os)?|osx|darwin)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class RunsOn:
    labels: tuple[str, ...]
    group: str = ""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.group, *self.labels))))

    @property
    def identity(self) -> tuple[frozenset[str], str]:
        return frozenset(map(str.casefold, self.labels)), self.group.casefold()

    @property
    def is_known(self) -> bool:
        return not any(UNKNOWN in name or OPEN in name for name in self.names)

    @property
    def is_hosted(self) -> bool:
        # In `ubuntu-${{ vars.VERSION }}`, the unknown part is a version.
        labels = (filled(label, "1") for label in self.labels)
        return not self.group and all(map(HOSTED.fullmatch, labels))

    @property
    def is_linux(self) -> bool:
        return not any(map(_OTHER_SYSTEM.search, self.names))

    @property
    def is_served(self) -> bool:
        return self.is_known and self.is_linux


def self_hosted(job: Job) -> list[RunsOn]:
    """What a job that calls no known workflow may ask for, apart from GitHub's own runners."""
    written = [job.keys.get("runs-on")]
    if "uses" in job.keys:
        written = [
            {"group": value} if name.endswith("group") else value
            for name, value in _runner_inputs(job).items()
        ] or [UNKNOWN]
    values = (v for leg in job.legs for each in written for v in choices(resolved(each, leg)))
    found = dict.fromkeys(each for value in values for each in _runs_on(value))
    return [each for each in found if not each.is_hosted]


def _runner_inputs(job: Job) -> Keys:
    given = (job.keys.get("with") or {}).items()
    return {k: v for k, v in given if _RUNNER_INPUT.fullmatch(k) and isinstance(v, str)}


def _runs_on(value: Any) -> Iterator[RunsOn]:
    if isinstance(value, str) and value.startswith(("[", "{", '"')):
        with suppress(ValueError, RecursionError):  # An input can hand on a list only as JSON.
            value = json.loads(value)
    keys = value if isinstance(value, dict) else {"labels": value}
    for group, written in combinations(choices(keys.get(key)) for key in ("group", "labels")):
        for items in combinations(map(choices, as_list(written))):
            names = [each for item in items for each in as_list(item)]
            labels = dict.fromkeys(filter(None, map(_name, names)))
            yield RunsOn(tuple(labels), _name(group))


def _name(value: Any) -> str:
    return UNKNOWN if isinstance(value, dict | list | tuple) else str(value or "").strip()


def note_unserved(job: Job, asked: list[RunsOn]) -> None:
    """Says where the entries may fall short of all that the job asks for."""
    name, at = quoted(job.id), "uses" if "uses" in job.keys else "runs-on"
    if others := [name for each in asked if not each.is_linux for name in each.names]:
        shown = [filled(label, "*") for label in dict.fromkeys(others)]
        job.note(
            f"{name} asks for Windows or macOS ({listed(filter(_OTHER_SYSTEM.search, shown))}), "
            "which Flopgate cannot serve. Keep that runner.",
            at,
        )
    unknown = [each for each in asked if not each.is_known and each.is_linux]
    is_partial = any(each.is_served for each in asked)
    if at == "uses":
        file = quoted(str(job.keys["uses"]).rpartition("workflows/")[2].partition("@")[0])
        inputs = listed(_runner_inputs(job), "and")
        result = f"Its labels are taken from {inputs}" if inputs else "Cannot tell its labels"
        job.note(
            f"{name} calls {file}, which is not here. {result}. To have it read, name a copy too.",
            at,
        )
    if not unknown or (at == "uses" and not _runner_inputs(job)):
        return
    if is_partial and all(TYPED in "".join(each.names) for each in unknown):
        job.note(f"A manual start may give {name} other labels. Add those that you use.", at)
    elif is_partial:
        job.note(
            f"Cannot tell every label of {name}: they are chosen during the run. The entries "
            "come from what earlier jobs write out. Check them, and add any others.",
            at,
        )
    else:
        job.note(
            f"Cannot tell the labels of {name}: they are chosen during the run. Add entries.", at
        )
