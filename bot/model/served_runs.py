"""Served runs: runs in Actions with jobs that `actions-runners` sends to Flopgate's machines."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, Self

from pydantic import Field

from bot.model.actions import RUNNER_PREFIX, ActionsJob, WorkflowRun
from bot.model.base import Value
from bot.model.runs import Attempt
from bot.model.subjects import PullRequest
from bot.pipeline.schema import Gate, Pipeline
from bot.protocol import JobOrigin


class LabelSet(Value):
    """An entry of `actions-runners`, with its gate looked up."""

    labels: list[str]
    group: str | None
    runs_on: list[str]
    gpus: int | Literal["all"]
    gate: Gate | None

    @cached_property
    def offered(self) -> frozenset[str]:
        """With the group's name, which GitHub may list among a job's labels."""
        return frozenset(map(str.casefold, filter(None, [*self.labels, self.group])))


class ActionsConfig(Value):
    """What the default branch's pipeline file says of Actions jobs."""

    label_sets: list[LabelSet]
    priority_labels: list[str]

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self | None:
        label_sets = [
            LabelSet(**dict(entry) | {"gate": entry.gate and pipeline.gates[entry.gate]})
            for entry in pipeline.actions_runners
        ]
        config = cls(label_sets=label_sets, priority_labels=pipeline.priority_labels)
        return config if label_sets else None

    def matching(self, labels: Iterable[str]) -> list[LabelSet]:
        """The entries that fit a job best. Several are of different groups, or overlap."""
        asked = frozenset(map(str.casefold, labels))
        found = [
            each for each in self.label_sets if asked <= each.offered and (asked or each.group)
        ]
        fewest = min((len(each.labels) for each in found), default=0)
        return [each for each in found if len(each.labels) == fewest]


class LivePull(Value):
    """The pull request that a run in Actions is about, as it was read."""

    pull: PullRequest | None
    """None if no pull request has the run's commit."""
    trusted: bool = False
    takes_forks: bool = True
    generation: int = 0
    """That of the run's subject then. The pull request's own reconciles raise it."""
    read_at: float = 0


class ServedJob(Value):
    """A job in Actions whose labels fit a label set, whichever runner took it."""

    job: ActionsJob
    seen_at: float
    changed_at: float
    rerun_requested: bool = False

    @property
    def attempt_id(self) -> str | None:
        name = self.job.runner_name or ""
        return name.removeprefix(RUNNER_PREFIX) if name.startswith(RUNNER_PREFIX) else None


class ServedRun(Value):
    """A run in Actions, as events and reads have shown it, and what Flopgate asks of it."""

    subject_id: int
    id: int
    head_sha: str
    run: WorkflowRun | None = None
    """None while only its jobs have been heard of."""
    origin: JobOrigin | None = None
    pull_number: int | None = None
    live_pull: LivePull | None = None
    read_at: float
    read_wanted: bool = False
    confirmed_attempt: int = 0
    """The latest attempt whose end a read has shown."""
    cancelled_attempt: int = 0
    """Up to this attempt, it is to be cancelled."""
    cancel_sent_at: float | None = None
    rerun_at: float | None = None
    """When a rerun that is due is asked for, or asked for again."""
    rerun_sent_at: float | None = None
    rerun_whole: bool | None = None
    """Jobs skipped themselves for want of a label, and only a whole rerun brings those."""
    rerun_problem: str | None = None
    """Why GitHub refused the rerun."""
    jobs: list[ServedJob] = Field(default_factory=list)
    """Of every attempt of the run."""
    attempts: list[Attempt] = Field(default_factory=list)
    """Flopgate's, oldest first."""

    @property
    def attempt(self) -> int:
        """A job's event may be the first news of a rerun."""
        return max([self.run.attempt if self.run else 1, *(j.job.run_attempt for j in self.jobs)])

    def may_be_for(self, pull_number: int | None) -> bool:
        """Pull requests can share a head, and only the hook learns which one a run is for."""
        own = self.origin.pull_number if self.origin else None
        return None in (own, pull_number) or own == pull_number

    @property
    def has_ended(self) -> bool:
        """An event's word is enough for a run with nothing of Flopgate's."""
        heard = bool(self.run and self.run.conclusion and not self.jobs)
        return heard or self.confirmed_attempt >= self.attempt
