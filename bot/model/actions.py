"""Workflow runs in GitHub Actions and others' checks, and what Flopgate asks of them."""

from typing import Literal

from pydantic import Field

from bot.model.base import Value
from bot.protocol import Admission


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
    check_suite_id: int | None = None
    event: str = "pull_request"
    updated_at: float = 0
    head_sha: str = ""
    head_branch: str = ""
    fork: bool = False
    """Its head is in another repository."""


class ActionsJob(Value):
    """A job of a workflow run."""

    name: str
    state: str
    """Its conclusion, or until then its status."""
    finished: bool
    url: str
    id: int = 0
    """Its check has the same. A rerun of the job has another."""
    run_attempt: int = 1
    labels: list[str] = Field(default_factory=list)
    runner_name: str | None = None

    @property
    def progress(self) -> int:
        """A job never goes back, so of two reports the one with more progress is the newer."""
        return 2 if self.finished else int(self.state == "in_progress")

    @property
    def failed(self) -> bool:
        return self.state in ("failure", "timed_out")


class OtherCheck(Value):
    """A check run or commit status that is not Flopgate's."""

    name: str
    state: Literal["pending", "passed", "skipped", "failed"]
    id: int = 0
    suite_id: int | None = None
    """Each run in Actions has a suite of its own. A commit status has none."""
    ended_at: float = 0


class CommitChecks(Value):
    """A commit's other checks and its runs in Actions, but for those that Flopgate dispatched."""

    checks: list[OtherCheck]
    runs: list[WorkflowRun]
    runs_forbidden: bool
    """The App may not read the runs."""


RUNNER_PREFIX = "flopgate-"
"""With an attempt's id, the name of its just-in-time runner."""


class JitRunner(Value):
    """An attempt's just-in-time runner: its registration with GitHub, and the job that it took."""

    job_id: int | None
    """The job that it is meant for, or once `taken` has. None for one that is not served here."""
    scope: str | None = None
    """`repos/OWNER/NAME` or `orgs/NAME`. It is stored before the request."""
    id: int | None = None
    registered_at: float | None = None
    taken: bool = False
    admission: Admission | None = None
    answered_at: float = 0
    stopped: bool = False
    """It was admitted, and counts as refused since its gate closed while it ran."""
    """When the reads for its admission had been made."""

    @property
    def state(self) -> str | None:
        return self.admission.state if self.admission else None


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
