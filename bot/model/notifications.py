"""Notifications: the events, their messages, and what is known of a branch's jobs."""

from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import Field

from bot.model.base import Value
from bot.render import macro

MAX_ROWS = 10
MAX_CHARACTERS = 1700
"""Discord takes 2,000, and a page's address is still to come."""

Level = Literal["info", "success", "warning", "failure"]


class NotificationEvent(StrEnum):
    """What a destination can subscribe to."""

    DEFAULT_BRANCH = "default-branch"
    SCHEDULE = "schedule"
    BENCHMARK_STEP = "benchmark-step"
    NO_RUNNER = "no-runner"
    GPU_QUARANTINED = "gpu-quarantined"
    RUNNER_GONE = "runner-gone"
    STORE_FULL = "store-full"


DEFAULT_EVENTS = (NotificationEvent.DEFAULT_BRANCH, NotificationEvent.SCHEDULE)
SERVER_EVENTS = frozenset(
    {NotificationEvent.GPU_QUARANTINED, NotificationEvent.RUNNER_GONE, NotificationEvent.STORE_FULL}
)
"""These belong to no repository."""


class Message(Value):
    """The text of a notification."""

    level: Level
    title: str
    body: str
    page: str | None
    """The path of the server's page about it. Its address ends the body when that is sent."""

    @classmethod
    def of(cls, name: str, level: Level, page: str | None, /, **values: Any) -> Self:
        """From the macro of that name, whose first line is the title."""
        for rows in range(MAX_ROWS, 0, -1):
            text = macro("notifications.chat.j2", name, rows=rows, **values)
            if len(text) <= MAX_CHARACTERS:
                break
        title, _, body = text.partition("\n")
        return cls(level=level, title=title, body=body, page=page)


class JobResult(Value):
    """Whether a job failed, in the newest run that came to a result for it."""

    name: str
    job_id: str | None
    """None for a served job, which a run lists only if Actions started it."""
    failed: bool
    position: float
    """Its run's place in the history: a time, which is later for a newer commit."""


class BranchStatus(Value):
    """The results of the default branch's jobs, or a schedule's: of one run, or of all so far."""

    position: float = 0
    """That of the newest run."""
    results: dict[str, JobResult] = Field(default_factory=dict)
    left_out: frozenset[str] | None = None
    """The ids of the jobs of which that run may have left out a leg. None for all."""
    changes: int = 0
    """How often it has broken or healed."""
