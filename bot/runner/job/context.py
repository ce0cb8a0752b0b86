"""The assignment, machine and services that all sides of one job share."""

import time
from dataclasses import dataclass

from pydantic import JsonValue

from bot.pipeline.spec import JobSpec
from bot.protocol import Assignment, Side, Task
from bot.runner.git.checkout import GitMirror
from bot.runner.job.services import JobServices
from bot.runner.machine.resources import MachineResources


@dataclass(frozen=True)
class JobContext:
    assignment: Assignment
    machine: MachineResources
    services: JobServices
    deadline: float
    """When the job times out, by `time.monotonic`."""

    @property
    def task(self) -> Task:
        return self.assignment.task

    @property
    def job(self) -> JobSpec:
        return self.task.job

    @property
    def mirror(self) -> GitMirror:
        return self.machine.mirror(self.task.repository_id)

    @property
    def grace_seconds(self) -> float:
        config, wanted = self.machine.config, self.job.grace_seconds
        if wanted is None:
            return config.grace_seconds
        return min(wanted, config.longest_grace_seconds)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


def github_context(task: Task) -> dict[str, JsonValue]:
    given = task.contexts.get("github")
    return dict(given) if isinstance(given, dict) else {}


def side_github_context(task: Task, side: Side) -> dict[str, JsonValue]:
    github = github_context(task)
    if side.name != "head" or "sha" not in github:
        github["sha"] = side.sha
    return github
