"""Runs, their attempts, and the runners that take them."""

from enum import StrEnum
from typing import Literal, NamedTuple

from pydantic import Field

from bot.model.actions import Dispatch, JitRunner, Rerun
from bot.model.base import Inputs, Value
from bot.protocol import ArtifactRef, Gpu, Offer, Outcome, Result, Task

MACHINE_RETRIES = 2


class JobRef(NamedTuple):
    """A job's key and name. Rows of the first release have only the name."""

    key: str
    name: str


class Commit(Value):
    """A commit, with the branch or tag by which people know it."""

    sha: str
    label: str


class Override(Value):
    """A maintainer's acceptance of a job's failure, for one commit."""

    by: str
    reason: str
    withdraws: bool = False
    """It was given for a job without a result, which it takes out of the run."""


class RunSpec(Value):
    """A run's fixed inputs: its commits, its diff and its pipeline files."""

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

    def has_jobs_of(self, other: "RunSpec") -> bool:
        """Whether both run the same jobs on the same commit, for the same base branch."""
        same_file = (self.head_file or self.base_file) == (other.head_file or other.base_file)
        return same_file and (self.head_sha, self.base_branch) == (
            other.head_sha,
            other.base_branch,
        )


class RunOptions(Value):
    """What commands have added to a run."""

    variants: list[Inputs] = Field(default_factory=list)
    chosen_tests: list[list[str]] = Field(default_factory=list)
    overrides: dict[str, Override] = Field(default_factory=dict)

    def override_of(self, job: JobRef) -> Override | None:
        return self.overrides.get(job.key) or self.overrides.get(job.name)


class Run(Value):
    """One execution of the pipeline, for one commit of a subject."""

    id: int
    subject_id: int
    spec: RunSpec
    options: RunOptions = RunOptions()
    autofix_note: str | None = None
    """What became of a job's changes, once that is settled."""


class PinnedTimes(Value):
    """A summary of the test times of one leg, as they were when a run began."""

    id: int
    job_id: str
    leg_key: str
    seconds: float
    longest: float


class Phase(StrEnum):
    """The state of an attempt."""

    WATCHING = "watching"
    """A `wait-for` job, which no runner takes."""
    DISPATCHED = "dispatched"
    """A `workflow` job, which Actions runs."""
    QUEUED = "queued"
    PENDING = "pending"
    """It waits in a cluster's own queue."""
    RUNNING = "running"
    DONE = "done"


NeedsStatus = Literal["success", "failure", "cancelled", "skipped"]


class Dependencies(Value):
    """What an attempt was started with, beyond its commit and its job's definition."""

    attempts: str
    """A digest of the attempts of its needs."""
    values: str
    """A digest of what it was told: its needs' results and outputs, its matrix, the labels."""
    status: NeedsStatus = "success"
    unsuccessful: dict[str, str] = Field(default_factory=dict)
    """The results of the needs that did not succeed."""


class Attempt(Value):
    """One try of a job. All that is stored of a job is its attempts."""

    id: str
    run_id: int
    job: str
    """The job's name when it was tried."""
    number: int
    phase: Phase
    created_at: float
    task: Task | None = None
    result: Result | None = None
    is_reset: bool = False
    """A rerun or a closed gate has voided it, so that the job can start afresh."""
    runner: str | None = None
    node: str | None = None
    """Where a cluster ran it."""
    gpus: list[Gpu] = Field(default_factory=list)
    started_at: float | None = None
    released_at: float | None = None
    """When it gave back its GPUs and its slot, if that was before its result."""
    finished_at: float | None = None
    artifact: ArtifactRef | None = None
    estimate: str | None = None
    """While it is queued: its place and estimate, or why no runner matches or it is pending."""
    reused_from: str | None = None
    """The attempt that really ran, and has the log."""
    dispatch: Dispatch | None = None
    reruns: list[Rerun] | None = None
    """None until they are worked out."""
    job_key: str | None = None
    dependencies: Dependencies | None = None
    outputs_from: dict[str, list[str]] | None = None
    """By need, the attempts whose outputs are too large to be copied into the task."""
    fail_fast: bool = False
    """It was cancelled because another leg failed."""
    jit_runner: JitRunner | None = None
    in_actions: bool = False
    """Its workflow may be running, or its just-in-time runner may be registered."""

    @property
    def ref(self) -> JobRef:
        return JobRef(self.job_key or self.job, self.job)

    @property
    def outcome(self) -> Outcome | None:
        return self.result.outcome if self.result else None

    @property
    def is_active(self) -> bool:
        """Whether there is work to stop. A `wait-for` job goes on watching after it has ended."""
        return self.phase not in (Phase.DONE, Phase.WATCHING)

    @property
    def declined(self) -> bool:
        return self.result is not None and self.result.declined

    @property
    def gpu_models(self) -> list[str]:
        return sorted(gpu.name for gpu in self.gpus)

    @property
    def failed(self) -> bool:
        """Whether the commit itself was found at fault."""
        faults = (Outcome.FAILED, Outcome.TIMED_OUT, Outcome.REGRESSED, Outcome.CONFLICT)
        return self.outcome in faults

    @property
    def conclusive(self) -> bool:
        return self.failed or self.outcome is Outcome.PASSED

    def has_values_of(self, other: Dependencies | None) -> bool:
        """Whether it had the same input values, so that another outcome means that it is flaky."""
        return not (self.dependencies and other) or self.dependencies.values == other.values

    @property
    def startup_failed(self) -> bool:
        """Its workflow failed though none of its jobs did, which says nothing of the tests."""
        jobs_failed = self.dispatch is None or self.dispatch.conclusion == "failure"
        return self.outcome is Outcome.FAILED and not jobs_failed


class Runner(Value):
    """A registered runner."""

    id: int
    name: str
    repositories: list[str]
    """Globs of the repositories whose jobs it may take."""
    offer: Offer | None = None
    seen_at: float | None = None


class Pause(Value):
    """An operator's pause of a repository's CI."""

    reason: str | None = None
    """None while the repository is not paused."""
    since: float = 0
    """When it was last paused or resumed."""
