"""The messages between server and runner. docs/runner-protocol.md lists the routes.

Both sides ignore fields that they do not know. A field that a runner must not ignore is a
capability: a task lists those that it requires, and goes only to a runner that offers them.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeInt, field_serializer

from bot.pipeline.expressions import references
from bot.pipeline.expressions.analysis import ContextPath
from bot.pipeline.spec import Capability, DefaultsSpec, JobSpec
from bot.results import Comparison, Measurement
from bot.results.junit import MAX_REPORTED_TESTS, TestReport
from bot.results.model import CaseNoise

PREFIX = "/runner/v1"
CHECKSUM_HEADER = "X-Flopgate-Sha256"
MAX_LOG_BYTES = 64 * 2**20
MAX_LOG_CHUNK_BYTES = 2**20
LOG_ENDING_BYTES = 2 * 2**20
"""A log that is too long loses its middle, and keeps this much of its end."""
MAX_STEPS = 200
MAX_TIME_STAMPS = 1000
MAX_RESULT_BYTES = 24 * 2**20
MAX_ARCHIVE_BYTES = 20 * 2**30
MAX_SLOTS = 1024
MAX_LISTED_TESTS = 200_000
LONGEST_TEST_MILLISECONDS = 10**10
MAX_PREPARED_JOBS = 64
MAX_CACHE_NAME_CHARACTERS = 512
AVOID_NODE_SECONDS = 1800
STORE_IS_FULL = 424
"""The status for an archive that does not fit. Not 507: runners repeat a request after any 5xx."""

_YEAR_SECONDS = 366 * 86_400


class Message(BaseModel):
    model_config = ConfigDict(frozen=True)


class Gpu(Message):
    id: str
    name: str
    vendor: Literal["nvidia", "amd"] | None = None
    """None for a simulated one."""
    architectures: tuple[str, ...] = ()
    index: int | None = None
    """Its number in the vendor's visible-devices variable."""
    render_node: str | None = None
    peers: tuple[str, ...] = ()
    """All that it reaches by NVLink or xGMI, whether or not they are offered."""


class GpuHealth(Message):
    id: str
    state: Literal["ready", "occupied", "sick"]
    """`occupied`: a process that is not the runner's holds its memory. That is no fault."""
    detail: str = ""


class Health(Message):
    """The latest probe. A GPU that one of the runner's own jobs holds keeps its earlier state."""

    gpus: list[GpuHealth] = Field(default_factory=list)
    problem: str | None = None
    """Why the machine takes no job at all, such as a full disk, or that it is draining."""


class ClusterCapacity(Message):
    """The most that one job can get of a cluster, which chooses the nodes and GPUs itself."""

    name: str = Field(max_length=64)
    """`Slurm` or `Kubernetes`."""
    gpus: int = Field(ge=0, le=MAX_SLOTS)
    """On one node."""
    nodes: int = Field(1, ge=1)
    no_containers: str | None = None
    """Why it runs no containers."""


class Offer(Message):
    """What a runner has, sent with every request for work."""

    labels: list[str]
    gpus: list[Gpu] = Field(max_length=MAX_SLOTS)
    slots: int = Field(ge=0, le=MAX_SLOTS)
    containers: bool
    host_jobs: bool
    fork_host_jobs: bool
    holding: list[str]
    """Attempts that it still runs or cleans up. Any other of its attempts is gone."""
    health: Health = Health()
    links: dict[str, list[str]] = Field(default_factory=dict)
    """For each GPU, those that it reaches by NVLink or xGMI."""
    capabilities: list[str] = Field(default_factory=list)
    """What it can do beyond the first release's runners. See `Capability`."""
    actions_problem: str | None = None
    """Why it takes no Actions jobs for now, though it was started for them."""
    prepares: int = Field(0, ge=0, le=MAX_PREPARED_JOBS)
    """For how many queued jobs at once it would prepare a workspace."""
    cluster: ClusterCapacity | None = None
    """A provisioner lists no `gpus`, and its `slots` count pending jobs too."""


class ArtifactRef(Message):
    attempt_id: str
    job: str
    sha256: str


class Side(Message):
    """A commit to check out, and the artifacts that were built from it."""

    name: Literal["head", "base", "tag", "ref"]
    label: str
    """What people call it: `main`, `v1.2`."""
    sha: str
    artifacts: list[ArtifactRef] = Field(default_factory=list)
    fails: bool = False
    """Whether a regression against this baseline fails the job."""
    unavailable: str | None = None
    """Why this baseline cannot be measured, where the server knows already."""


class Purpose(StrEnum):
    """Why a job is run."""

    VERDICT = "verdict"
    BASELINE_BUILD = "baseline_build"
    """It builds the artifacts that a benchmark needs of a baseline."""
    CHOSEN_TESTS = "chosen_tests"
    """It runs the tests that `/rerun-test` named."""


def _first_release_purpose(task: dict[str, Any]) -> Purpose:
    """The purpose of a task that was stored before tasks named theirs."""
    if task["side"].name != "head":
        return Purpose.BASELINE_BUILD
    return Purpose.CHOSEN_TESTS if task["chosen_tests"] else Purpose.VERDICT


class ActionsTask(Message):
    """The registration of GitHub's runner program, which then takes one job with these labels."""

    labels: list[str]
    group: str | None = None
    to_refuse: bool = False
    """It has no GPUs, and is only to end a job that may not run, with the reason in its log."""


class Shard(Message):
    """Which part of a leg's tests a task runs."""

    number: int
    """From 1."""
    count: int
    times_id: int | None = None
    """The stored times by which all shards of the leg split its tests."""


TestKey = Annotated[str, Field(pattern="^[0-9a-f]{12}$")]
"""A digest of one line of `shards.list`."""
Milliseconds = Annotated[int, Field(ge=0, le=LONGEST_TEST_MILLISECONDS)]


class TestHistory(Message):
    """What a shard goes by. The times decide which tests it has; the rest only their order."""

    __test__ = False  # pytest would go by its name.

    times: dict[TestKey, Milliseconds] = Field(default_factory=dict)
    failed: list[TestKey] = Field(default_factory=list)
    """On the pull request's last commit."""
    changed: list[str] = Field(default_factory=list)


class ShardReport(Message):
    """How a shard has split the list."""

    split: str = Field(max_length=64)
    """A digest of every shard's tests."""
    listed: NonNegativeInt
    failed: list[TestKey] = Field(default_factory=list, max_length=MAX_REPORTED_TESTS)
    times: dict[TestKey, Milliseconds | None] = Field(
        default_factory=dict, max_length=MAX_LISTED_TESTS
    )
    """Every listed test, with its time if this shard took it. They are not stored with a result."""


class Task(Message):
    """One leg of a job, as it is stored in the queue and sent to a runner. It holds no secret."""

    spec_version: Literal[1] = 1
    requires: tuple[Capability, ...] = ()
    """A release that lacks one of these cannot read the task, rather than running a part of it."""
    name: str
    job: JobSpec
    env: dict[str, str]
    defaults: DefaultsSpec
    contexts: dict[str, JsonValue]
    """`github`, `inputs`, `matrix`, `strategy` and `needs`; the runner adds the rest."""
    repository_id: int
    clone_url: str
    fork: bool
    side: Side
    """What the steps run on: the head, or a baseline that this task builds artifacts for."""
    base_sha: str
    """With `checkout.merge`, the commit that is merged into the head. Empty if there is none."""
    baselines: list[Side] = Field(default_factory=list)
    chosen_tests: list[str] = Field(default_factory=list)
    purpose: Purpose = Field(default_factory=_first_release_purpose)
    runs_on: list[str]
    gpus: int | Literal["all"]
    timeout_seconds: float
    actions: ActionsTask | None = None
    """If set, the task has no steps of its own."""
    shard: Shard | None = None

    @property
    def references(self) -> set[ContextPath]:
        """The context paths that its expressions read, such as `("secrets", "token")`."""
        return references(self.job) | references(self.defaults) | references([*self.env.values()])

    @property
    def secret_names(self) -> list[str]:
        named = (path[1] for path in self.references if path[0] == "secrets" and path[1:])
        return sorted({name.upper() for name in named})

    @field_serializer("job")
    def _without_defaults(self, job: JobSpec) -> dict[str, JsonValue]:
        """The first release's runners refuse a key that they do not know, even an unused one."""
        return job.model_dump(mode="json", exclude_defaults=True)


class Assignment(Message):
    attempt_id: str
    token: str = Field(repr=False)
    """Authorises this attempt's routes, for as long as the lease lasts."""
    task: Task
    gpus: list[Gpu]
    secrets: dict[str, str] = Field(repr=False)
    withheld_secrets: list[str]
    """Named by the job, but unset or closed to forks. They are empty."""
    noise: list[CaseNoise] = Field(default_factory=list)
    """What earlier runs of a benchmark on these GPU models showed."""
    test_history: TestHistory = TestHistory()


class Preparing(Message):
    attempts: list[str] = Field(max_length=MAX_PREPARED_JOBS)
    """The queued attempts that a runner has prepared, or has begun to."""


class Preparations(Message):
    """The queued attempts that a runner is to prepare. They stay free to start anywhere."""

    keep: list[str]
    new: dict[str, Task]


class GitToken(Message):
    token: str = Field(repr=False)


class Platform(Message):
    """As GitHub names it: `linux` and `x64`."""

    os: str
    architecture: str


class ActionsRelease(Message):
    """The version of GitHub's runner program that GitHub names for a platform."""

    url: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    token: str | None = Field(None, repr=False)
    """Enterprise Server asks for it on the download."""


class JitConfig(Message):
    """The credentials of a just-in-time runner."""

    encoded: str = Field(repr=False)


class JobOrigin(Message):
    """What GitHub's runner program tells its job-started hook of the job that it has taken."""

    repository_id: int = Field(gt=0, lt=2**63)
    run_id: int = Field(gt=0, lt=2**63)
    run_attempt: int = Field(gt=0, lt=2**31)
    action: str | None = None
    pull_number: int | None = Field(None, gt=0, lt=2**31)
    sha: str | None = None
    """The head of the event's pull request, or of the run that a `workflow_run` follows."""
    source_event: str | None = None
    """The event of the run that a `workflow_run` follows."""


class Admission(Message):
    """The server's answer to the job-started hook."""

    state: Literal["admitted", "refused", "machine_fault"]
    """`machine_fault`: it is refused through no fault of its own, as for want of GPUs here."""
    reason: str = ""


class ImagePin(Message):
    image: str
    digest: str | None
    """A reference by digest. Sent as None it only asks; answered as None nothing is pinned."""


class CacheSearch(Message):
    paths: str
    """A digest of the cache's paths. Only a cache of the same paths is found."""
    prefixes: list[str]


class CacheMatch(Message):
    name: str | None
    """The cache's key as the job that saved it wrote it; None if no cache matches."""


class LogOffset(Message):
    size: int
    store_is_full: bool = False


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    REGRESSED = "regressed"
    CONFLICT = "conflict"
    CANCELLED = "cancelled"
    MACHINE_FAULT = "machine_fault"
    """Not the commit's doing, so the job is tried again."""


class Annotation(Message):
    level: Literal["notice", "warning", "failure"]
    message: str
    title: str | None = None
    path: str | None = None
    line: int | None = None


class BaselineReport(Message):
    side: Side
    comparison: Comparison
    """Where `side.unavailable` is set, it holds the head's figures alone."""
    note: str | None = None
    """Why the sides did not take turns, though the job asked for that."""
    causes: dict[str, list[str]] = Field(default_factory=dict)
    """By regressed case: what differs between the sides' profiles."""


class ChangedFile(Message):
    path: str
    mode: Literal["100644", "100755", "120000"]
    content_base64: str | None
    """None for a deleted file."""


class Changes(Message):
    patch: str
    files: list[ChangedFile]


StepOutcome = Literal["passed", "failed", "excused", "cancelled"]


class Step(Message):
    """A step that ran, or the runner's own work before them, such as the checkout."""

    name: str
    outcome: StepOutcome
    offset: NonNegativeInt
    """Where its part of the log begins."""
    seconds: float = Field(ge=0, le=_YEAR_SECONDS)


class GpuUse(Message):
    """The GPU time of one step, estimated from samples."""

    step: str = Field(max_length=255)
    """Empty for the time outside any step, and for an Actions job."""
    seconds: float = Field(ge=0.001, le=MAX_SLOTS * _YEAR_SECONDS)
    idle_seconds: float = Field(ge=0, le=MAX_SLOTS * _YEAR_SECONDS)


class LogTimes(Message):
    """When a log was written: from each offset on, so many seconds after the claim."""

    offsets: list[NonNegativeInt] = Field(max_length=MAX_TIME_STAMPS)
    seconds: list[Annotated[int, Field(ge=0, le=_YEAR_SECONDS)]] = Field(max_length=MAX_TIME_STAMPS)
    size: NonNegativeInt
    """All that the job wrote. Offsets count what was then cut from the log, too."""


class Result(Message):
    """The end of an attempt. Sending it confirms that nothing of the job is left running."""

    outcome: Outcome
    reason: str = ""
    log_tail: str = ""
    outputs: dict[str, str] = Field(default_factory=dict)
    annotations: list[Annotation] = Field(default_factory=list, fail_fast=True)
    summary: str = ""
    baselines: list[BaselineReport] = Field(default_factory=list, fail_fast=True)
    measurements: list[Measurement] = Field(default_factory=list, fail_fast=True)
    """The head's median for each case and metric."""
    changes: Changes | None = None
    tests: TestReport | None = None
    shard: ShardReport | None = None
    health: Health | None = None
    """The probe after the job, or the one before it that kept it from starting."""
    declined: bool = False
    """No step ran, because the probe before the job failed. That uses up no retry."""
    steps: list[Step] = Field(default_factory=list, max_length=MAX_STEPS)
    log_times: LogTimes | None = None
    gpu_use: list[GpuUse] = Field(default_factory=list, max_length=MAX_STEPS + 1)

    def requiring(self, outputs: Iterable[str]) -> "Result":
        """A failure if one of these was dropped, since its readers would take it for empty."""
        lost = [name for name in outputs if name not in self.outputs]
        if self.outcome is not Outcome.PASSED or not lost:
            return self
        reason = f"The output {lost[0]} cannot be handed on: it is too large, or holds a secret."
        return self.model_copy(update={"outcome": Outcome.FAILED, "reason": reason})


class ClusterJob(Message):
    """An attempt's job in a cluster."""

    attempt_id: str
    name: str = Field(max_length=255)
    """What the cluster calls it. Empty if it refused the job."""
    state: Literal["pending", "running", "ended"]
    reason: str = ""
    """Why it is pending, in the cluster's words, or a sentence on how it ended."""
    outcome: Literal[Outcome.MACHINE_FAULT, Outcome.FAILED, Outcome.TIMED_OUT] = (
        Outcome.MACHINE_FAULT
    )
    """What its end means if its runner has sent no result. Only a runner can pass an attempt."""
    declined: bool = False
    """The cluster cannot take it for now. That uses up no retry."""
    sick_node: str | None = Field(None, max_length=253)
    """The node that could not start its runner."""


class ClusterReport(Message):
    """What a provisioner sends at each poll."""

    offer: Offer
    jobs: list[ClusterJob] | None
    """All of its jobs. None while it cannot tell: it is then given no more, and loses none."""
    wait_seconds: float = Field(0, ge=0, le=60)
    """How long the answer may wait for something to submit."""


class Submission(Message):
    attempt_id: str
    token: str = Field(repr=False)
    """Starts the attempt, once, and authorises nothing else."""
    task: Task
    avoided_nodes: list[str] = Field(default_factory=list)


class ClusterOrders(Message):
    """The answer to a provisioner's poll."""

    runner: str
    """The name that its token has."""
    submit: list[Submission]
    wanted: list[str]
    """The attempts that have not ended. The jobs of all others are to be removed."""


class Start(Message):
    """Where the cluster has put a one-shot runner."""

    token: str = Field(repr=False, min_length=32, max_length=128)
    """The attempt's token from now on. The runner makes it up, so that it can ask again."""
    node: str = Field(max_length=253, pattern="^[A-Za-z0-9_.-]+$")
    gpus: list[Gpu] = Field(max_length=MAX_SLOTS)
    problem: str | None = None
    """Why the node cannot run the job."""
