"""The input and the output of a decision: a snapshot, and each job's status and action."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from pydantic import Field

from bot.model.actions import CommitChecks, Dispatch, OtherCheck, WorkflowRun
from bot.model.base import Value
from bot.model.runs import Attempt, Dependencies, JobRef, Pause
from bot.model.served_runs import ActionsConfig, ServedRun
from bot.model.subjects import PullRequest, RefEvent, RefSubject, Subject
from bot.pipeline.job import JobKind
from bot.protocol import Purpose, Result, Task


@dataclass(frozen=True)
class Snapshot:
    """What one reconcile knows of its subject, apart from the run and its attempts."""

    subject: Subject
    pull: PullRequest | None = None
    trusted: bool = False
    approved_by: str | None = None
    cooldown_until: float = 0
    pause: Pause = field(default_factory=Pause)
    other_checks: list[OtherCheck] = field(default_factory=list)
    other_runs: list[WorkflowRun] = field(default_factory=list)
    """The head's runs in Actions, but for those that Flopgate dispatched."""
    runs_forbidden: bool = False
    """The App may not read them."""
    workflow_runs: dict[str, WorkflowRun] = field(default_factory=dict)
    """The newest on `pull_request` for the head, by the workflow's file name."""
    commit_checks: CommitChecks | None = None
    """As they were read. The four above allow for the jobs that Flopgate refused."""
    actions: ActionsConfig | None = None
    served_runs: list[ServedRun] = field(default_factory=list)
    """The runs in Actions that test the head for this subject, oldest first."""
    notices: list[str] = field(default_factory=list)

    @property
    def ref_event(self) -> RefEvent | None:
        return self.subject.ref_event if isinstance(self.subject, RefSubject) else None


class JobState(StrEnum):
    """A job's state, in the order in which the check lists jobs."""

    FAILED = "failed"
    STUCK = "stuck"
    """The machines or the queue gave up on it."""
    HELD = "held"
    """Selected, but behind a closed gate or a missing approval."""
    CANCELLED = "cancelled"
    RUNNING = "running"
    QUEUED = "queued"
    WAITING = "waiting"
    BLOCKED = "blocked"
    """A job that it needs did not pass."""
    ALLOWED_FAILURE = "excused"
    """It failed, but `continue-on-error` or a maintainer accepts that."""
    PASSED = "passed"
    GATED_OFF = "off"
    """Behind a closed optional gate."""
    SKIPPED = "skipped"

    @property
    def pending(self) -> bool:
        return self in (JobState.RUNNING, JobState.QUEUED, JobState.WAITING)

    @property
    def accepted(self) -> bool:
        return self in (JobState.PASSED, JobState.ALLOWED_FAILURE)

    @property
    def left_out(self) -> bool:
        return self in (JobState.GATED_OFF, JobState.SKIPPED)

    @property
    def kept_out(self) -> bool:
        """Whether it would not run however long one waited, or whatever was run again."""
        return self.left_out or self is JobState.HELD


@dataclass(frozen=True)
class Watch:
    """The action that begins a `wait-for` job's attempt."""

    dependencies: Dependencies


@dataclass(frozen=True)
class _StartTask:
    task: Task
    dependencies: Dependencies
    outputs_from: dict[str, list[str]]
    uses_cooldown: bool


@dataclass(frozen=True)
class Enqueue(_StartTask):
    """The action that queues a task for a runner."""


@dataclass(frozen=True)
class StartWorkflow(_StartTask):
    """The action that hands a task to GitHub Actions."""

    dispatch: Dispatch


Start = Watch | Enqueue | StartWorkflow


@dataclass(frozen=True)
class Stop:
    """The action that ends an unfinished attempt."""

    result: Result
    fail_fast: bool = False


@dataclass(frozen=True)
class RecordResult:
    """The action that stores how a `wait-for` job has ended, while it goes on watching."""

    result: Result


@dataclass(frozen=True)
class JobStatus:
    """A job's state, the reason for it, and the action to take."""

    state: JobState
    reason: str
    attempt: Attempt | None = None
    action: Start | Stop | RecordResult | None = None
    missing_labels: tuple[str, ...] = ()
    changes_at: float | None = None
    """When to look again, even if nothing happens."""


@dataclass(frozen=True)
class ServedRef:
    """Where a row of the check is in Actions: a served job, or without an id its whole run."""

    subject_id: int
    job_id: int | None
    url: str


@dataclass(frozen=True)
class PlannedJob:
    """A job instance with its status: one row of the check."""

    key: str
    name: str
    job_id: str
    status: JobStatus
    needs: tuple[str, ...] = ()
    """Their keys."""
    history: Sequence[Attempt] = ()
    kind: JobKind = JobKind.STEPS
    purpose: Purpose = Purpose.VERDICT
    own_check: bool = False
    withdrawable: bool = False
    """Inputs in a command added it, and it came to no result. An override takes it out."""
    leg: str = ""
    """Its name without what inputs, a baseline or chosen tests add to it."""
    served: ServedRef | None = None
    computed: bool = False
    """It is a leg of a matrix that other jobs' outputs give."""

    @property
    def counted(self) -> bool:
        """Whether the verdict depends on it."""
        return self.purpose is Purpose.VERDICT

    @property
    def state(self) -> JobState:
        return self.status.state

    @property
    def ref(self) -> JobRef:
        return JobRef(self.key, self.name)


class JobSummary(Value):
    """A job as last decided, for its run's page."""

    name: str
    state: JobState
    reason: str
    counted: bool
    measured: bool
    key: str | None = None
    needs: list[str] = Field(default_factory=list)
    """The ids of jobs, not their legs, which two matrices would square."""
    voided: list["JobSummary"] = Field(default_factory=list)
    """In a branch's run: the results that a rerun has taken from this row, until it has one."""
    actions_url: str | None = None
    """A served job's page in Actions."""
    computed: bool = False
    """It is a leg of a matrix that other jobs' outputs give."""

    @classmethod
    def of(cls, job: PlannedJob) -> Self:
        result = job.status.attempt.result if job.status.attempt else None
        return cls(
            key=job.key,
            name=job.name,
            state=job.state,
            reason=job.status.reason,
            counted=job.counted,
            measured=bool(result and result.measurements),
            needs=list(dict.fromkeys(key.partition("\t")[0] for key in job.needs)),
            actions_url=job.served.url if job.served else None,
            computed=job.computed,
        )

    @property
    def job_id(self) -> str:
        """What the legs of a matrix share. For a served job, its workflow."""
        return self.ref.key.partition("\t")[0]

    @property
    def ref(self) -> JobRef:
        return JobRef(self.key or self.name, self.name)


class Verdict(StrEnum):
    """The rows of the verdict table, worst first."""

    INVALID = "invalid"
    FAILED = "failed"
    INTERNAL_ERROR = "internal_error"
    HELD = "held"
    RUNNING = "running"
    QUEUED = "queued"
    STUCK = "stuck"
    CANCELLED = "cancelled"
    PASSED = "passed"

    @property
    def completed(self) -> bool:
        return self not in (Verdict.RUNNING, Verdict.QUEUED)


@dataclass(frozen=True)
class Decision:
    """A run's verdict, its jobs, and what is to be done."""

    verdict: Verdict
    jobs: list[PlannedJob]
    to_cancel: list[Attempt]
    """Unfinished attempts that are no longer wanted."""
