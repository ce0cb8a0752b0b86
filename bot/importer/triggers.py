"""Reads one workflow's `on` and `concurrency`."""

from dataclasses import dataclass, field

from bot.importer.draft import Loss
from bot.importer.workflow import Keys, Workflow, as_list
from bot.pipeline.expressions import ExpressionError, Scope, resolve, truthy
from bot.pipeline.wording import quoted

EVENTS_WITH_A_DIFF = ("pull_request", "push", "merge_group")
MANUAL = "workflow_dispatch"
BRANCH_KEYS = ("branches", "branches-ignore")
PATH_KEYS = ("paths", "paths-ignore")

_COMMIT_ACTIONS = ("opened", "synchronize", "reopened", "ready_for_review", "labeled")
_CAN_TEST_A_PULL_REQUEST = (
    *("issue_comment", "pull_request_review", "pull_request_review_comment", "workflow_run"),
    *("check_run", "check_suite", "status", "deployment_status", "repository_dispatch"),
)
_CAN_CANCEL = ("push", "schedule", MANUAL)


@dataclass
class Triggers:
    settings: dict[str, Keys] = field(default_factory=dict)
    """By event: its filters and `cancel-in-progress`."""
    crons: list[str] = field(default_factory=list)
    follows_pushes: bool = True
    """Whether a push to a pull request starts the workflow, and not only a label."""
    left_out: list[str] = field(default_factory=list)

    @property
    def events(self) -> list[str]:
        return list(self.settings) or [MANUAL]

    def losses(self, workflow: Workflow) -> list[Loss]:
        """The triggers without which a pull request might pass untested."""
        return [
            Loss(
                f"The trigger {quoted(event)} has no counterpart. Say under `on`, or with a "
                "`gate`, when the workflow's jobs run.",
                workflow.line("on", event),
                {"on": {event: workflow.keys["on"][event]}},
            )
            for event in self.left_out
            if event in _CAN_TEST_A_PULL_REQUEST or not self.settings
        ]


def read_triggers(workflow: Workflow) -> Triggers:
    triggers = Triggers()
    for event, written in workflow.keys["on"].items():
        line = workflow.line("on", event)
        if event in ("pull_request", "pull_request_target"):
            _pull_request(workflow, event, written or {}, triggers)
        elif event == "push":
            _push(workflow, written or {}, triggers)
        elif event == "merge_group":
            triggers.settings[event] = _filters(written or {})
        elif event == "schedule":
            triggers.settings[event] = {}
            triggers.crons = [str(entry.get("cron")) for entry in written]
            if any("timezone" in entry for entry in written):
                workflow.note(line, "`timezone` is left out: a schedule is in UTC.")
        elif event == MANUAL:
            triggers.settings[event] = {}
        else:
            triggers.left_out.append(event)
    for event in triggers.left_out:
        workflow.note(workflow.line("on", event), f"The trigger {quoted(event)} is left out.")
    _concurrency(workflow, triggers)
    return triggers


def _filters(written: Keys) -> Keys:
    return {key: as_list(written[key]) for key in (*BRANCH_KEYS, *PATH_KEYS) if written.get(key)}


def _pull_request(workflow: Workflow, event: str, written: Keys, triggers: Triggers) -> None:
    line = workflow.line("on", event)
    types = as_list(written.get("types")) or ["synchronize"]
    if not any(action in types for action in _COMMIT_ACTIONS):
        triggers.left_out.append(event)
        return
    if event != "pull_request":
        workflow.note(
            line,
            f"{quoted(event)} is now `pull_request`: jobs get the pull request's code, "
            "and a fork's jobs only the secrets that are open to forks.",
        )
    if "closed" in types:
        workflow.note(line, "The type `closed` is left out: closing a pull request starts nothing.")
    if "synchronize" not in types:
        workflow.note(line, "`types` is left out, so the jobs run for each new commit.")
        triggers.follows_pushes = "labeled" not in types or "opened" in types
    # With both events, which filter wins is unclear, and none is the safe choice.
    twice = "pull_request" in triggers.settings
    triggers.settings["pull_request"] = {} if twice else _filters(written)


def _push(workflow: Workflow, written: Keys, triggers: Triggers) -> None:
    if "tags" in written or "tags-ignore" in written:
        line = workflow.line("on", "push")
        workflow.note(line, "Pushed tags start no run. For a tag, use `flopgate start`.")
        if written.keys().isdisjoint(BRANCH_KEYS):
            triggers.left_out.append("push")
            return
    triggers.settings["push"] = _filters(written)


def _concurrency(workflow: Workflow, triggers: Triggers) -> None:
    if (written := workflow.keys.get("concurrency")) is None:
        return
    line = workflow.line("concurrency")
    keys = written if isinstance(written, dict) else {"group": written}
    for event in filter(triggers.settings.__contains__, _CAN_CANCEL):
        try:
            first, second = (resolve(keys, _imagined_run(event, number)) for number in "12")
        except ExpressionError as error:
            workflow.note(line, f"`concurrency` is left out. {error}")
            return
        assert isinstance(first, dict)
        assert isinstance(second, dict)
        if first.get("group") != second.get("group"):
            continue
        if truthy(first.get("cancel-in-progress")):
            triggers.settings[event]["cancel-in-progress"] = True
        else:
            workflow.note(line, "Runs no longer wait for each other, as `concurrency` made them.")


def _imagined_run(event: str, number: str) -> Scope:
    """Two runs on one branch are in one group unless it names their commit or their number."""
    own = dict.fromkeys(("sha", "run_id", "run_number"), number)
    return Scope(
        {"github": {"event_name": event, "ref": "refs/heads/main", "ref_name": "main", **own}}
    )
