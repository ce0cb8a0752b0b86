"""Workflow files, and the records of their runs, jobs and artifacts."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bot.devtools.fake_github import model
from bot.devtools.fake_github.errors import ApiError
from bot.devtools.fake_github.git_output import GitCommit
from bot.devtools.fake_github.legs import Leg

if TYPE_CHECKING:
    from bot.devtools.fake_github.runners import FakeRunner

_DEFAULT_TYPES = dict.fromkeys(
    ["pull_request", "pull_request_target"], ("opened", "synchronize", "reopened")
)


@dataclass(frozen=True)
class WorkflowFile:
    """A workflow file at one commit, as far as the fake reads it."""

    path: str
    name: str
    events: dict[str, model.Json]
    shared: model.Json  # `env` and `defaults`
    jobs: dict[str, model.Json]  # as they are written
    needs: dict[str, list[str]]  # by the same keys


@dataclass(frozen=True)
class CommitWorkflows:
    """The workflow files of one commit, by path. None stands for one that is not valid."""

    commit: GitCommit
    files: dict[str, WorkflowFile | None]

    def listening_to(self, event: str, action: str = "") -> list[tuple[WorkflowFile, model.Json]]:
        """The workflows with that trigger, each with the trigger's filters."""
        default_types = _DEFAULT_TYPES.get(event, [action])
        return [
            (file, file.events[event])
            for file in self.files.values()
            if file and event in file.events
            if action in _listed(file.events[event].get("types") or default_types)
        ]


@dataclass(frozen=True)
class Trigger:
    """The event that started a run. A rerun has the same."""

    event: str
    actor: model.Account
    payload: model.Json
    # What the run is listed under:
    head_repository: model.FakeRepo
    branch: str
    commit: GitCommit
    # What its jobs check out:
    ref: str
    sha: str
    inputs: dict[str, str] = field(default_factory=dict)
    depth: int = 0  # how many runs led to this one by `workflow_run`

    @classmethod
    def at(
        cls,
        repository: model.FakeRepo,
        ref: str,
        commit: GitCommit,
        event: str,
        actor: model.Account,
        payload: model.Json,
    ) -> Trigger:
        """An event on a branch or tag of the repository itself."""
        return cls(event, actor, payload, repository, ref.split("/", 2)[2], commit, ref, commit.sha)


@dataclass(eq=False)
class FakeWorkflow(model.Entity):
    repository: model.FakeRepo
    path: str
    name: str


@dataclass(eq=False, repr=False)
class FakeJob:
    """A job of a workflow run. Its check run holds its id and its state."""

    run: FakeRun
    leg: Leg
    check: model.CheckRun
    run_attempt: int
    runner: FakeRunner | None = None  # once one has acquired it
    cancelling: bool = False
    log: bytes = b""
    outputs: dict[str, str] = field(default_factory=dict)
    steps: list[model.Json] = field(default_factory=list)
    reports: list[model.Json] = field(default_factory=list)  # as the runner program sent them

    def __repr__(self) -> str:
        return f"FakeJob({self.check.name!r}, {self.check.conclusion or self.check.status})"

    @property
    def id(self) -> int:
        return self.check.id


@dataclass(eq=False)
class FakeArtifact(model.Entity):
    name: str
    content: bytes
    run_attempt: int
    expires_at: datetime

    @property
    def expired(self) -> bool:
        return self.expires_at <= model.now()


@dataclass(eq=False, repr=False)
class FakeRun(model.Entity):
    workflow: FakeWorkflow
    definition: WorkflowFile
    number: int
    trigger: Trigger
    suite: model.CheckSuite
    triggering_actor: model.Account  # of the last attempt
    attempts: list[dict[str, FakeJob]] = field(default_factory=lambda: [{}])  # each by job name
    status: str = "queued"
    conclusion: str | None = None
    expanded: set[str] = field(default_factory=set)  # the keys of the jobs that exist by now
    cancelling: bool = False
    forced: bool = False
    artifacts: list[FakeArtifact] = field(default_factory=list)
    started_at: datetime = field(default_factory=model.now)
    updated_at: datetime = field(default_factory=model.now)

    @property
    def repository(self) -> model.FakeRepo:
        return self.workflow.repository

    @property
    def commit(self) -> GitCommit:
        return self.suite.commit

    @property
    def jobs(self) -> dict[str, FakeJob]:
        return self.attempts[-1]

    def jobs_of(self, job_key: str) -> list[FakeJob]:
        return [job for job in self.jobs.values() if job.leg.job_key == job_key]

    @property
    def url(self) -> str:
        return f"{self.repository.url}/actions/runs/{self.id}"

    @property
    def html_url(self) -> str:
        return f"{self.repository.html_url}/actions/runs/{self.id}"


@dataclass
class ActionsState:
    # By repository and path.
    workflows: dict[tuple[model.FakeRepo, str], FakeWorkflow] = field(default_factory=dict)
    runs: dict[int, FakeRun] = field(default_factory=dict)
    jobs: dict[int, FakeJob] = field(default_factory=dict)
    queue: dict[int, FakeJob] = field(default_factory=dict)  # the queued jobs, oldest first
    default_branches: dict[model.FakeRepo, CommitWorkflows] = field(default_factory=dict)
    downloads: dict[str, tuple[bytes, datetime]] = field(default_factory=dict)  # until then
    secrets: dict[str, str] = field(default_factory=dict)  # of every repository
    pass_hosted_jobs: bool = False


FOLDER = ".github/workflows"
MAX_INPUTS = 25
MAX_INPUT_CHARACTERS = 65_535


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _mapped(events: Any) -> Any:
    return dict.fromkeys(_listed(events)) if isinstance(events, str | list) else events


class _Shared(BaseModel):
    env: dict[str, Any] | str | None = None
    defaults: dict[str, dict[str, Any]] | None = None


class _Job(_Shared):
    needs: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    steps: list[dict[str, Any]] | None = None


class _File(_Shared):
    name: str | None = None
    on: Annotated[dict[str, Any], BeforeValidator(_mapped)]
    jobs: dict[str, _Job] = Field(min_length=1)


async def workflows_at(repository: model.FakeRepo, sha: str) -> CommitWorkflows:
    files = {
        path: _definition(path, await repository.git.blob(entry.sha))
        for path, entry in (await repository.git.tree(sha)).items()
        if path.rpartition("/")[0] == FOLDER and path.endswith((".yml", ".yaml"))
    }
    return CommitWorkflows(await repository.git.commit(sha), files)


@lru_cache(maxsize=256)
def _definition(path: str, content: bytes) -> WorkflowFile | None:
    try:
        source = YAML(typ="safe").load(content)
        file = _File.model_validate(source)
        needs = {key: job.needs for key, job in file.jobs.items()}
        ordered = set(TopologicalSorter(needs).static_order())
    except (YAMLError, ValidationError, CycleError, TypeError):
        return None
    if ordered != needs.keys():  # It needs a job that does not exist.
        return None
    events = {name: each if isinstance(each, dict) else {} for name, each in file.on.items()}
    shared = {"env": file.env, "defaults": file.defaults}
    return WorkflowFile(path, file.name or path, events, shared, source["jobs"], needs)


def checked_inputs(trigger: model.Json, given: model.Json) -> dict[str, str]:
    """With the defaults filled in."""
    declared = {name: each or {} for name, each in (trigger.get("inputs") or {}).items()}
    if len(given) > MAX_INPUTS or sum(len(str(v)) for v in given.values()) > MAX_INPUT_CHARACTERS:
        raise ApiError(422, "inputs are too large.")
    if unexpected := [f'"{name}"' for name in given if name not in declared]:
        raise ApiError(422, f"Unexpected inputs provided: [{', '.join(unexpected)}]")
    values = {}
    for name, declaration in declared.items():
        value = values[name] = _text(given.get(name, declaration.get("default", "")))
        if declaration.get("required") and not value:
            raise ApiError(422, f"Required input '{name}' not provided")
        options = [True, False] if declaration.get("type") == "boolean" else None
        options = declaration.get("options", options)
        if value and options and value not in map(_text, options):
            given_value = f"Provided value '{value}' for input '{name}'"
            raise ApiError(422, f"{given_value} not in the list of allowed values")
    return values


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
