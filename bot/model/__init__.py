"""The nouns of Flopgate. Times are seconds since the epoch."""

from bot.model.actions import ActionsJob, Dispatch, Rerun, WorkflowRun
from bot.model.acts import Act, Answer
from bot.model.base import Inputs, Value
from bot.model.checks import Button, CheckReport
from bot.model.decisions import (
    Decision,
    JobLine,
    JobState,
    JobStatus,
    OtherCheck,
    Snapshot,
    Standing,
    Start,
    Stop,
    Verdict,
)
from bot.model.runs import Attempt, Commit, Override, Pause, Phase, Pins, Run, Runner, Wishes
from bot.model.subjects import (
    Budget,
    Comment,
    Event,
    Memory,
    Origin,
    PullRequest,
    PullState,
    Repository,
    Role,
    Subject,
)

__all__ = [
    "Act",
    "ActionsJob",
    "Answer",
    "Attempt",
    "Budget",
    "Button",
    "CheckReport",
    "Comment",
    "Commit",
    "Decision",
    "Dispatch",
    "Event",
    "Inputs",
    "JobLine",
    "JobState",
    "JobStatus",
    "Memory",
    "Origin",
    "OtherCheck",
    "Override",
    "Pause",
    "Phase",
    "Pins",
    "PullRequest",
    "PullState",
    "Repository",
    "Rerun",
    "Role",
    "Run",
    "Runner",
    "Snapshot",
    "Standing",
    "Start",
    "Stop",
    "Subject",
    "Value",
    "Verdict",
    "Wishes",
    "WorkflowRun",
]
