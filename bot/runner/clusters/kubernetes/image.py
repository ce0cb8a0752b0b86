"""The image of a job's pod, which is needed before there is a runner, a checkout or a secret."""

from contextlib import suppress
from typing import NoReturn

from pydantic import JsonValue

from bot.pipeline.container import image_name
from bot.pipeline.expressions import ExpressionError, Scope, render
from bot.pipeline.expressions.analysis import overlaps, references
from bot.pipeline.spec import ContainerSpec
from bot.protocol import Side, Task
from bot.runner.clusters.base import RefusedError
from bot.runner.job import known_ahead
from bot.runner.job.context import side_github_context

_NOT_KNOWN = "On Kubernetes the image cannot depend on `secrets`, `runner` or `hashFiles`."


def image_of(task: Task, container: ContainerSpec) -> str:
    """The runner fills in the expressions once more, and runs no step if it gets another."""
    template = container.image
    try:
        if container.dockerfile:
            raise ValueError("A cluster builds no `dockerfile`. Name an image in a registry.")
        if not known_ahead.is_known(task, template) or overlaps(
            references(template), [("runner",)]
        ):
            raise ValueError(_NOT_KNOWN)
        sides = task.side, *(each for each in task.baselines if not each.unavailable)
        images = {image_name(render(template, _scope(task, side))) for side in sides}
        if len(images) > 1:
            raise ValueError("On Kubernetes all sides of a benchmark must have the same image.")
    except (ValueError, ExpressionError) as error:
        raise RefusedError(str(error), jobs_fault=True) from error
    return images.pop()


def _scope(task: Task, side: Side) -> Scope:
    github = side_github_context(task, side)
    env: dict[str, JsonValue] = {}
    for layer in (task.env, task.job.env):
        scope = Scope({**task.contexts, "github": github, "env": dict(env)}, hash_files=_no_files)
        for name, template in layer.items():
            with suppress(ValueError, ExpressionError):  # Most likely the image does not read it.
                env[name] = render(template, scope)
    return Scope({**task.contexts, "github": github, "env": env}, hash_files=_no_files)


def _no_files(_patterns: list[str]) -> NoReturn:
    raise ValueError(_NOT_KNOWN)
