"""Chooses the checks that a `wait-for` job names, and the labels of the gate.

The check counts a served job by itself once it is queued. A `wait-for` job covers the time before
that, and a job that was skipped because a need failed. But a pattern whose checks are all skipped
fails, so a job that may skip itself is named only if nothing else vouches for it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from bot.adopt import triggers
from bot.adopt.check_names import check_names
from bot.adopt.files import Workflows
from bot.adopt.jobs import Job, jobs_of
from bot.adopt.runners import self_hosted
from bot.adopt.triggers import ACTIONS, MERGE_GROUP, PUSHED
from bot.importer import expr
from bot.importer.triggers import PULL_REQUEST_EVENTS
from bot.importer.workflow import Workflow
from bot.pipeline.command_names import BUILT_IN_NAMES
from bot.pipeline.expressions.parser import children
from bot.pipeline.expressions.tree import Constant, Node
from bot.pipeline.messages import listed
from bot.pipeline.schema import MAX_LABEL_CHARACTERS

DEFAULT_LABELS: tuple[str, ...] = ("run-ci",)

_READS_THE_DIFF = re.compile(
    r"paths?-filter|changed-files|skip-duplicate|git\b.{0,40} diff|listFiles|/files\b|pr diff"
)
_READS_RESULTS = re.compile(r"needs\.[\w*-]+\.result|toJSON\(needs\)|\.conclusion", re.IGNORECASE)
_CANNOT_TELL = (
    "Cannot tell when {} is skipped, so the check does not pass without it. If ordinary pull "
    "requests skip it, narrow the `wait-for` job with `paths` or `if`."
)
_MAY_SKIP = (
    "The workflow may skip {}, so the check waits for the run to end, and passes without a job "
    "that was skipped. Add those that must always run to `wait-for`."
)
_UNSEEN = "The check does not notice if {} fails. Require that in the branch's protection too."
_ANY_NAME = "Cannot tell the name of {}, so every other check counts too. Narrow its pattern."


@dataclass(frozen=True)
class Start:
    """One run of a workflow, for an ordinary pull request or a merge group."""

    workflow: Workflow
    event: str
    action: str
    jobs: list[Job]

    @property
    def self_hosted(self) -> list[Job]:
        """The jobs that may ask for a self-hosted runner in this run."""
        return [job for job in self.jobs if any(map(self_hosted, job.leaves(running=True)))]


def starts(workflows: Workflows) -> tuple[tuple[str, ...], list[Start]]:
    """The gate's labels, and the runs to wait for.

    Where nothing is tested without the project's own labels, those are the gate, or the check
    would pass untested.
    """
    events = [(w, e) for w in workflows.named for e in PULL_REQUEST_EVENTS if e in w.keys["on"]]

    def started(workflow: Workflow, event: str, action: str, labels: tuple[str, ...]) -> Start:
        github = triggers.ordinary_run(event, action, labels)
        return Start(workflow, event, action, jobs_of(workflow, github, workflows))

    gate, found = DEFAULT_LABELS, []
    for action, labels in product(ACTIONS, _label_sets(workflows)):
        runs = [started(w, e, action, labels) for w, e in events if action in triggers.types(w, e)]
        if found := [run for run in runs if run.self_hosted]:
            gate = labels
            break
    groups = (
        started(w, MERGE_GROUP, "", ()) for w in workflows.named if MERGE_GROUP in w.keys["on"]
    )
    return gate, found + [run for run in groups if run.self_hosted]


def _label_sets(workflows: Workflows) -> list[tuple[str, ...]]:
    """The default, each label that a job's `if` asks for, and all that one `if` asks for."""
    asked = [
        tuple(dict.fromkeys(_labels_in(node)))
        for workflow in workflows.by_file.values()
        for job in workflow.keys["jobs"].values()
        for node in expr.trees_in({"if": job.get("if")})
    ]
    single = [(label,) for labels in asked for label in labels]
    return list(dict.fromkeys([DEFAULT_LABELS, *single, *filter(None, asked)]))


def _labels_in(node: Node) -> Iterator[str]:
    below = children(node)
    if any({"label", "labels"} & set(expr.path_of(each)[:4]) for each in below):
        texts = (str(each.value) for each in below if isinstance(each, Constant))
        usable = rf"\w[\w :./-]{{0,{MAX_LABEL_CHARACTERS - 1}}}"
        yield from (t for t in texts if re.fullmatch(usable, t) and t.lower() not in BUILT_IN_NAMES)
    for each in below:
        yield from _labels_in(each)


def awaited_checks(start: Start, workflows: Workflows) -> list[str]:
    """The patterns for one run. It notes what they leave open."""
    certain = [job for job in start.jobs if _always_reports(job)]
    awaited = [job for job in start.self_hosted if job in certain]
    optional = [job for job in start.self_hosted if job not in certain]
    counted = [job for job in start.self_hosted if _is_served(job)]
    unseen = {job: _unseen_failures(job, certain, counted) for job in optional}
    if not awaited and not any(_is_excused(job, certain) for job in optional if not unseen[job]):
        # The later ones are skipped along with the first, and counted when they are not.
        awaited = [job for job in optional if not set(job.upstream) & set(optional)]
        optional = [job for job in optional if job not in awaited]
        _note(awaited, _CANNOT_TELL)
    _note(optional, _MAY_SKIP)
    _note([each for job in optional for each in unseen[job] if each not in awaited], _UNSEEN)
    names = {job: check_names(job, workflows.named) for job in start.jobs}
    # Where no pattern matches a skipped job, its needs show why it is missing.
    indirect = optional + [job for job in awaited if not names[job].match_if_skipped]
    awaited += [each for job in indirect for each in job.upstream if each in certain]
    awaited += [each for job in optional for each in _summaries(job, certain)]
    _note([job for job in awaited if names[job].match_any_check], _ANY_NAME)
    if start.event != MERGE_GROUP:
        _note_types(start)
    return list(dict.fromkeys(p for job in names if job in awaited for p in names[job].patterns))


def _always_reports(job: Job) -> bool:
    """Whether one of its checks is not skipped, as long as nothing fails."""
    return job.runs == {True} and (not job.called or any(map(_always_reports, job.called)))


def _is_served(job: Job) -> bool:
    return all(each.is_served for leaf in job.leaves() for each in self_hosted(leaf))


def _unseen_failures(job: Job, certain: list[Job], counted: list[Job]) -> list[Job]:
    """Those of an optional job and its needs that could fail with no effect on the check."""
    jobs = [] if _summaries(job, certain) else [*job.upstream, job]
    return [each for each in jobs if True in each.runs and each not in certain + counted]


def _is_excused(job: Job, certain: list[Job]) -> bool:
    """Whether the workflow seems to skip it for want of a change, or judges the skip itself."""
    filters = (each for each in job.upstream if each in certain)
    return bool(_summaries(job, certain)) or any(_READS_THE_DIFF.search(_steps(f)) for f in filters)


def _summaries(job: Job, certain: list[Job]) -> list[Job]:
    """The jobs that run whatever became of it, and judge the results of their needs."""
    return [
        each for each in certain if job in each.upstream and _READS_RESULTS.search(_steps(each))
    ]


def _steps(job: Job) -> str:
    keys = ("env", "with", "steps")
    return str([each.keys.get(key) for each in (job, *job.leaves()) for key in keys])


def _note(jobs: list[Job], text: str) -> None:
    if jobs:
        jobs[0].note(text.format(listed(dict.fromkeys(job.id for job in jobs))), "if")


def _note_types(start: Start) -> None:
    at = ("on", start.event, "types")
    if start.action != PUSHED:
        start.workflow.note_key(
            "A push to a pull request starts no self-hosted job, so the check then waits, or "
            f"fails, until the pull request is `{start.action}` again. Let `{PUSHED}` start them.",
            *at,
        )
    elif not {"opened", "labeled"} & set(triggers.types(start.workflow, start.event)):
        text = "The check waits in vain on a pull request's first commit. Add `opened` to `types`."
        start.workflow.note_key(text, *at)
