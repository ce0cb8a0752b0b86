"""Joins the triggers of all workflows into one `on`, without changing when a job runs."""

import re
from dataclasses import dataclass

from bot.importer import expr
from bot.importer.draft import DraftJob
from bot.importer.expr import FALSE, TRUE
from bot.importer.triggers import (
    BRANCH_KEYS,
    EVENTS_WITH_A_DIFF,
    MANUAL,
    PATH_KEYS,
    TAG_KEYS,
    DraftTriggers,
)
from bot.importer.workflow import Keys, Workflow
from bot.pipeline.expressions.functions import FUNCTIONS
from bot.pipeline.expressions.tree import Constant, FunctionCall, Node, Operation
from bot.pipeline.messages import quoted

_BRANCH = {
    "pull_request": expr.named("github", "base_ref"),
    "push": expr.named("github", "ref_name"),
    "merge_group": expr.named("github", "event", "merge_group", "base_ref"),
}
_NAME_OR_PREFIX = re.compile(r"([^*?+\[\]!\\]*)(\*\*?)?")
_PATHS_LEFT_OUT = (
    "This path filter is left out, so the jobs run more often: other jobs do not share it, and on "
    "the jobs it would apply to other events too."
)
_KINDS = {"branch": BRANCH_KEYS, "tag": TAG_KEYS}


@dataclass(eq=False)
class DraftPart:
    """One workflow's triggers and jobs."""

    workflow: Workflow
    triggers: DraftTriggers
    jobs: list[DraftJob]
    is_placeholder: bool = False

    def settings(self, event: str, keys: tuple[str, ...]) -> Keys:
        return {k: v for k, v in self.triggers.settings.get(event, {}).items() if k in keys}


def join_triggers(parts: list[DraftPart], blanks: Keys) -> Keys:
    on: Keys = {}
    for event in dict.fromkeys(event for part in parts for event in part.triggers.events):
        started = [part for part in parts if event in part.triggers.events]
        if event == "schedule":
            crons = dict.fromkeys(cron for part in started for cron in part.triggers.crons)
            due = {cron: [p for p in started if cron in p.triggers.crons] for cron in crons}
            each = {cron: _trigger(event, some, parts, blanks) for cron, some in due.items()}
            on[event] = [{"cron": cron} | trigger for cron, trigger in each.items()]
        else:
            on[event] = _trigger(event, started, parts, blanks) or None
    return on


def _trigger(event: str, started: list[DraftPart], parts: list[DraftPart], blanks: Keys) -> Keys:
    # A placeholder runs wherever there is a check, so it asks for no branch of its own.
    workflows = [part for part in started if not part.is_placeholder] or started
    trigger = _refs(event, workflows) | _paths(event, started)
    cancelling = [part for part in started if part.settings(event, ("cancel-in-progress",))]
    if cancelling == started:
        trigger["cancel-in-progress"] = True
    for part in cancelling if cancelling != started else []:
        part.workflow.note_key(
            f"`cancel-in-progress` is left out for {quoted(event)}: another workflow lacks it.",
            "concurrency",
        )
    jobs = [job for part in started for job in part.jobs]
    if started != parts:
        trigger["jobs"] = [job.id for job in jobs]
    gates = [job.keys["gate"] for job in jobs if job.gate and event in job.events]
    if gates and event in ("push", "schedule"):
        trigger["gates"] = list(dict.fromkeys(gates))
    if blanks and event != MANUAL:
        trigger["inputs"] = dict(blanks)
    return trigger


def _refs(event: str, started: list[DraftPart]) -> Keys:
    """The filters of branches and tags. Where they admit more than a workflow did, its jobs ask."""
    joined: Keys = {}
    tests: dict[DraftPart, dict[str, Node]] = {part: {} for part in started}
    for kind, keys in _KINDS.items() if event == "push" else [("branch", BRANCH_KEYS)]:
        filters = {part: part.settings(event, keys) for part in started}
        # A push that filters only one kind of ref does not run for the other.
        wanted = [each for each in filters.values() if each or event != "push"]
        if not wanted:
            continue
        is_shared = all(each == wanted[0] for each in wanted)
        joined |= wanted[0] if is_shared else _widest(event, keys[0], wanted)
        for part, own in filters.items():
            test = TRUE if is_shared else _test(part, event, own)
            tests[part][kind] = expr.all_of(test) if own in wanted else FALSE
    for part, by_kind in tests.items():
        if len(set(by_kind.values())) > 1:
            by_kind = {
                k: expr.all_of(expr.tree(f"github.ref_type == '{k}'"), t)
                for k, t in by_kind.items()
            }
        _limit(part, event, expr.any_of(*by_kind.values()))
    return joined


def _widest(event: str, key: str, filters: list[Keys]) -> Keys:
    patterns = [str(pattern) for each in filters for pattern in each.get(key, ["!"])]
    if "**" in patterns or any(pattern.startswith("!") for pattern in patterns):
        return {key: ["**"]} if event == "push" else {}
    return {key: list(dict.fromkeys(patterns))}


def _test(part: DraftPart, event: str, filters: Keys) -> Node:
    """A workflow's filter as a condition. Where there is none, its jobs are marked."""
    tests = []
    for key, patterns in filters.items():
        if test := ref_test(event, key, patterns):
            tests.append(test)
            continue
        reason = (
            f"The workflows have different {quoted(key)} for {quoted(event)}, and these cannot "
            f"be written as a condition. Give the job an `if` on `{expr.source(_BRANCH[event])}`."
        )
        for job in (job for job in part.jobs if event in job.events):
            job.mark(reason, part.workflow.line("on", event, key), {key: patterns})
    return expr.all_of(*tests)


def ref_test(event: str, key: str, patterns: list[str]) -> Node | None:
    """A filter of branches or tags as a condition. None if no condition says the same."""
    matched: Node = FALSE
    for pattern in map(str, patterns):
        if not (test := _matches(event, pattern.removeprefix("!"))):
            return None
        if pattern.startswith("!"):
            matched = expr.all_of(matched, expr.negated(test))
        else:
            matched = expr.any_of(matched, test)
    return expr.negated(matched, unless=not key.endswith("-ignore"))


def _limit(part: DraftPart, event: str, wanted: Node) -> None:
    other_event = Operation("!=", (expr.named("github", "event_name"), Constant(event)))
    for job in (job for job in part.jobs if event in job.events and wanted != TRUE):
        limit = expr.any_of(other_event, wanted) if job.events != {event} else wanted
        job.keys["if"] = expr.source(expr.all_of(expr.condition(job.keys.get("if")), limit))


def _matches(event: str, pattern: str) -> Node | None:
    if not (found := _NAME_OR_PREFIX.fullmatch(pattern)):
        return None
    ref, name = _BRANCH[event], ("refs/heads/" if event == "merge_group" else "") + found[1]
    if not found[2]:
        return Operation("==", (ref, Constant(name)))
    starts = FunctionCall(FUNCTIONS["startswith"], (ref, Constant(name))) if found[1] else TRUE
    if found[2] == "**":
        return starts
    # One star stops at a slash.
    has_slash = FunctionCall(FUNCTIONS["contains"], (ref, Constant("/")))
    return None if "/" in name else expr.all_of(starts, expr.negated(has_slash))


def _paths(event: str, started: list[DraftPart]) -> Keys:
    filters = [part.settings(event, PATH_KEYS) for part in started]
    if all(each == filters[0] for each in filters):
        return filters[0]
    for part, paths in zip(started, filters, strict=True):
        # A job's own filter applies to every event that has a diff.
        events = [each for each in part.triggers.events if each in EVENTS_WITH_A_DIFF]
        if any(part.settings(each, PATH_KEYS) != paths for each in events):
            if paths:
                part.workflow.note_key(_PATHS_LEFT_OUT, "on", event)
        else:
            for job in part.jobs:
                if job.keys.keys().isdisjoint(PATH_KEYS):
                    job.keys |= paths
                elif any(job.keys.get(key) != patterns for key, patterns in paths.items()):
                    job.note("The job runs for its own `paths`, whatever the workflow's were.")
    return {}
