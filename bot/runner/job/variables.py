"""The expression contexts and environment variables of one side's steps."""

import json
import posixpath
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Literal, TypeVar

from pydantic import JsonValue

from bot.pipeline.expressions import ExpressionError, Scope, evaluate, holds, render, resolve
from bot.pipeline.expressions.tree import Node
from bot.protocol import Side
from bot.runner import files
from bot.runner.errors import JobError
from bot.runner.executors.base import JobFolders
from bot.runner.job.context import JobContext, side_github_context
from bot.runner.machine.resources import ARCH, OS

T = TypeVar("T")
V = TypeVar("V")

_EVENT_FILE = "event.json"
_GITHUB_KEYS = [
    *("actor", "event_name", "event_path", "job", "workflow", "run_id", "run_attempt"),
    *("ref", "ref_name", "ref_type", "base_ref", "head_ref", "sha", "workspace"),
    *("repository", "repository_owner", "server_url"),
]


class JobVariables:
    def __init__(
        self, context: JobContext, side: Side, commit: str, actual: JobFolders, seen: JobFolders
    ) -> None:
        """`seen` is where the steps find the `actual` folders, which differs in a container."""
        self.actual = actual
        self.seen = seen
        self.status: Literal["success", "failure", "cancelled"] = "success"
        self.steps: dict[str, JsonValue] = {}
        self.env: dict[str, str] = {}
        self.added_paths: list[str] = []

        github = _github_context(context, side, seen)
        runner = _runner_context(context, seen)
        assignment = context.assignment
        secrets = dict.fromkeys(assignment.withheld_secrets, "") | assignment.secrets
        self._contexts: dict[str, JsonValue] = {
            **context.task.contexts,
            "github": github,
            "runner": {**runner},
            "secrets": {**secrets},
        }
        self.fixed = {
            **{f"GITHUB_{k.upper()}": str(github[k] or "") for k in _GITHUB_KEYS if k in github},
            **{f"RUNNER_{key.upper()}": value for key, value in runner.items()},
            **_flopgate_variables(context, side, commit),
        }
        """The variables that a job cannot override."""
        files.create_shared(actual.steps / _EVENT_FILE, json.dumps(github.get("event", {})))
        for layer in (context.task.env, context.job.env):
            self.env |= self.render_all(layer)

    def environment(self, step_env: Mapping[str, str], search_path: str) -> dict[str, str]:
        env = {"CI": "true", "GITHUB_ACTIONS": "true", **self.env, **step_env, **self.fixed}
        env["PATH"] = ":".join([*reversed(self.added_paths), env.get("PATH", search_path)])
        for name, value in env.items():
            if not name or "=" in name or "\0" in name + value:
                raise JobError(f"The variable {name!r} cannot be put into an environment.")
        return env

    def render(self, template: str, step_env: Mapping[str, str] = {}) -> str:
        return self._apply(render, template, step_env)

    def render_all(self, templates: Mapping[str, str]) -> dict[str, str]:
        return {name: self.render(template) for name, template in templates.items()}

    def resolve(self, value: JsonValue) -> JsonValue:
        return self._apply(resolve, value, {})

    def evaluate(self, node: Node) -> JsonValue:
        return self._apply(evaluate, node, {})

    def holds(self, condition: str | None, step_env: Mapping[str, str]) -> bool:
        return self._apply(holds, condition, step_env)

    def patterns(self, templates: list[str]) -> list[str]:
        """Paths and globs, one a line, as seen from the workspace."""
        lines = (line for template in templates for line in self.render(template).splitlines())
        return [self._pattern(line.strip()) for line in lines if line.strip()]

    def _pattern(self, text: str) -> str:
        body = text.removeprefix("!")
        path = PurePosixPath(posixpath.normpath(self.seen.workspace / body))
        if body.startswith("~") or not path.is_relative_to(self.seen.workspace):
            raise JobError(f"The path {body} is outside the workspace.")
        relative = str(path.relative_to(self.seen.workspace))
        return text.removesuffix(body) + ("**" if relative == "." else relative)

    def _apply(self, evaluator: Callable[[V, Scope], T], value: V, env: Mapping[str, str]) -> T:
        contexts: dict[str, JsonValue] = {
            **self._contexts,
            "env": {**self.env, **env},
            "steps": self.steps,
            "job": {"status": self.status},
        }
        try:
            return evaluator(value, Scope(contexts, self.status, self._hash_files))
        except ExpressionError as error:
            raise JobError(f"An expression cannot be evaluated: {error}") from error

    def _hash_files(self, patterns: list[str]) -> str:
        return files.hash_files(self.actual.workspace, [self._pattern(each) for each in patterns])


def checked(rule: Callable[[V], T], value: V) -> T:
    """Validates an expression's value by the rule that `flopgate check` has for a written one."""
    try:
        return rule(value)
    except ValueError as error:
        raise JobError(str(error)) from error


def _github_context(context: JobContext, side: Side, seen: JobFolders) -> dict[str, JsonValue]:
    github = side_github_context(context.task, side)
    github["workspace"] = str(seen.workspace)
    github["event_path"] = str(seen.steps / _EVENT_FILE)
    return github


def _runner_context(context: JobContext, seen: JobFolders) -> dict[str, str]:
    return {
        "name": context.machine.config.name,
        "os": OS,
        "arch": ARCH,
        "environment": "self-hosted",
        "temp": str(seen.temp),
        "tool_cache": str(seen.tool_cache),
    }


def _flopgate_variables(context: JobContext, side: Side, commit: str) -> dict[str, str]:
    variables = {
        "FLOPGATE_SHA": commit,
        "FLOPGATE_BASE_SHA": context.task.base_sha,
        "FLOPGATE_JOB": context.task.name,
        "FLOPGATE_GPUS": ",".join(gpu.id for gpu in context.assignment.gpus),
    }
    if context.job.benchmark or side.name != "head":
        variables["FLOPGATE_SIDE"] = side.name
    if context.job.shards:
        shard = context.task.shard  # Chosen tests are the only shard of their leg.
        variables["FLOPGATE_SHARD"] = str(shard.number if shard else 1)
        variables["FLOPGATE_SHARD_COUNT"] = str(shard.count if shard else 1)
    return variables
