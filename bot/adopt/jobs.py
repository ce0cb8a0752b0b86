"""The jobs of one run of a workflow, through their matrices and the workflows that they call."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from graphlib import TopologicalSorter
from typing import Any

from bot.adopt.files import Workflows
from bot.adopt.literals import literals
from bot.adopt.values import (
    TYPED,
    UNKNOWN,
    Facts,
    Values,
    as_texts,
    choices,
    distinct,
    partly,
    possible,
    resolved,
    truths,
)
from bot.importer import expr
from bot.importer.workflow import Keys, Workflow, WorkflowError, as_list
from bot.pipeline.expressions import ExpressionError
from bot.pipeline.expressions.functions import STATUS_FUNCTIONS
from bot.pipeline.expressions.tree import Constant, FunctionCall, Node
from bot.pipeline.matrix import RULES, MatrixError, unnamed_legs

MAX_CALL_DEPTH = 10  # GitHub's own limit.
MAX_CALLS = 2000

_THIS_REPOSITORY = (("github", "repository"), ("github", "repository_owner"))


@dataclass(eq=False)
class Job:
    workflow: Workflow
    id: str
    upstream: list["Job"]
    """The jobs that it needs, directly or not."""
    legs: list[Facts] = field(default_factory=list)
    runs: set[bool] = field(default_factory=set)
    """Whether it may run while nothing fails, and whether it may be skipped."""
    called: list["Job"] = field(default_factory=list)

    @property
    def keys(self) -> Keys:
        keys: Keys = self.workflow.keys["jobs"][self.id]
        return keys

    @property
    def matrix(self) -> Any:
        strategy = self.keys.get("strategy")
        return strategy.get("matrix") if isinstance(strategy, dict) else strategy

    def leaves(self, *, running: bool = False) -> Iterator["Job"]:
        """Itself, or else the jobs that it calls."""
        if True in self.runs or not running:
            yield from (leaf for each in self.called for leaf in each.leaves(running=running))
            yield from [] if self.called else [self]

    def note(self, text: str, *at: str | int) -> None:
        self.workflow.note_key(text, "jobs", self.id, *at)


def jobs_of(workflow: Workflow, github: Keys, workflows: Workflows) -> list[Job]:
    """For a run whose `github` context holds this much."""
    event = github["event_name"]
    inputs = {name: _started_with(event, each) for name, each in _inputs(workflow, event).items()}
    if event == "workflow_call":
        github = partly()
    else:
        texts = {name: as_texts(values) for name, values in inputs.items()}
        github = github | {"event": github["event"] | {"inputs": texts}}
    return _Walk(workflows).jobs(workflow, Facts({"github": github, "inputs": inputs}), ())


def _inputs(workflow: Workflow, event: str) -> dict[str, Keys]:
    trigger = workflow.keys["on"].get(event)
    declared = trigger.get("inputs") if isinstance(trigger, dict) else None
    return {name.lower(): each or {} for name, each in (declared or {}).items()}


def _started_with(event: str, declared: Keys) -> Values:
    if declared.get("type") == "boolean":
        return (True, False)
    given = as_list(declared.get("options")) or [TYPED if event != "workflow_call" else UNKNOWN]
    if event == "workflow_call" and declared.get("default"):
        given = []
    return distinct(as_texts((*as_list(declared.get("default")), *given)))


@dataclass
class _Walk:
    workflows: Workflows
    calls: int = 0

    def jobs(self, workflow: Workflow, facts: Facts, callers: tuple[Workflow, ...]) -> list[Job]:
        needs = {id_: as_list(job.get("needs")) for id_, job in workflow.keys["jobs"].items()}
        jobs: dict[str, Job] = {}
        for id_ in TopologicalSorter(needs).static_order():
            direct = [jobs[need] for need in needs[id_]]
            upstream = dict.fromkeys(each for need in direct for each in (*need.upstream, need))
            job = jobs[id_] = Job(workflow, id_, list(upstream))
            own = facts.knowing(needs={need.id: _as_a_need(need) for need in direct})
            job.runs = _runs(job, own)
            own = replace(own, find=cache(partial(_written_by, direct, facts)))
            job.legs = [own.knowing(matrix=leg) for leg in _legs(job.matrix, own)]
            if "uses" in job.keys:
                job.called = list(self.called(job, (*callers, workflow)))
        return [jobs[id_] for id_ in needs]

    def called(self, job: Job, callers: tuple[Workflow, ...]) -> Iterator[Job]:
        if not (callee := self.workflows.called(job.workflow, str(job.keys["uses"]))):
            return
        declared = _inputs(callee, "workflow_call")
        defaults = {name: each.get("default") for name, each in declared.items()}
        texts = [name for name, each in declared.items() if each.get("type") == "string"]
        given = {name.lower(): value for name, value in (job.keys.get("with") or {}).items()}
        each_inputs = [resolved(defaults | given, leg) for leg in job.legs]
        for inputs in {repr(inputs): inputs for inputs in each_inputs}.values():
            self.calls += 1
            if callee in callers or len(callers) > MAX_CALL_DEPTH or self.calls > MAX_CALLS:
                cause = "Workflows call each other in a circle, too deeply or too often."
                raise WorkflowError(job.workflow.file, job.workflow.line("jobs", job.id), cause)
            inputs |= {name: as_texts(inputs[name]) for name in texts}
            yield from self.jobs(callee, job.legs[0].knowing(inputs=inputs, matrix=None), callers)


def _written_by(needs: list[Job], caller: Facts, key: str, as_output: bool = False) -> Values:
    steps = (leaf for need in needs for leaf in need.leaves() if leaf.keys.get("outputs"))
    found = (literals(each.workflow, each.keys, key, as_output=as_output) for each in steps)
    return choices((*found, caller.find(key)))


def _as_a_need(job: Job) -> Keys:
    facts = replace(job.legs[0], find=partial(_written_by, [job], Facts({}), as_output=True))
    outputs = {
        # A job that is skipped leaves its outputs empty.
        name: as_texts(resolved(value, facts)) + ("",) * (False in job.runs)
        for name, value in job.keys.get("outputs", {}).items()
    }
    return {
        "result": tuple("success" if runs else "skipped" for runs in job.runs),
        "outputs": {} if job.runs == {False} else partly(**outputs),
    }


def _runs(job: Job, facts: Facts) -> set[bool]:
    """Its `if`, while nothing fails. A test for one repository's name is taken to mean this one."""
    succeeds = {all(True in each.runs for each in job.upstream)}
    succeeds |= {False for each in job.upstream if False in each.runs}

    def decided(node: Node) -> Node | None:
        if isinstance(node, FunctionCall) and node.function.name in STATUS_FUNCTIONS:
            name = node.function.name
            return expr.named("status", name) if name == "success" else Constant(name == "always")
        compared = expr.comparison(node)
        return expr.TRUE if compared and compared[0] in _THIS_REPOSITORY and compared[1] else None

    try:
        written = expr.condition(job.keys.get("if"))
    except ExpressionError:
        return {True, False}
    if not expr.uses_status(written):
        written = expr.all_of(expr.tree("success()"), written)
    known = facts.knowing(status={"success": tuple(succeeds)})
    return truths(possible(expr.substituted(written, decided), known)) or {False}


def _legs(written: Any, facts: Facts) -> Values:
    matrices = choices(resolved(written, facts))
    return distinct(leg for matrix in matrices for leg in _expanded(matrix)) or (UNKNOWN,)


def _expanded(matrix: Any) -> list[Any]:
    if not isinstance(matrix, dict):
        return [matrix and UNKNOWN]
    lists = {
        key: [item for each in choices(value) for item in as_list(each)]
        for key, value in matrix.items()
    }
    rules = {key: [each for each in lists.get(key, []) if isinstance(each, dict)] for key in RULES}
    unknown = [UNKNOWN] * (rules["include"] != lists.get("include", []))
    try:
        known: Keys = {key: values or [UNKNOWN] for key, values in lists.items()} | rules
        legs = unnamed_legs(known)
    except MatrixError:
        # The legs cannot be listed, but the values that each key may have can.
        axes = {key: tuple(values) for key, values in lists.items() if key not in RULES}
        return [*([axes] if axes else []), *rules["include"], *unknown]
    return [*(leg.matrix for leg in legs), *unknown]
