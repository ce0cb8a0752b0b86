"""The nouns of Flopgate. Times are seconds since the epoch."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from bot.protocol import Annotation, ArtifactRef, Gpu, Offer, Outcome, Result, Task

Inputs = dict[str, str | bool]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Repository(Value):
    id: int
    full_name: str
    installation_id: int
    default_branch: str
    clone_url: str
    private: bool = True

    @property
    def owner(self) -> str:
        return self.full_name.partition("/")[0]


class Budget(Value):
    """An installation's hourly allowance of requests, as GitHub last stated it."""

    limit: int
    remaining: int
    resets_at: float

    def share_left(self, now: float) -> float:
        return 1 if now >= self.resets_at else self.remaining / max(1, self.limit)


class Event(StrEnum):
    """The kinds of subject, named as `github.event_name` names them."""

    PULL_REQUEST = "pull_request"
    MERGE_GROUP = "merge_group"
    PUSH = "push"
    SCHEDULE = "schedule"
    MANUAL = "workflow_dispatch"

    @property
    def guards_merging(self) -> bool:
        return self in (Event.PULL_REQUEST, Event.MERGE_GROUP)


class PullState(Value):
    """What of a pull request decides which jobs run."""

    head_sha: str
    base_branch: str
    open: bool
    draft: bool
    labels: frozenset[str]
    """Case-folded, as GitHub compares them."""

    def falls_short_of(self, hint: "PullState") -> bool:
        """Whether believing this read rather than the hint could cancel or skip work."""
        return (
            (self.head_sha, self.base_branch) != (hint.head_sha, hint.base_branch)
            or (hint.open and not self.open)
            or (self.draft and not hint.draft)
            or not self.labels >= hint.labels
        )


class PullRequest(Value):
    number: int
    state: PullState
    title: str
    body: str
    author: str
    label_names: list[str]
    head_branch: str
    head_repository: str | None
    """None once a fork is deleted."""
    fork: bool
    updated_at: float


class Comment(Value):
    id: int
    issue: int
    author: str
    by_bot: bool
    body: str
    created_at: float
    updated_at: float


class Origin(Value):
    """Where a subject that is no pull request comes from."""

    branch: str
    sha: str
    before: str | None = None
    base_branch: str | None = None
    actor: str = ""
    schedule: int | None = None
    """The place of its entry in `on.schedule`."""
    inputs: Inputs = Field(default_factory=dict)
    jobs: list[str] | None = None


class Role(Value):
    writes: bool
    maintains: bool


class Memory(Value):
    """What a reconcile read from GitHub, for the next ones to go by while only jobs move."""

    news: int
    read_at: float
    pull: PullRequest | None
    default_tip: str | None
    roles: dict[str, Role]


class Subject(Value):
    id: int
    repository: Repository
    event: Event
    key: str
    created_at: float
    origin: Origin | None = None
    hint: PullState | None = None
    """The last word on a pull request, from an event or a read."""
    hint_at: float = 0
    """The pull request's `updated_at` in that word."""
    head_since: float | None = None
    """Since when every event and every read has named the hint's head."""
    doubted_since: float | None = None
    doubts: int = 0
    """How many reads in a row have been doubted."""
    news: int = 0
    """How often something other than its own jobs has woken it."""
    memory: Memory | None = None

    def doubts_read(self, pull: PullRequest) -> bool:
        """Whether the read may lag: it is not provably newer than the hint, or could undo work."""
        if self.hint is None or pull.state == self.hint:
            return False
        return pull.updated_at <= self.hint_at or pull.state.falls_short_of(self.hint)


class Act(Value):
    """Something a person did. It is stored under its key, and applied once."""

    key: str
    source: Literal["comment", "label", "button"]
    actor: str
    words: list[str]
    """A command and its arguments, a label's name, or a button's identifier."""
    stamped_at: float
    """By GitHub's clock, in whole seconds."""
    received_at: float
    sha: str | None = None
    """The head at which a label was put on, or the commit of a clicked check."""
    comment_id: int | None = None


class Answer(Value):
    reaction: Literal["+1", "confused"] | None = None
    reply: str | None = None
    topic: str = ""
    """Refusals of one topic are not repeated to the same person."""


class Commit(Value):
    sha: str
    label: str


class Override(Value):
    by: str
    reason: str


class Pins(Value):
    """What a run is fixed to when it is made."""

    head_sha: str
    base_branch: str
    base_tip: str
    merge_base: str
    changed: list[str] | None
    """None if the diff is unknown."""
    fork: bool = False
    base_file: bytes | None = None
    head_file: bytes | None = None
    """Never a fork's."""
    baselines: dict[str, Commit | None] = Field(default_factory=dict)
    """Tags and refs that benchmarks compare with, by `kind:value`; None if there is none."""


class Wishes(Value):
    """What commands have added to a run."""

    variants: list[Inputs] = Field(default_factory=list)
    chosen_tests: list[list[str]] = Field(default_factory=list)
    overrides: dict[str, Override] = Field(default_factory=dict)


class Run(Value):
    id: int
    subject_id: int
    pins: Pins
    wishes: Wishes = Wishes()
    autofix_note: str | None = None
    """What became of a job's changes, once that is settled."""


class Phase(StrEnum):
    WATCHING = "watching"
    """A `wait-for` job, which no runner takes."""
    DISPATCHED = "dispatched"
    """A `workflow` job, which Actions runs."""
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"


class WorkflowRun(Value):
    """A run in Actions, at its latest attempt."""

    id: int
    workflow: str
    number: int
    attempt: int
    conclusion: str | None
    url: str
    actor: str
    started_at: float


class ActionsJob(Value):
    name: str
    state: str
    """Its conclusion, or until then its status."""
    finished: bool
    url: str

    @property
    def failed(self) -> bool:
        return self.state in ("failure", "timed_out")


class Dispatch(Value):
    """What a `workflow` job's attempt asks of Actions, and how far that has come."""

    workflow: str
    ref: str
    inputs: dict[str, str]
    junit: list[str]
    results: list[str]
    run_id: int | None = None
    """Known from the start where the attempt reruns the failed jobs of an earlier one."""
    run_attempt: int = 1
    sent_at: float | None = None
    after_number: int = 0
    """The number of the workflow's newest run just before the request."""
    accepted: bool = False
    """GitHub answered the request, perhaps without naming the run."""
    confirmed: bool = False
    """That attempt of that run has been started, and is this one's."""
    url: str | None = None
    jobs: list[ActionsJob] = Field(default_factory=list)
    conclusion: str | None = None
    artifacts: list[int] = Field(default_factory=list)
    """Those that the run had when it last ended."""
    cancelled_at: float | None = None


class Rerun(Value):
    """A run on `pull_request` that a `wait-for` job still has to run again."""

    run: WorkflowRun
    missed_gate: bool
    """It began before the gate's labels were on."""
    not_before: float


class Attempt(Value):
    id: str
    run_id: int
    job: str
    number: int
    phase: Phase
    created_at: float
    task: Task | None = None
    result: Result | None = None
    dismissed: bool = False
    """A rerun or a closed gate has set it aside, so that the job can start afresh."""
    runner: str | None = None
    gpus: list[Gpu] = Field(default_factory=list)
    started_at: float | None = None
    finished_at: float | None = None
    artifact: ArtifactRef | None = None
    outlook: str | None = None
    """While it is queued: its place and estimate, or why no runner matches."""
    reused_from: str | None = None
    """The attempt that really ran, and has the log."""
    dispatch: Dispatch | None = None
    reruns: list[Rerun] | None = None
    """None until they are worked out."""

    @property
    def outcome(self) -> Outcome | None:
        return self.result.outcome if self.result else None

    @property
    def gpu_models(self) -> list[str]:
        return sorted(gpu.name for gpu in self.gpus)

    @property
    def failed(self) -> bool:
        """Whether the commit itself was found at fault."""
        faults = (Outcome.FAILED, Outcome.TIMED_OUT, Outcome.REGRESSED, Outcome.CONFLICT)
        return self.outcome in faults

    @property
    def misfired(self) -> bool:
        """Its workflow failed though none of its jobs did, which says nothing of the tests."""
        jobs_failed = self.dispatch is None or self.dispatch.conclusion == "failure"
        return self.outcome is Outcome.FAILED and not jobs_failed


class Runner(Value):
    id: int
    name: str
    repositories: list[str]
    """Globs of the repositories whose jobs it may take."""
    offer: Offer | None = None
    seen_at: float | None = None


class Pause(Value):
    reason: str | None = None
    """None while the repository is not paused."""
    since: float = 0
    """When it was last paused or resumed."""


class OtherCheck(Value):
    name: str
    state: Literal["pending", "passed", "skipped", "failed"]


@dataclass(frozen=True)
class Snapshot:
    """The world as one reconcile sees it."""

    subject: Subject
    pull: PullRequest | None = None
    trusted: bool = False
    approved_by: str | None = None
    cooldown_until: float = 0
    pause: Pause = field(default_factory=Pause)
    other_checks: list[OtherCheck] = field(default_factory=list)
    workflow_runs: dict[str, WorkflowRun] = field(default_factory=dict)
    """The newest on `pull_request` for the head, by the workflow's file name."""
    notices: list[str] = field(default_factory=list)


class JobState(StrEnum):
    """In the order in which the check lists jobs."""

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
    EXCUSED = "excused"
    """It failed, but `continue-on-error` or a maintainer accepts that."""
    PASSED = "passed"
    OFF = "off"
    """Behind a closed optional gate."""
    SKIPPED = "skipped"

    @property
    def pending(self) -> bool:
        return self in (JobState.RUNNING, JobState.QUEUED, JobState.WAITING)

    @property
    def accepted(self) -> bool:
        return self in (JobState.PASSED, JobState.EXCUSED)

    @property
    def left_out(self) -> bool:
        return self in (JobState.OFF, JobState.SKIPPED)


@dataclass(frozen=True)
class Start:
    """Queue a task; without one, begin to watch other checks."""

    task: Task | None
    metered: bool = False
    """Whether it uses up its author's cooldown."""
    dispatch: Dispatch | None = None
    """Set where Actions runs the task, and no runner."""


@dataclass(frozen=True)
class Stop:
    result: Result


@dataclass(frozen=True)
class Standing:
    """Where a job stands, why, and what is to be done about it."""

    state: JobState
    reason: str
    attempt: Attempt | None = None
    order: Start | Stop | None = None
    missing_labels: tuple[str, ...] = ()
    changes_at: float | None = None
    """When to look again, even if nothing happens."""


@dataclass(frozen=True)
class JobStatus:
    name: str
    job_id: str
    standing: Standing
    needs: tuple[str, ...] = ()
    counted: bool = True
    """False for baseline builds and chosen tests, which never decide the verdict."""
    own_check: bool = False
    builds_baseline: bool = False
    leg: str = ""
    """Its name without what inputs, a baseline or chosen tests add to it."""

    @property
    def state(self) -> JobState:
        return self.standing.state


class JobLine(Value):
    """A job as last decided, for its run's page."""

    name: str
    state: JobState
    reason: str
    counted: bool
    measured: bool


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
    verdict: Verdict
    jobs: list[JobStatus]
    withdrawn: list[Attempt]
    """Unfinished attempts that are no longer wanted."""


class Button(Value):
    identifier: str
    label: str
    description: str


class CheckReport(Value):
    """A check, ready to send."""

    name: str
    verdict: Verdict
    title: str
    summary: str
    annotations: list[Annotation] = Field(default_factory=list)
    buttons: list[Button] = Field(default_factory=list)
    details_url: str | None = None
    in_flux: bool = False
    """Jobs are still going, so a change of wording alone can wait."""
