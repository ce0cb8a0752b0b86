"""Warns of steps that would harm the other jobs of a shared machine."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bot.adopt.files import checked_in, named_files, read
from bot.adopt.jobs import Job
from bot.importer.workflow import Note, Workflow
from bot.pipeline.document import Document, read_document
from bot.pipeline.expressions.analysis import Location, leaves
from bot.pipeline.load import PipelineError, decode

_DOCKER = r"\b(?:docker|podman) +(?:container +)?"
_LIST_ALL = rf"{_DOCKER}(?:ps|ls)\b(?![^|)`\n]*(?:-f|--filter)[ =]+[\"']?(?:name|label|id)=)"
_STOP = rf"{_DOCKER}(?:stop|kill|rm)\b"
_HAZARDS = {
    "stops or removes all containers": (
        rf"{_LIST_ALL}|\b(?:systemctl +(?:restart|stop) +docker|service +docker +restart)"
    ),
    "may get every GPU, since sudo takes its own docker": rf"\bsudo +(?:-\w+ +)*{_DOCKER}run\b",
    "prunes Docker's data": r"\b(?:docker|podman) +\w+ +prune\b",
    "kills processes by name or by the GPU that they use": (
        r"\b(?:pkill(?! +(?:-\w+ +)?-P)|killall)\b|\bfuser\b.* -\w*k"
        r"|\bkill\b.*\b(?:pgrep|pidof|lsof|ps|\w+-smi)\b"
        r"|\b(?:pgrep|pidof|lsof|fuser|ps|\w+-smi)\b.*\|.*\bkill\b"
    ),
    "resets GPUs or their driver": (
        r"\bnvidia-smi\b[^|;&]* (?:-r|--gpu-reset)\b|\brocm-smi\b.*--gpureset|\bamd-smi +reset\b"
        r"|\brmmod\b|\bmodprobe +-r\b"
    ),
}


def hazards(job: Job) -> Iterator[Note]:
    """In its steps, the local actions that they use, and the shell scripts that they name."""
    workflow = job.workflow
    return _in_steps(workflow, workflow.file, workflow.document, ("jobs", job.id, "steps"), set())


def _in_steps(
    workflow: Workflow, file: str, document: Document, steps: Location, seen: set[Path]
) -> Iterator[Note]:
    for at, value in leaves(document.root.trail(steps)[-1].plain(), steps):
        if at[-1] in ("run", "script", "command"):
            for line, text in _in_script(str(value)):
                yield Note(file, document.line_of(at, line), text)
            for script, content in named_files(workflow, str(value)):
                lines = content.splitlines()
                for line, text in _in_script(content) if script.suffix == ".sh" else ():
                    yield Note(str(script), lines.index(line) + 1, text)
        elif at[-1] == "uses" and str(value).startswith("./"):
            names = (checked_in(workflow, f"{value}/action.{end}") for end in ("yml", "yaml"))
            if (action := next(filter(None, names), None)) and action not in seen:
                seen.add(action)
                with suppress(PipelineError):
                    inner = read_document(decode(read(action)))
                    yield from _in_steps(workflow, str(action), inner, ("runs", "steps"), seen)


def _in_script(script: str) -> Iterator[tuple[str, str]]:
    """The first line of each kind, with its warning."""
    lines = {line: re.sub(r"(^|\s)#.*", "", line[:500]) for line in script.splitlines()}
    stops = any(re.search(_STOP, code) for code in lines.values())
    for harm, pattern in _HAZARDS.items():
        for line, code in lines.items():
            # A list of containers does harm only if it is handed on, in a script that stops some.
            is_used = stops and re.search(r"[$]\(|`|\|.*\b(xargs|while)\b", code)
            if re.search(pattern, code) and (is_used or not re.search(_LIST_ALL, code)):
                yield line, f"This {harm}. Narrow it before you let jobs share a machine."
                break
