"""Puts the pipeline file together, with each note as a comment."""

import re
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from pathlib import PurePath

from bot.adopt import triggers, waiting
from bot.adopt.files import Workflows
from bot.adopt.hazards import hazards
from bot.adopt.jobs import Job, jobs_of
from bot.adopt.runners import RunsOn, note_unserved, self_hosted
from bot.adopt.triggers import MERGE_GROUP
from bot.importer import expr
from bot.importer.triggers import PULL_REQUEST_EVENTS
from bot.importer.workflow import Keys, Note, Workflow
from bot.importer.writing import yaml_text
from bot.pipeline.messages import listed

GATE = "ci"
TIMEOUT_MINUTES = 24 * 60  # As long as GitHub keeps a job in its queue.

_HEADER = "Save this as .github/flopgate.yml on the default branch. The workflows stay as they are."
_GATE = "On a pull request, self-hosted jobs run once it has these labels."
_RUNNERS = (
    "`labels` are what jobs ask for, and `runs-on` what a machine needs to serve them: start it "
    "with `--label` for each. A job has its machine to itself, unless you add `gpus: N`. Remove "
    "the entries of runners that you are not moving, such as a vendor's."
)
_JOBS = "These keep the check from passing before the workflows' own jobs have."
_NO_JOBS = (
    "No self-hosted job runs for an ordinary pull request, so the check waits for none. It counts "
    "only those that are queued."
)
_PLACEHOLDER = RunsOn(("self-hosted", "replace-me"))


@dataclass(frozen=True)
class Adopted:
    text: str
    """Empty if there is nothing to serve or wait for."""
    notes: list[str]


def adopt(named: list[Workflow], unread: list[str]) -> Adopted:
    """`unread` says why other files of the same folder were left out."""
    workflows = Workflows(named)
    by_workflow = _asked(workflows)
    asked = _by_job([job for jobs in by_workflow.values() for job in jobs])
    notes = [note for job in asked for note in hazards(job)]
    for job, sets in asked.items():
        note_unserved(job, sets)
    labels, starts = waiting.starts(workflows)
    _note_unawaited(by_workflow, starts)
    has_queue = any(MERGE_GROUP in workflow.keys["on"] for workflow in named)
    entries, jobs = _entries(asked), _jobs(starts, workflows, has_queue)
    notes += [note for workflow in workflows.by_file.values() for note in workflow.notes]
    lines = unread + _lines(notes)
    if not (entries or jobs):
        return Adopted("", lines)
    on = {"on": ["pull_request", MERGE_GROUP]} if has_queue else {}
    sections = [
        _comment(_HEADER) + yaml_text({"version": 1} | on),
        _comment(_GATE) + yaml_text({"gates": {GATE: {"labels": [*labels], "required": True}}}),
        entries and _comment(_RUNNERS) + "actions-runners:\n" + entries,
        _comment(_JOBS) + yaml_text({"jobs": jobs}) if jobs else _comment(_NO_JOBS),
        "".join(_comment(line, hanging="  ") for line in lines),
    ]
    return Adopted("\n".join(filter(None, sections)), lines + [_NO_JOBS] * (not jobs))


def _asked(workflows: Workflows) -> dict[Workflow, list[Job]]:
    """The self-hosted jobs of each workflow, for every event that starts it."""
    found: dict[Workflow, list[Job]] = defaultdict(list)
    for workflow in workflows.named:
        # A workflow's callers know its inputs better than it does.
        is_called = any(
            workflows.called(caller, str(job["uses"])) is workflow
            for caller in workflows.named
            for job in caller.keys["jobs"].values()
            if "uses" in job
        )
        for event in workflow.keys["on"]:
            if event != "workflow_call" or not is_called:
                jobs = jobs_of(workflow, triggers.any_run(event), workflows)
                found[workflow] += filter(self_hosted, (e for job in jobs for e in job.leaves()))
    return found


def _by_job(jobs: list[Job]) -> dict[Job, list[RunsOn]]:
    """Joins what one written job asks for, however it was reached."""
    first: dict[tuple[Workflow, str], Job] = {}
    asked: dict[Job, list[RunsOn]] = defaultdict(list)
    for job in jobs:
        asked[first.setdefault((job.workflow, job.id), job)] += self_hosted(job)
    return asked


def _note_unawaited(asked: dict[Workflow, list[Job]], starts: list[waiting.Start]) -> None:
    awaited = {(start.workflow, start.event) for start in starts}
    for workflow, jobs in asked.items():
        for event in PULL_REQUEST_EVENTS if jobs else ():
            if event in workflow.keys["on"] and (workflow, event) not in awaited:
                workflow.note_key(
                    "An ordinary push to a pull request starts no self-hosted job here, so the "
                    "check does not wait for this workflow. It counts the jobs that are queued.",
                    *("on", event),
                )


def _entries(asked: dict[Job, list[RunsOn]]) -> str:
    users: dict[object, tuple[RunsOn, list[Job]]] = {}
    for job, sets in asked.items():
        for each in (each for each in sets if each.is_served):
            users.setdefault(each.identity, (each, []))[1].append(job)
    if not users and (jobs := [j for j, sets in asked.items() if any(s.is_linux for s in sets)]):
        users[None] = (_PLACEHOLDER, jobs)
    bare = [jobs[0] for each, jobs in users.values() if not each.labels]
    for job in bare[:1] if len(bare) > 1 else ():
        job.note(
            "Jobs ask for different groups with no labels. GitHub does not say which group a "
            "queued job wants, so give each such job a label, and its entry too.",
            "runs-on",
        )
    return "".join(_entry(each, jobs) for each, jobs in users.values())


def _entry(runs_on: RunsOn, jobs: list[Job]) -> str:
    keys = {"labels": [*runs_on.labels], "group": runs_on.group, "runs-on": runs_on.names}
    entry = {key: value for key, value in keys.items() if value} | {"gate": GATE}
    files = dict.fromkeys(PurePath(job.workflow.file).name for job in jobs)
    comment = textwrap.indent(_comment(f"For {listed(files, 'and')}."), "  ")
    return comment + yaml_text({"entries": [entry]}).partition("\n")[2]


def _jobs(starts: list[waiting.Start], workflows: Workflows, has_queue: bool) -> Keys:
    jobs: dict[str, Keys] = {}
    for start in starts:
        workflow, file = start.workflow, PurePath(start.workflow.file).name
        is_group = start.event == MERGE_GROUP
        # Flopgate finds a run by its file only on `pull_request`.
        reruns = start.event == "pull_request" and re.fullmatch(r"\w[\w.-]*\.ya?ml", file, re.A)
        checks = waiting.awaited_checks(start, workflows)
        if not reruns:  # Unlike a name, a glob waits until its check's run has ended.
            checks = [each if each.endswith("*") else f"{each}*" for each in checks]
        condition = triggers.branch_condition(workflow, start.event)
        if has_queue:
            event = MERGE_GROUP if is_group else "pull_request"
            condition = expr.all_of(expr.tree(f"github.event_name == '{event}'"), condition)
        keys: Keys = {"gate": GATE, "if": condition != expr.TRUE and expr.source(condition)}
        keys |= {"wait-for": checks, "rerun-workflows": reruns and [file]}
        keys |= {"timeout-minutes": TIMEOUT_MINUTES} | triggers.path_filters(workflow, start.event)
        stem = workflow.stem + "-merge-group" * is_group
        ids = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        id_ = next(each for each in ids if each.lower() not in map(str.lower, jobs))
        jobs[id_] = {key: value for key, value in keys.items() if value}
    return jobs


def _lines(notes: list[Note]) -> list[str]:
    """One line for the places of a file that have the same note."""
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for note in sorted(set(notes)):
        places[note.file, note.text].append(note.line)
    return [
        _printable(f"{file}:{first}: {text}")
        + f" Also on line {', '.join(map(str, rest))}." * bool(rest)
        for (file, text), (first, *rest) in places.items()
    ]


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _comment(text: str, hanging: str = "") -> str:
    wrapper = textwrap.TextWrapper(
        98, "# ", f"# {hanging}", break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(_printable(text)) + "\n"
