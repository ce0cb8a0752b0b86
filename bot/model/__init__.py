"""The values that every layer shares: subjects, runs, attempts, decisions and checks.

They are frozen and do no input or output. Those that derive from `Value` are stored as JSON, so a
new field needs a default and a renamed one needs `renamed`. Times are seconds since the epoch.
"""

from bot.model.actions import (
    RUNNER_PREFIX,
    ActionsJob,
    CommitChecks,
    Dispatch,
    JitRunner,
    OtherCheck,
    Rerun,
    WorkflowRun,
)
from bot.model.base import Inputs, Value
from bot.model.checks import Button, CheckReport
from bot.model.commands import CommandEvent, CommandResponse
from bot.model.decisions import (
    Decision,
    Enqueue,
    JobState,
    JobStatus,
    JobSummary,
    PlannedJob,
    RecordResult,
    ServedRef,
    Snapshot,
    Start,
    StartWorkflow,
    Stop,
    Verdict,
    Watch,
)
from bot.model.runs import (
    Attempt,
    Commit,
    Dependencies,
    JobRef,
    NeedsStatus,
    Override,
    Pause,
    Phase,
    PinnedTimes,
    Run,
    Runner,
    RunOptions,
    RunSpec,
)
from bot.model.served_runs import ActionsConfig, LabelSet, LivePull, ServedJob, ServedRun
from bot.model.subjects import (
    TAGS,
    CachedRead,
    Comment,
    EventKind,
    PullRequest,
    PullRequestSubject,
    PullState,
    RateLimit,
    RefEvent,
    RefSubject,
    Repository,
    Role,
    Subject,
)
