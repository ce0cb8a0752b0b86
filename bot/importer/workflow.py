"""Reads a workflow file, and refuses what does not have the shape of one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath
from typing import Any

from bot.pipeline.document import Document, read_document
from bot.pipeline.expressions.analysis import Location
from bot.pipeline.lint import MAX_JOBS
from bot.pipeline.load import PipelineError, decode
from bot.pipeline.messages import quoted

Keys = dict[str, Any]
"""A YAML mapping, as it was read or as it will be written."""

_TOP_LEVEL_KEYS = "name run-name description on env defaults concurrency permissions jobs"
_FLATTENED = re.compile(r"^([\t| ]{0,8})jobs:[| \r]*\n\1\w", re.MULTILINE)
_FIRST_KEY = re.compile(r"""["']?(name|on)["']?:""")
_YAML_START = re.compile(r"""\s*(#|$|---|%|["']?[\w-]+["']?:)""")


class WorkflowError(ValueError):
    def __init__(self, file: str, line: int, cause: str) -> None:
        super().__init__(f"{file}:{line}: {cause}")


@dataclass(frozen=True, order=True)
class Note:
    """Something that was left out, assumed or changed."""

    file: str
    line: int
    text: str
    marked: bool = False
    """Whether a failing step stands for it."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {'not imported' if self.marked else 'note'}: {self.text}"


@dataclass(eq=False)
class Workflow:
    file: str
    document: Document
    keys: Keys
    notes: list[Note] = field(default_factory=list)

    @property
    def stem(self) -> str:
        """The file's name, fit to start an identifier."""
        stem = re.sub(r"[^\w-]+", "-", PurePath(self.file).stem, flags=re.ASCII)[:30]
        return stem if stem[:1].isalpha() else f"workflow{stem}"

    def line(self, *at: str | int) -> int:
        return self.document.line_of(at)

    def note_key(self, text: str, *at: str | int) -> None:
        self.note(self.line(*at), text)

    def note(self, line: int, text: str, *, marked: bool = False) -> None:
        self.notes.append(Note(self.file, line, text, marked))


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def read_workflow(file: str, data: bytes) -> Workflow:
    document = _document(file, data)
    keys: Any = document.root.plain()
    if not isinstance(keys, dict) or not keys.get("jobs") or not keys.get("on"):
        if cause := _copy_paste_problem("\n".join(document.lines)):
            raise WorkflowError(file, document.line_of(("jobs",)), cause)
        raise WorkflowError(file, 1, "This is not an Actions workflow: it needs `on` and `jobs`.")
    if not isinstance(keys["on"], dict):
        keys["on"] = dict.fromkeys(map(str, as_list(keys["on"])))
    for at, cause in _shape_problems(keys):
        raise WorkflowError(file, document.line_of(at), cause)
    return Workflow(file, document, keys)


def _document(file: str, data: bytes) -> Document:
    text = ""
    try:
        document = read_document(text := decode(data))
        if document.problems:
            raise PipelineError(document.problems)
    except PipelineError as error:
        first = error.problems[0]
        raise WorkflowError(file, first.line, _copy_paste_problem(text) or first.message) from None
    return document


def _copy_paste_problem(text: str) -> str | None:
    """What becomes of a workflow that is copied from a web page."""
    if _FLATTENED.search(text):
        return "The file has lost its indentation. Download the raw workflow file."
    lines = text.splitlines()
    start = next((i for i, line in enumerate(lines) if _FIRST_KEY.match(line)), 0)
    if all(map(_YAML_START.match, lines[:start])):
        return None
    return f"The workflow starts on line {start + 1}. Remove the text above it."


def _shape_problems(keys: Keys) -> Iterator[tuple[Location, str]]:
    """Only the first is taken, so each check may rely on those before it."""
    for key in keys:
        if key not in _TOP_LEVEL_KEYS.split():
            yield (key,), f"A workflow has no top-level key {quoted(key)}. Check its indentation."
    for pattern, kind in _SHAPES.items():
        for at, value in _find(keys, pattern.split(".")):
            if not isinstance(value, kind):
                name = next(key for key in reversed(at) if isinstance(key, str))
                subject = f"{'An entry of ' * isinstance(at[-1], int)}{quoted(name)}"
                yield at, f"{subject} must be {_KINDS[kind]}. Check its indentation."
    yield from _job_problems(keys["jobs"])


_OPTIONAL_MAPPING = (dict, type(None))
_SCALAR = (str, int, float)
_KINDS: dict[type | tuple[type, ...], str] = {
    dict: "a mapping",
    _OPTIONAL_MAPPING: "a mapping",
    list: "a list",
    _SCALAR: "text",
}
_SHAPES: dict[str, type | tuple[type, ...]] = {
    "on.schedule": list,
    "on.schedule.*": dict,
    **dict.fromkeys(
        ("on.push", "on.pull_request", "on.pull_request_target", "on.merge_group"),
        _OPTIONAL_MAPPING,
    ),
    **dict.fromkeys(("on.workflow_dispatch", "on.workflow_call", "env"), _OPTIONAL_MAPPING),
    "on.*.inputs": _OPTIONAL_MAPPING,
    "on.*.inputs.*": _OPTIONAL_MAPPING,
    **dict.fromkeys(("defaults", "defaults.run", "jobs", "jobs.*"), dict),
    **dict.fromkeys(("jobs.*.defaults", "jobs.*.defaults.run", "jobs.*.outputs"), dict),
    "jobs.*.steps": list,
    "jobs.*.steps.*": dict,
    **dict.fromkeys(("jobs.*.env", "jobs.*.with", "jobs.*.steps.*.with"), _OPTIONAL_MAPPING),
    **dict.fromkeys(("jobs.*.uses", "jobs.*.steps.*.uses", "jobs.*.steps.*.run"), _SCALAR),
    **dict.fromkeys(("jobs.*.if", "jobs.*.steps.*.if"), _SCALAR),
}


def _find(value: Any, pattern: list[str], at: Location = ()) -> Iterator[tuple[Location, Any]]:
    if not pattern:
        yield at, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if pattern[0] in ("*", key):
                yield from _find(item, pattern[1:], (*at, key))


def _job_problems(jobs: Keys) -> Iterator[tuple[Location, str]]:
    if len(jobs) > MAX_JOBS:
        yield ("jobs",), f"The workflow has over {MAX_JOBS:,} jobs."
    for job_id, job in jobs.items():
        if not job.get("steps") and "uses" not in job:
            yield ("jobs", job_id), f"The job {quoted(job_id)} has neither `steps` nor `uses`."
        for need in as_list(job.get("needs")):
            if not isinstance(need, str) or need not in jobs:
                yield ("jobs", job_id, "needs"), f"`needs` names {quoted(need)}, which is no job."
    try:
        TopologicalSorter({id_: as_list(job.get("needs")) for id_, job in jobs.items()}).prepare()
    except CycleError as error:
        yield ("jobs", error.args[1][0], "needs"), "`needs` has a cycle. Remove one link."
