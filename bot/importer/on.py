"""Joins the triggers of all workflows into one `on`, without changing when a job runs."""

import re
from dataclasses import dataclass

from bot.importer.draft import Job
from bot.importer.trees import TRUE, all_of, any_of, condition, named, negated, source
from bot.importer.triggers import BRANCH_KEYS, EVENTS_WITH_A_DIFF, MANUAL, PATH_KEYS, Triggers
from bot.importer.workflow import Keys, Workflow
from bot.pipeline.expressions.functions import FUNCTIONS
from bot.pipeline.expressions.tree import Call, Constant, Node, Operation
from bot.pipeline.wording import quoted

_BRANCH = {
    "pull_request": named("github", "base_ref"),
    "push": named("github", "ref_name"),
    "merge_group": named("github", "event", "merge_group", "base_ref"),
}
_NAME_OR_PREFIX = re.compile(r"([^*?+\[\]!\\]*)(\*\*)?")


@dataclass(eq=False)
class Part:
    """What one workflow brings to the pipeline."""

    workflow: Workflow
    triggers: Triggers
    jobs: list[Job]

    def settings(self, event: str, keys: tuple[str, ...]) -> Keys:
        return {k: v for k, v in self.triggers.settings.get(event, {}).items() if k in keys}


def join_triggers(parts: list[Part], blank_inputs: Keys) -> Keys:
    on: Keys = {}
    for event in dict.fromkeys(event for part in parts for event in part.triggers.events):
        started = [part for part in parts if event in part.triggers.events]
        if event == "schedule":
            crons = dict.fromkeys(cron for part in started for cron in part.triggers.crons)
            due = {cron: [p for p in started if cron in p.triggers.crons] for cron in crons}
            on[event] = [
                {"cron": cron} | _trigger(event, some, parts, blank_inputs)
                for cron, some in due.items()
            ]
        else:
            on[event] = _trigger(event, started, parts, blank_inputs) or None
    return on


def _trigger(event: str, started: list[Part], parts: list[Part], blank_inputs: Keys) -> Keys:
    trigger = _branches(event, started) | _paths(event, started)
    if all(part.settings(event, ("cancel-in-progress",)) for part in started):
        trigger["cancel-in-progress"] = True
    jobs = [job for part in started for job in part.jobs]
    if started != parts:
        trigger["jobs"] = [job.id for job in jobs]
    gates = [job.keys["gate"] for job in jobs if job.gate and event in job.events]
    if gates and event in ("push", "schedule"):
        trigger["gates"] = list(dict.fromkeys(gates))
    if blank_inputs and event != MANUAL:
        trigger["inputs"] = dict(blank_inputs)
    return trigger


def _branches(event: str, started: list[Part]) -> Keys:
    filters = [part.settings(event, BRANCH_KEYS) for part in started]
    if all(each == filters[0] for each in filters):
        return filters[0]
    for part, branches in zip(started, filters, strict=True):
        _limit_to_branches(part, event, branches)
    patterns = [str(pattern) for each in filters for pattern in each.get("branches", ["!"])]
    has_exclusions = any(pattern.startswith("!") for pattern in patterns)
    return {} if has_exclusions else {"branches": list(dict.fromkeys(patterns))}


def _limit_to_branches(part: Part, event: str, branches: Keys) -> None:
    for key, patterns in branches.items():
        tests = [_matches(event, str(pattern)) for pattern in patterns]
        for job in (job for job in part.jobs if event in job.events):
            if None in tests:
                reason = (
                    f"The workflows have different {quoted(key)} for {quoted(event)}, and these "
                    "cannot be written as a condition. Give the job an `if` on the branch."
                )
                job.mark(reason, part.workflow.line("on", event, key), {key: patterns})
            else:
                wanted = negated(any_of(*filter(None, tests)), unless=key == "branches")
                other_event = Operation("!=", (named("github", "event_name"), Constant(event)))
                limit = any_of(other_event, wanted) if job.events != {event} else wanted
                if limit != TRUE:
                    job.keys["if"] = source(all_of(condition(job.keys.get("if")), limit))


def _matches(event: str, pattern: str) -> Node | None:
    if not (found := _NAME_OR_PREFIX.fullmatch(pattern)):
        return None
    name = Constant(("refs/heads/" if event == "merge_group" else "") + found[1])
    if found[2]:
        return Call(FUNCTIONS["startswith"], (_BRANCH[event], name)) if found[1] else TRUE
    return Operation("==", (_BRANCH[event], name))


def _paths(event: str, started: list[Part]) -> Keys:
    filters = [part.settings(event, PATH_KEYS) for part in started]
    if all(each == filters[0] for each in filters):
        return filters[0]
    for part, paths in zip(started, filters, strict=True):
        # A job's own filter applies to every event that has a diff.
        events = [each for each in part.triggers.events if each in EVENTS_WITH_A_DIFF]
        if any(part.settings(each, PATH_KEYS) != paths for each in events):
            if paths:
                part.workflow.note(
                    part.workflow.line("on", event),
                    "This path filter is left out, so the jobs run more often: other workflows "
                    "have another, and on the jobs it would apply to other events too.",
                )
        else:
            for job in part.jobs:
                if job.keys.keys().isdisjoint(PATH_KEYS):
                    job.keys |= paths
    return {}
