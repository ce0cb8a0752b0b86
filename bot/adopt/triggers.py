"""When a workflow starts for a pull request or a merge group, and what it then sees."""

import re
from collections.abc import Iterator
from contextlib import suppress

from bot.adopt.values import UNKNOWN, partly
from bot.importer import expr
from bot.importer.on import ref_test
from bot.importer.triggers import BRANCH_KEYS, PATH_KEYS
from bot.importer.workflow import Keys, Workflow, as_list
from bot.pipeline.expressions.parser import OPEN
from bot.pipeline.expressions.tree import Node
from bot.pipeline.globs import GlobError, check_pattern
from bot.pipeline.messages import quoted

MERGE_GROUP = "merge_group"
PUSHED = "synchronize"
ACTIONS = (PUSHED, "labeled", "opened", "ready_for_review")
"""What can start a run that tests a pull request's head, the most regular first."""


def types(workflow: Workflow, event: str) -> list[str]:
    return list(map(str, as_list(_filters(workflow, event).get("types")))) or ["opened", PUSHED]


def any_run(event: str) -> Keys:
    """The `github` context of any run for the event."""
    return partly(event_name=event, event=partly())


def ordinary_run(event: str, action: str, labels: tuple[str, ...]) -> Keys:
    """The `github` context for a pull request that has only the gate's labels, and is no draft."""
    if event == MERGE_GROUP:
        payload = {"action": "checks_requested", MERGE_GROUP: partly()}
        return partly(event_name=event, ref="refs/heads/gh-readonly-queue/", event=payload)
    names = [{"name": label} for label in labels]
    pull = partly(draft=False, merged=False, state="open", title="", body="", labels=names)
    label = tuple(names) if action == "labeled" else None
    return partly(
        event_name=event,
        ref="refs/pull/1/merge" if event == "pull_request" else UNKNOWN,
        event=partly(action=action, label=label, pull_request=pull, head_commit=None),
    )


def branch_condition(workflow: Workflow, event: str) -> Node:
    """Where no condition says what the filter does, it holds for more branches."""
    tests = []
    own = event if event == MERGE_GROUP else "pull_request"
    for key in BRANCH_KEYS:
        if not (patterns := list(map(str, as_list(_filters(workflow, event).get(key))))):
            continue
        if OPEN in str(patterns):  # It would be read as an expression.
            continue
        if not (test := ref_test(own, key, patterns)):
            workflow.note_key(
                f"{quoted(key)} cannot be written exactly as an `if`, so the check may also wait "
                "on a branch for which the workflow does not start.",
                *("on", event, key),
            )
            wider = [re.sub(r"(?s)(.?[?+]|[*[\]\\!]).*", "**", each) for each in patterns]
            wanted = [each for each, old in zip(wider, patterns, strict=True) if old[:1] != "!"]
            test = ref_test(own, key, wanted) if key == "branches" else None
        tests.append(test or expr.TRUE)
    return expr.all_of(*tests)


def path_filters(workflow: Workflow, event: str) -> Keys:
    """Actions has none for a merge group."""
    written = _filters(workflow, event) if event != MERGE_GROUP else {}
    filters = {key: list(_usable(workflow, event, key)) for key in PATH_KEYS if key in written}
    return {key: each for key, each in filters.items() if any(p[0] != "!" for p in each)}


def _usable(workflow: Workflow, event: str, key: str) -> Iterator[str]:
    for index, pattern in enumerate(map(str, as_list(_filters(workflow, event)[key]))):
        with suppress(GlobError):
            if pattern.isprintable() and pattern.strip() and OPEN not in pattern:
                yield check_pattern(pattern)
                continue
        text = f"The pattern {quoted(pattern)} is left out, since it seems to match no file."
        workflow.note_key(text, "on", event, key, index)


def _filters(workflow: Workflow, event: str) -> Keys:
    return workflow.keys["on"][event] or {}
