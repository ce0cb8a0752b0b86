"""Which parts of a job's set-up come out the same before the job has secrets and a folder."""

from bot.pipeline.expressions.analysis import (
    ContextPath,
    calls,
    expressions_in,
    overlaps,
    references,
)
from bot.pipeline.spec import CacheSpec
from bot.protocol import Task

_UNKNOWN: list[ContextPath] = [
    ("secrets",),
    *(("github", key) for key in ("workspace", "event_path")),
    *(("runner", key) for key in ("temp", "tool_cache")),
]


def is_known(task: Task, value: str | CacheSpec) -> bool:
    """Whether its expressions read nothing that is unknown, directly or by way of `env`."""
    paths = references(value)
    for layer in (task.job.env, task.env):
        read = [text for name, text in layer.items() if overlaps(paths, [("env", name.lower())])]
        paths |= references([*read])
    return not overlaps(paths, _UNKNOWN)


def needs_bare_checkout(task: Task) -> bool:
    """Whether something reads the workspace before artifacts and caches are restored into it."""
    job = task.job
    expressions = expressions_in([task.env, job.env, job.container])
    hashes = any(c.function.name == "hashFiles" for each in expressions for c in calls(each.tree))
    return hashes or bool(job.benchmark or (job.container and job.container.dockerfile))
