"""Taint analysis: follows two kinds of text to where they must not go.

A contributor's text must not become part of a script, and a secret must not become part of a
cache key or an output. Both are followed through `matrix`, `env` and the outputs of jobs. What a
script itself writes to GITHUB_ENV or GITHUB_OUTPUT cannot be seen from here.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from bot.pipeline.expressions.analysis import ANY, ContextPath, Location, leaves, paths_shown
from bot.pipeline.expressions.parser import parse_template
from bot.pipeline.expressions.tree import Parsed
from bot.pipeline.expressions.values import ExpressionError
from bot.pipeline.job import Job
from bot.pipeline.lint.contexts import matrix_values
from bot.pipeline.messages import quoted
from bot.pipeline.order import job_order
from bot.pipeline.problems import Mistake
from bot.pipeline.schema import Pipeline

_CONTRIBUTOR_TEXT = (
    "github.ref",
    "github.ref_name",
    "github.head_ref",
    "github.base_ref",
    "github.event.ref",
    "github.event.merge_group.head_ref",
    "github.event.merge_group.base_ref",
    "github.event.pull_request.title",
    "github.event.pull_request.body",
    "github.event.pull_request.labels.*.name",
    "github.event.pull_request.head.ref",
    "github.event.pull_request.base.ref",
)


@dataclass
class _Taint:
    """A tree of the context paths that hold the text being followed."""

    outer: "_Taint | None" = None
    origin: str | None = None
    """Where the text at or below this path came from."""
    whole: bool = False
    below: dict[str, "_Taint"] = field(default_factory=dict)

    def add(self, path: ContextPath, origin: str) -> None:
        taint = self
        for key in path:
            taint = taint.below.setdefault(key, _Taint(origin=origin))
        taint.whole = True

    def find(self, path: ContextPath) -> str | None:
        if self.whole or not path:
            return self.origin
        keys = self.below.keys() if path[0] == ANY else (path[0], ANY)
        origins = (self.below[key].find(path[1:]) for key in keys if key in self.below)
        return next(filter(None, origins), None) or (self.outer.find(path) if self.outer else None)

    def shown_in(self, text: object) -> Iterator[tuple[Parsed, ContextPath, str]]:
        # An expression that does not parse is reported elsewhere.
        with suppress(ExpressionError):
            for part in parse_template(text) if isinstance(text, str) else []:
                if isinstance(part, Parsed):
                    found = ((path, self.find(path)) for path in paths_shown(part.tree))
                    yield from ((part, path, origin) for path, origin in found if origin)

    def define(self, path: ContextPath, text: object, reading: "_Taint | None" = None) -> None:
        if shown := next((reading or self).shown_in(text), None):
            self.add(path, origin=shown[-1])

    def with_env(self, env: Mapping[str, str]) -> "_Taint":
        inner = _Taint(outer=self)
        for name, text in env.items():
            inner.define(("env", name.lower()), text)
        return inner


_SinkCheck = Callable[[Location, ContextPath, str], str | None]
"""Given the keys below a job, the path that is expanded there and its origin."""


def taint_mistakes(pipeline: Pipeline) -> Iterator[Mistake]:
    contributed, secret = _Taint(), _Taint()
    for name in _CONTRIBUTOR_TEXT:
        contributed.add(tuple(name.split(".")), name)
    for name, declaration in pipeline.inputs.items():
        if declaration.type == "string" and not declaration.options:
            contributed.add(("inputs", name.lower()), f"inputs.{name}")
            contributed.add(("github", "event", "inputs", name.lower()), f"inputs.{name}")
    secret.add(("secrets",), "secrets")
    for job_id in dict.fromkeys([*job_order(pipeline), *pipeline.jobs]):
        yield from _follow(pipeline, job_id, contributed, _injection)
        yield from _follow(pipeline, job_id, secret, _disclosure)


def _follow(pipeline: Pipeline, job_id: str, run: _Taint, check: _SinkCheck) -> Iterator[Mistake]:
    """Also taints the job's outputs in `run`, for the jobs that come after it."""
    job = pipeline.jobs[job_id]
    taint = _taint_of_job(pipeline, job, run)
    in_steps: dict[Location, _Taint] = {
        ("steps", index): taint.with_env(step.env) for index, step in enumerate(job.steps)
    }
    for at, text in (*leaves(job, ("jobs", job_id)), *leaves(pipeline.defaults, ("defaults",))):
        keys = at[2:] if at[0] == "jobs" else at
        # A default is rendered with the `env` of each step that takes it.
        readers = [taint, *in_steps.values()] if keys[0] == "defaults" else []
        readers = readers or [in_steps.get(keys[:2], taint)]
        for expression, path, origin in dict.fromkeys(
            shown for reader in readers for shown in reader.shown_in(text)
        ):
            if problem := check(keys, path, origin):
                yield Mistake(at, problem, expression.source)
    for name, text in job.outputs.items():
        run.define(("needs", job_id.lower(), "outputs", name.lower()), text, reading=taint)


def _taint_of_job(pipeline: Pipeline, job: Job, run: _Taint) -> _Taint:
    taint = _Taint(outer=run)
    for path, value in matrix_values(job):
        taint.define(path, value)
    taint = taint.with_env(pipeline.env).with_env(job.env)
    return taint.with_env(job.container.env) if job.container else taint


def _injection(at: Location, path: ContextPath, origin: str) -> str | None:
    match at:
        case ("steps", _, "run") | ("benchmark" | "rerun-test", "run") | ("shards", "list"):
            fix = 'Set a variable to it under `env`, and write `"$NAME"` in the script.'
            if path[0] == "env" and path[1:] not in ((), (ANY,)):
                fix = 'Let the shell read the variable: write `"$NAME"`, not `${{ env.NAME }}`.'
            target = "a script"
        case ("steps", _, "shell") | ("defaults", "run", "shell"):
            target, fix = "`shell`", "Use an input of `type: choice`."
        case ("container", "image" | "options" | "volumes" | "ports" as key, *_):
            target, fix = f"a container's `{key}`", "Use an input of `type: choice`."
        case _:
            return None
    used = ".".join(path)
    holds = "is" if used == origin.lower() else f"holds {quoted(origin)},"
    return (
        f"{quoted(used)} {holds} text that a contributor controls. "
        f"Expanded into {target}, it could run as code. {fix}"
    )


def _disclosure(at: Location, path: ContextPath, _origin: str) -> str | None:
    secret = quoted(".".join(path))
    match at:
        case ("cache", _, "key" | "restore-keys", *_):
            return f"{secret} holds a secret, and cache keys are stored as they are. Remove it."
        case ("outputs", _):
            return f"{secret} holds a secret, so it cannot be an output. Name it in each job."
    return None
