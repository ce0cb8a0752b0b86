"""Actions: workflow runs, their jobs and their artifacts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from bot.github import schemas
from bot.github.client import GitHubClient, GitHubError
from bot.model import ActionsJob, WorkflowRun

Link = Annotated[str, Field(pattern=r"^https?://[^\s()<>]+$")]
"""Safe as the target of a Markdown link."""


class RunJson(schemas.Identified):
    path: str = ""
    event: str
    head_sha: schemas.Sha
    run_number: int
    run_attempt: int = 1
    status: str | None
    conclusion: str | None
    html_url: Link
    actor: schemas.UserJson | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime
    run_started_at: AwareDatetime | None = None
    check_suite_id: schemas.Id | None = None
    head_branch: str | None = None
    repository: schemas.Identified | None = None
    head_repository: schemas.Identified | None = None

    def as_model(self) -> WorkflowRun:
        return WorkflowRun(
            id=self.id,
            workflow=PurePosixPath(self.path.partition("@")[0]).name,
            number=self.run_number,
            attempt=self.run_attempt,
            conclusion=self.conclusion if self.status == "completed" else None,
            url=self.html_url,
            actor=(self.actor or schemas.GHOST).login,
            started_at=(self.run_started_at or self.created_at).timestamp(),
            check_suite_id=self.check_suite_id,
            event=self.event,
            updated_at=self.updated_at.timestamp(),
            head_sha=self.head_sha,
            head_branch=self.head_branch or "",
            fork=self.head_repository != self.repository,
        )


class _Runs(BaseModel):
    workflow_runs: list[RunJson]


class JobJson(schemas.Identified, schemas.Named):
    run_id: schemas.Id
    run_attempt: int = 1
    head_sha: schemas.Sha
    head_branch: str | None = None
    status: str
    conclusion: str | None
    html_url: Link | None
    labels: list[str] = Field(default_factory=list)
    runner_name: str | None = None

    def as_model(self, run_url: str = "") -> ActionsJob:
        return ActionsJob(
            name=self.name,
            state=self.conclusion or self.status,
            finished=self.status == "completed",
            url=self.html_url or run_url,
            id=self.id,
            run_attempt=self.run_attempt,
            labels=self.labels,
            runner_name=self.runner_name or None,
        )


class ArtifactJson(schemas.Identified, schemas.Named):
    size_in_bytes: int
    expired: bool


class _Dispatched(BaseModel):
    workflow_run_id: schemas.Id


class _IssueEvent(BaseModel):
    event: str
    label: str = Field("", validation_alias=AliasPath("label", "name"))
    created_at: AwareDatetime


@dataclass(frozen=True)
class Actions:
    client: GitHubClient
    path: str

    async def dispatch(self, workflow: str, ref: str, inputs: Mapping[str, str]) -> int | None:
        """The run's id, where the server tells it."""
        body = {"ref": ref, "inputs": inputs}
        url = f"{self.path}/actions/workflows/{workflow}/dispatches"
        try:
            answer = await self.client.send("POST", url, body=body | {"return_run_details": True})
        except GitHubError as error:
            # Enterprise Server refuses the key up to 3.20. A refusal starts nothing.
            if not (error.status == 400 or "return_run_details" in error.detail):
                raise
            answer = await self.client.send("POST", url, body=body)
        if answer.status_code == 204:
            return None
        return _Dispatched.model_validate_json(answer.content).workflow_run_id

    async def dispatched(self, workflow: str, count: int) -> list[WorkflowRun]:
        """The workflow's newest dispatched runs."""
        url = f"{self.path}/actions/workflows/{workflow}/runs"
        found = await self.client.get(_Runs, url, event="workflow_dispatch", per_page=count)
        return [run.as_model() for run in found.workflow_runs]

    async def runs(self, **filters: str) -> list[WorkflowRun]:
        """By `head_sha` or `status`."""
        url = f"{self.path}/actions/runs"
        runs = await self.client.items(RunJson, url, "workflow_runs", **filters)
        return [run.as_model() for run in runs]

    async def run(self, run_id: int) -> WorkflowRun:
        return (await self.client.get(RunJson, self._url(run_id))).as_model()

    async def jobs(self, run: WorkflowRun) -> list[ActionsJob]:
        """Those of this attempt of the run, and of no other."""
        url = f"{self._url(run.id)}/attempts/{run.attempt}/jobs"
        return [job.as_model(run.url) for job in await self.client.items(JobJson, url, "jobs")]

    async def rerun(self, run_id: int, *, whole: bool = False) -> None:
        action = "rerun" if whole else "rerun-failed-jobs"
        await self.client.send("POST", f"{self._url(run_id)}/{action}")

    async def rerun_job(self, job_id: int) -> None:
        await self.client.send("POST", f"{self.path}/actions/jobs/{job_id}/rerun")

    async def cancel(self, run_id: int, *, force: bool) -> None:
        await self.client.send("POST", f"{self._url(run_id)}/{'force-' if force else ''}cancel")

    async def artifacts(self, run_id: int) -> list[ArtifactJson]:
        """The newest of each name: a rerun's takes the place of the one before it."""
        found = await self.client.items(ArtifactJson, f"{self._url(run_id)}/artifacts", "artifacts")
        return list({each.name: each for each in sorted(found, key=lambda each: each.id)}.values())

    async def download(self, artifact: ArtifactJson) -> bytes:
        url = f"{self.path}/actions/artifacts/{artifact.id}/zip"
        return (await self.client.send("GET", url)).content

    async def labelled_at(self, number: int, labels: list[str]) -> float:
        """When the last of these labels was put on a pull request, by the clock that runs use."""
        wanted = {label.casefold() for label in labels}
        events = await self.client.items(_IssueEvent, f"{self.path}/issues/{number}/events")
        added = [
            each for each in events if each.event == "labeled" and each.label.casefold() in wanted
        ]
        return max((each.created_at.timestamp() for each in added), default=0)

    def _url(self, run_id: int) -> str:
        return f"{self.path}/actions/runs/{run_id}"
