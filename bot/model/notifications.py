"""Notifications: the events, their messages, and what was last announced of a branch."""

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


class BranchStatus(Value):
    """What was last announced of the default branch or a schedule, and the runs behind that."""

    announced: list[str] = Field(default_factory=list)
    """The jobs that last kept the announced break going. Empty once it has healed."""
    failed_at: float = 0
    """When the latest run began in which one of them failed."""
    changes: int = 0
    """How often it has broken or healed."""
    run_ids: list[int] = Field(default_factory=list)
    """The last green run and those of the unhealed failures, which are loaded however old."""
    unhealed: list[str] = Field(default_factory=list)
    """The identities of the jobs whose failures in those runs still count."""
