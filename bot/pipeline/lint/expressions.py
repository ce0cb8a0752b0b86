"""Checks that each expression parses, and reads only what exists where it is evaluated."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from bot.pipeline.expressions.analysis import ANY, ContextPath, Location, calls, leaves, paths_read
from bot.pipeline.expressions.functions import STATUS_FUNCTIONS
from bot.pipeline.expressions.parser import OPEN, condition_source, parse_expression, split_template
from bot.pipeline.expressions.tree import Constant, FunctionCall
from bot.pipeline.expressions.values import ExpressionError
from bot.pipeline.lint import contexts
from bot.pipeline.messages import nearest, quoted, suggestion
from bot.pipeline.problems import Mistake
from bot.pipeline.schema import Pipeline

_NO_TOKEN = (
    "Jobs run a pull request's code, so they get no GitHub token. The commit is already checked "
    "out; for anything else, store a token with `flopgate secret set`."
)
_NO_ACTION = (
    "A run belongs to a commit, not to the event that started it. To run a job by label, "
    "declare the label under `gates` and give the job that `gate`."
)
_LEFT_OUT = {
    "github.token": _NO_TOKEN,
    "secrets.GITHUB_TOKEN": _NO_TOKEN,
    "github.event.action": _NO_ACTION,
    "github.event.label": _NO_ACTION,
    "vars": "Put the value in `env` or `inputs`.",
}
_IF_NONE: dict[ContextPath, str] = {
    ("inputs",): "Declare it under `inputs`.",
    ("matrix",): "Add it to the job's `strategy.matrix`.",
    ("steps",): "Give that `id` to a step.",
}


class _Stage(Enum):
    """Where and when the expressions of a key are evaluated."""

    NOWHERE = auto()
    MATRIX = auto()
    NAME = auto()
    SERVER = auto()
    RUNNER = auto()


def _stage(at: Location) -> _Stage:
    if at[0] != "jobs":
        return _Stage.RUNNER if at[0] in ("env", "defaults") else _Stage.NOWHERE
    match at[2:]:
        case ["strategy", "matrix", *_]:
            return _Stage.MATRIX
        case ["name"]:
            return _Stage.NAME
        case ["if" | "gpus" | "timeout-minutes" | "continue-on-error"]:
            return _Stage.SERVER
        case ["runs-on" | "wait-for" | "with", _]:
            return _Stage.SERVER
        case ["env" | "defaults" | "container" | "cache" | "steps" | "outputs" | "junit", *_]:
            return _Stage.RUNNER
        case ["artifacts", "paths", _] | ["rerun-test", "run"] | ["shards", "list"]:
            return _Stage.RUNNER
        case ["benchmark", "run" | "results" | "overlay" | "working-directory", *_]:
            return _Stage.RUNNER
    return _Stage.NOWHERE


def expression_mistakes(pipeline: Pipeline) -> Iterator[Mistake]:
    shared = contexts.pipeline_contexts(pipeline)
    results = {job_id: contexts.result_shape(job) for job_id, job in pipeline.jobs.items()}
    shapes: dict[Location, contexts.Shape] = {}
    steps: dict[Location, dict[str, int]] = {}
    for job_id, job in pipeline.jobs.items():
        shapes["jobs", job_id] = shared | contexts.job_contexts(job, results)
        steps["jobs", job_id] = {s.id.lower(): i for i, s in enumerate(job.steps) if s.id}
    for at, text in leaves(pipeline):
        if isinstance(text, str):
            yield from _Value(at, shapes.get(at[:2], shared), steps.get(at[:2], {})).mistakes(text)


@dataclass(frozen=True)
class _Value:
    """One value in the file, with what its expressions can see."""

    at: Location
    shapes: contexts.Shape
    step_positions: dict[str, int]

    @property
    def is_condition(self) -> bool:
        match self.at:
            case ("jobs", _, "if") | ("jobs", _, "steps", _, "if"):
                return True
        return False

    @property
    def name(self) -> str:
        keys = self.at[2:] if self.at[0] == "jobs" else self.at
        return quoted(".".join(key for key in keys if isinstance(key, str)))

    def mistakes(self, text: str) -> Iterator[Mistake]:
        if OPEN in text and _stage(self.at) is _Stage.NOWHERE:
            yield Mistake(self.at, f"{self.name} takes no `${{{{ }}}}`. Write the value out.", OPEN)
            return
        try:
            sources = [condition_source(text)] if self.is_condition else _sources(text)
            for source in sources:
                yield from self._expression(source)
        except ExpressionError as error:
            yield Mistake(self.at, str(error), text[text.rfind(OPEN) :])

    def _expression(self, source: str) -> Iterator[Mistake]:
        try:
            tree = parse_expression(source).tree
        except ExpressionError as error:
            yield Mistake(self.at, str(error), source)
            return
        for call in calls(tree):
            if problem := self._call(call):
                yield Mistake(self.at, problem, source)
        for path in dict.fromkeys(paths_read(tree)):
            if problem := _forbidden(path) or self._too_early(path):
                yield Mistake(self.at, problem, source)
            elif problem := self._unknown(path):
                yield Mistake(self.at, problem, source, self._declaration(path))

    def _call(self, call: FunctionCall) -> str | None:
        function = call.function
        if function.name in STATUS_FUNCTIONS and not self.is_condition:
            return f"`{function.name}()` works only in `if`. Use `job.status` or `needs.ID.result`."
        if function.name == "hashFiles" and _stage(self.at) is not _Stage.RUNNER:
            return self._needs_runner("hashFiles")
        # A template or JSON that is written out can be tried now.
        match call.operands:
            case (Constant(first), *rest) if function.apply:
                try:
                    function.apply(first, *[""] * len(rest))
                except ExpressionError as error:
                    return str(error)
        return None

    def _needs_runner(self, name: str) -> str:
        return (
            f"`{name}` exists only on a runner, and {self.name} is evaluated before there is one. "
            "Use it in a step, or pass it on in another job's `outputs`."
        )

    def _too_early(self, path: ContextPath) -> str | None:
        stage = _stage(self.at)
        for start in contexts.RUNNER_ONLY:
            if stage is not _Stage.RUNNER and path[: len(start)] == start:
                return self._needs_runner(".".join(start))
        if stage is _Stage.MATRIX and path[0] in ("matrix", "strategy"):
            return f"A matrix cannot read `{path[0]}`. Use `include` to pair values."
        if stage is _Stage.NAME and path[0] == "needs":
            return "A job is named before its `needs` have run. Use `matrix` or `inputs`."
        match self.at, path:
            case ("jobs", _, "steps", int(position), *_), ("steps", step_id, *_):
                if self.step_positions.get(step_id, -1) >= position:
                    return f"The step {quoted(step_id)} has not run yet here. Move it earlier."
            case (("env", *_) | ("jobs", _, "env" | "container" | "cache", *_), ("steps", *_)):
                return (
                    f"{self.name} is evaluated before any step has run. "
                    "Use `hashFiles`, or the `outputs` of a job in `needs`."
                )
        return None

    def _unknown(self, path: ContextPath) -> str | None:
        if (unknown := contexts.first_unknown(self.shapes, path)) is None:
            return None
        position, known = unknown
        parent, name = path[:position], path[position]
        if parent == ("needs",) and not nearest(name, known):
            return f"{quoted(name)} is not in this job's `needs`. Add it there."
        advice = suggestion(name, known, _IF_NONE.get(parent, "Remove its last part."))
        if parent[:1] == ("needs",) and parent[-1] == "outputs" and not known:
            advice = "Declare it in that job's `outputs`."
        if not parent:
            return f"There is no context {quoted(name)}; text goes in single quotes. {advice}"
        return f"There is no {quoted('.'.join((*parent, name)))}. {advice}"

    def _declaration(self, path: ContextPath) -> Location | None:
        """The part of the file that says which names this path may use."""
        match path:
            case ("inputs", *_) | ("github", "event", "inputs", *_):
                return ("inputs",)
            case ("needs", job_id, "outputs", *_) if job_id in self.shapes["needs"]:
                return ("jobs", job_id, "outputs")
            case ("needs" | "steps" as key, *_):
                return (*self.at[:2], key)
            case ("matrix", *_):
                return (*self.at[:2], "strategy")
        return None


def _sources(template: str) -> Iterator[str]:
    return (piece for index, piece in enumerate(split_template(template)) if index % 2)


def _forbidden(path: ContextPath) -> str | None:
    for name, advice in _LEFT_OUT.items():
        if ".".join((*path, "")).startswith(f"{name.lower()}."):
            return f"There is no `{name}`. {advice}"
    if path[:2] in (("secrets",), ("secrets", ANY)):
        return "A job gets only the secrets that it names. Write each as `secrets.NAME`."
    return None
