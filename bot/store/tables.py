"""The tables. A change here needs a migration; a test holds the two together."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    MetaData,
    Table,
    UniqueConstraint,
    false,
)

from bot.model import (
    ActionsConfig,
    ActionsJob,
    CachedRead,
    CheckReport,
    CommandEvent,
    CommandResponse,
    Dependencies,
    Dispatch,
    JitRunner,
    JobSummary,
    LivePull,
    PullState,
    RateLimit,
    RefEvent,
    Rerun,
    RunOptions,
    RunSpec,
    WorkflowRun,
)
from bot.model.bisections import BisectionPlan, Trial
from bot.model.gpu_records import AvoidedNode, GpuRecord
from bot.model.notifications import BranchStatus, Message, NotificationEvent
from bot.model.resources import AntiAffinity, ResourceRequest
from bot.protocol import ArtifactRef, Gpu, Health, JobOrigin, Offer, Outcome, Result, Task
from bot.render import wording
from bot.store.columns import CachedJsonColumn, DigestColumn, Integer, JsonColumn, TextColumn

metadata = MetaData()


def table(name: str, *columns: Any) -> Table:
    return Table(name, metadata, *columns)


def required(name: str, kind: Any, *constraints: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False, **options)


def repository_id(**options: Any) -> Column[Any]:
    return required("repository_id", BigInteger, ForeignKey("repositories.id"), **options)


def subject_id(**options: Any) -> Column[Any]:
    return required("subject_id", Integer, ForeignKey("subjects.id"), **options)


def _no_request() -> ResourceRequest:
    return ResourceRequest("", labels=("(unreadable)",))


def _no_result() -> Result:
    return Result(outcome=Outcome.MACHINE_FAULT, reason=wording("unreadable"))


def _no_message() -> Message:
    return Message.of("unreadable", "warning", None)


repositories = table(
    "repositories",
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    required("full_name", TextColumn),
    required("installation_id", BigInteger),
    required("default_branch", TextColumn),
    required("clone_url", TextColumn),
    required("private", Boolean, default=True),
    required("installed", Boolean),
    required("adopted_at", Double),
    # How far the sweep has come.
    required("pulls_until", Double),
    required("comments_until", Double),
    required("schedules_until", Double),
    Column("tips", JsonColumn(dict[str, str])),
    Column("rate_limit", JsonColumn(RateLimit)),
    Column("actions_config", CachedJsonColumn(ActionsConfig, if_unreadable=lambda: None)),
)

rate_limit_pauses = table(
    "rate_limit_pauses",
    Column("installation_id", BigInteger, primary_key=True, autoincrement=False),
    required("until", Double),
)

timers = table("timers", Column("name", TextColumn, primary_key=True), required("fired_at", Double))

subjects = table(
    "subjects",
    Column("id", Integer, primary_key=True),
    repository_id(),
    required("event", TextColumn),
    required("key", TextColumn),
    required("created_at", Double),
    Column("ref_event", JsonColumn(RefEvent)),
    Column("branch", TextColumn),
    Column("last_seen", JsonColumn(PullState)),
    Column("last_seen_sha", TextColumn),
    required("last_seen_at", Double, default=0),
    Column("head_since", Double),
    Column("stale_since", Double),
    required("stale_reads", Integer, default=0),
    required("generation", Integer, default=0),
    # Set only while its jobs are going.
    Column("cached_read", JsonColumn(CachedRead)),
    Column("cached_at", Double, index=True),
    required("wakes", Integer, default=0),
    Column("due_at", Double, index=True),
    required("failures", Integer, default=0),
    Column("lease_token", TextColumn),
    required("lease_until", Double, default=0),
    # The commit whose checks the lease's holder is writing.
    Column("publishing", TextColumn),
    UniqueConstraint("repository_id", "event", "key"),
    # Not by repository first: with no statistics yet, PostgreSQL would take them to find a key.
    Index("ix_subjects_publishing", "publishing", "repository_id", unique=True),
    Index("ix_subjects_branch", "branch", "repository_id", "event"),
)

command_events = table(
    "command_events",
    Column("id", Integer, primary_key=True),
    subject_id(index=True),
    required("key", TextColumn, unique=True),
    required("command_event", JsonColumn(CommandEvent)),
    Column("applied_at", Double),
    Column("applied_to", TextColumn),
    Column("outcome", TextColumn),
    Column("response", JsonColumn(CommandResponse)),
    required("responded", Boolean, default=False),
)

audit_log = table(
    "audit_log",
    Column("id", Integer, primary_key=True),
    required("at", Double, index=True),
    required("actor", TextColumn),
    required("channel", TextColumn),
    required("action", TextColumn),
    # None for what concerns the whole server, such as a runner's token.
    Column("repository_id", BigInteger, ForeignKey("repositories.id")),
    required("target", TextColumn),
    required("detail", TextColumn),
)

approvals = table(
    "approvals",
    subject_id(primary_key=True),
    Column("sha", TextColumn, primary_key=True),
    required("approved_by", TextColumn),
    required("approved_at", Double),
)

RUN_FILTERS = ("author", "branch", "verdict", "event", "repository_id")
"""What lists of runs are filtered by, the likeliest to be rare first."""

runs = table(
    "runs",
    Column("id", Integer, primary_key=True),
    subject_id(index=True),
    required("head_sha", TextColumn, index=True),
    required("author", TextColumn),
    required("created_at", Double, index=True),
    required("spec", JsonColumn(RunSpec)),
    required("options", JsonColumn(RunOptions)),
    Column("autofix_note", TextColumn),
    # Why the run no longer counts for its commit.
    Column("superseded", TextColumn),
    required("reports", JsonColumn(list[CheckReport])),
    required("jobs", JsonColumn(list[JobSummary]), default=[]),
    required("published", Boolean),
    # Three repeat the subject's, so that one index can answer any mix of filters.
    Column("repository_id", BigInteger),
    Column("event", TextColumn),
    Column("branch", TextColumn),
    Column("verdict", TextColumn),
    *(
        Index(f"ix_runs_by_{name}", name, "id", *(each for each in RUN_FILTERS if each != name))
        for name in RUN_FILTERS
    ),
)

api_tokens = table(
    "api_tokens",
    Column("name", TextColumn, primary_key=True),
    required("token_hash", TextColumn, unique=True),
    required("role", TextColumn),
    required("repositories", JsonColumn(list[str])),
    required("created_at", Double),
    Column("expires_at", Double),
    Column("used_at", Double),
)

runners = table(
    "runners",
    Column("id", Integer, primary_key=True),
    required("name", TextColumn, unique=True),
    Column("token_hash", TextColumn, unique=True),
    # After a rotation the earlier token works too, until then.
    Column("previous_token_hash", TextColumn, index=True),
    Column("previous_token_until", Double),
    required("repositories", JsonColumn(list[str])),
    Column("offer", CachedJsonColumn(Offer, if_unreadable=lambda: None)),
    Column("seen_at", Double),
    required("health", CachedJsonColumn(Health, if_unreadable=Health), default=Health()),
    required("records", CachedJsonColumn(dict[str, GpuRecord]), default={}),
    Column("drained", TextColumn),
    required("listening_until", Double, default=0),
    required("declines", Integer, default=0),
    required("backoff_until", Double, default=0),
    required("preparing", CachedJsonColumn(list[str], if_unreadable=list), server_default="[]"),
    required("avoided_nodes", CachedJsonColumn(dict[str, AvoidedNode]), server_default="{}"),
)

resource_requests = table(
    "resource_requests",
    Column("id", Integer, primary_key=True),
    repository_id(),
    required("resources", CachedJsonColumn(ResourceRequest, if_unreadable=_no_request)),
    required("digest", DigestColumn(ResourceRequest)),
    UniqueConstraint("repository_id", "digest"),
)

gpu_use = table(
    "gpu_use",
    Column("id", Integer, primary_key=True),
    required("run_id", Integer, ForeignKey("runs.id"), index=True),
    required("started_at", Double, index=True),
    required("job", TextColumn),
    required("step", TextColumn),
    required("seconds", Double),
    required("idle_seconds", Double),
)
durations = table(
    "durations",
    repository_id(primary_key=True),
    Column("job", TextColumn, primary_key=True),
    required("seconds", JsonColumn(list[float])),
)

pauses = table(
    "pauses",
    repository_id(primary_key=True),
    Column("reason", TextColumn),
    required("since", Double),
)

attempts = table(
    "attempts",
    Column("place", Integer, primary_key=True),
    required("id", TextColumn, unique=True),
    required("run_id", Integer, ForeignKey("runs.id")),
    required("job", TextColumn),
    required("number", Integer),
    required("phase", TextColumn),
    required("created_at", Double),
    # What the scheduler reads comes before the task, which is long.
    Column("resources_id", Integer, ForeignKey("resource_requests.id")),
    Column("author", TextColumn),
    Column("priority", Integer),
    Column("virtual_time", Double),
    Column("backlog_ends", Double),
    Column("expected_seconds", Double),
    Column("anti_affinity", JsonColumn(AntiAffinity, if_unreadable=lambda: None)),
    Column("estimate", TextColumn),
    required("estimate_at", Double, default=0),
    Column("task", JsonColumn(Task, if_unreadable=lambda: None)),
    required("uses_cooldown", Boolean, default=False),
    Column("reused_from", TextColumn),
    Column("fingerprint", TextColumn, index=True),
    required("is_reset", Boolean, default=False),
    Column("runner", TextColumn),
    required("gpus", CachedJsonColumn(list[Gpu], if_unreadable=list), default=[]),
    required("gpu_count", Integer, default=0),
    Column("token_hash", TextColumn),
    Column("lease_until", Double),
    # True from the claim until the runner confirms its clean-up. Till then its GPUs are taken,
    # unless it has released them.
    required("occupying", Boolean, default=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("result", JsonColumn(Result, if_unreadable=_no_result)),
    Column("artifact", JsonColumn(ArtifactRef)),
    Column("artifact_expires_at", Double, index=True),
    Column("dispatch", JsonColumn(Dispatch)),
    Column("workflow_run_id", BigInteger, index=True),
    # True from the dispatch until its run is known to be over; till then it can be cancelled.
    # Or from the registration of a just-in-time runner until that is known to be gone.
    required("in_actions", Boolean, default=False),
    Column("reruns", JsonColumn(list[Rerun])),
    Column("job_key", TextColumn),
    Column("dependencies", JsonColumn(Dependencies)),
    Column("outputs_from", JsonColumn(dict[str, list[str]])),
    required("fail_fast", Boolean, server_default=false()),
    Column("jit_runner", JsonColumn(JitRunner)),
    Column("released_at", Double),
    Column("node", TextColumn),
    UniqueConstraint("run_id", "job", "number"),
    Index("ix_attempts_job_key", "run_id", "job_key"),
    Index("ix_attempts_queue", "phase", "resources_id", "priority", "virtual_time", "place"),
    Index("ix_attempts_backlog", "author", "phase", "backlog_ends"),
    # With all that GPU-hours are added up from, so that no row with its task is read.
    Index(
        "ix_attempts_started",
        *("started_at", "released_at", "finished_at", "gpu_count", "run_id", "job"),
    ),
    Index("ix_attempts_in_actions", "run_id", "in_actions"),
    Index("ix_attempts_occupying", "occupying", "runner"),
)

served_runs = table(
    "served_runs",
    subject_id(primary_key=True),
    repository_id(),
    required("id", BigInteger),
    required("head_sha", TextColumn, index=True),
    Column("run", JsonColumn(WorkflowRun)),
    Column("origin", JsonColumn(JobOrigin)),
    Column("pull_number", Integer, index=True),
    Column("live_pull", JsonColumn(LivePull)),
    # A change of its pull request can start, stop or rerun a job.
    required("follows_pull", Boolean, default=False),
    required("read_at", Double),
    required("read_wanted", Boolean, default=False),
    required("confirmed_attempt", Integer, default=0),
    required("cancelled_attempt", Integer, default=0),
    Column("cancel_sent_at", Double),
    Column("rerun_at", Double),
    Column("rerun_sent_at", Double),
    Column("rerun_whole", Boolean),
    Column("rerun_problem", TextColumn),
)

served_jobs = table(
    "served_jobs",
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    subject_id(index=True),
    required("job", JsonColumn(ActionsJob)),
    Column("runner_name", TextColumn, index=True),
    required("seen_at", Double),
    required("changed_at", Double),
    required("rerun_requested", Boolean, default=False),
)

bisections = table(
    "bisections",
    subject_id(primary_key=True),
    required("plan", JsonColumn(BisectionPlan)),
    required("trials", JsonColumn(list[Trial])),
    Column("stopped", TextColumn),
    required("going", Boolean),
)

dispatch_locks = table(
    "dispatch_locks",
    repository_id(primary_key=True),
    Column("workflow", TextColumn, primary_key=True),
    required("attempt_id", TextColumn),
    required("taken_at", Double),
)

flakes = table(
    "flakes",
    repository_id(primary_key=True),
    Column("job", TextColumn, primary_key=True),
    Column("digest", DigestColumn(str), primary_key=True),
    Column("sha", TextColumn, primary_key=True),
    # Empty where the job names no test.
    required("test", TextColumn),
    required("seen_at", Double, index=True),
    Column("job_key", TextColumn),
)

test_times = table(
    "test_times",
    # A row never changes. A leg's newest one has its present times.
    Column("id", Integer, primary_key=True),
    repository_id(),
    required("job_id", TextColumn),
    required("leg_key", TextColumn),
    required("recorded_at", Double),
    required("seconds", Double),
    required("longest", Double),
    required("times", JsonColumn(dict[str, int], if_unreadable=dict)),
    Index("ix_test_times_leg", "repository_id", "job_id", "leg_key"),
)

test_time_pins = table(
    "test_time_pins",
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("times_id", Integer, ForeignKey("test_times.id"), primary_key=True, index=True),
)

image_pins = table(
    "image_pins",
    Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("image", DigestColumn(str), primary_key=True),
    required("digest", TextColumn),
)

sent_checks = table(
    "sent_checks",
    repository_id(primary_key=True),
    Column("sha", TextColumn, primary_key=True),
    Column("name", TextColumn, primary_key=True),
    required("external_id", TextColumn),
    Column("check_run_id", BigInteger),
    required("report", JsonColumn(CheckReport)),
    required("confirmed", Boolean),
    required("sent_at", Double),
)

sent_comments = table(
    "sent_comments",
    subject_id(primary_key=True),
    Column("marker", TextColumn, primary_key=True),
    Column("comment_id", BigInteger),
    required("body", TextColumn),
)

secrets = table(
    "secrets",
    repository_id(primary_key=True),
    Column("name", TextColumn, primary_key=True),
    required("sealed", LargeBinary),
    required("open_to_forks", Boolean),
)

caches = table(
    "caches",
    repository_id(primary_key=True),
    Column("scope", DigestColumn(str), primary_key=True),
    Column("key", DigestColumn(str), primary_key=True),
    required("blob", TextColumn),
    required("sha256", TextColumn),
    required("size", BigInteger),
    required("used_at", Double),
    # The key as it was written, and a digest of the paths: what `restore-keys` searches.
    Column("name", TextColumn),
    Column("paths", TextColumn),
    Column("saved_at", Double),
)

destinations = table(
    "destinations",
    Column("id", Integer, primary_key=True),
    repository_id(),
    # The Apprise URL.
    required("sealed", LargeBinary),
    required("address", TextColumn),
    required("events", JsonColumn(list[NotificationEvent], if_unreadable=list)),
    Column("delivered_at", Double),
    Column("failed_at", Double),
    Column("failure", TextColumn),
)

outbox = table(
    "outbox",
    Column("id", Integer, primary_key=True),
    required("destination_id", Integer, ForeignKey("destinations.id", ondelete="CASCADE")),
    # Names the occurrence. The row stays after its delivery, so that none is reported twice.
    required("key", DigestColumn(str)),
    required("message", JsonColumn(Message, if_unreadable=_no_message)),
    required("created_at", Double),
    # During a try, the end of its lease. None once the message is delivered or given up.
    Column("due_at", Double, index=True),
    required("tries", Integer, default=0),
    UniqueConstraint("destination_id", "key"),
)

branch_statuses = table(
    "branch_statuses",
    repository_id(primary_key=True),
    Column("kind", TextColumn, primary_key=True),
    Column("name", TextColumn, primary_key=True),
    required("status", JsonColumn(BranchStatus, if_unreadable=BranchStatus)),
)

archive_deletions = table(
    "archive_deletions",
    Column("name", TextColumn, primary_key=True),
    required("due_at", Double, index=True),
)
