"""Hands queued jobs to self-hosted runners, for the broker and for tests that play a runner."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.devtools.fake_github import workflow_runs
from bot.devtools.fake_github.contexts import github_context
from bot.devtools.fake_github.errors import ApiError, found
from bot.devtools.fake_github.model import Json
from bot.devtools.fake_github.runners import FakeRunner, Scope, default_group
from bot.devtools.fake_github.state import GitHubState
from bot.devtools.fake_github.workflows import FakeJob, FakeRun


@dataclass(frozen=True)
class TakenJob:
    """A job that a runner has taken, and what its job-started hook would see."""

    run: FakeRun
    job: FakeJob
    event: Json  # the content of the file that GITHUB_EVENT_PATH names
    environment: dict[str, str]


def add_runner(
    state: GitHubState,
    scope: str,
    name: str,
    labels: Iterable[str],
    *,
    group: str = "Default",
    ephemeral: bool = False,
) -> FakeRunner:
    """Registers a runner in `OWNER/NAME` or in an organisation, as its owner would by hand."""
    where: Scope
    if "/" in scope:
        where, groups = state.repository(scope), [default_group()]
    else:
        where = found(state.accounts.get(scope.lower()))
        groups = state.runners.groups(where)
    chosen = found(next((each for each in groups if each.name == group), None))
    runner = FakeRunner(where, chosen, name, list(labels), ephemeral, online=True)
    return state.runners.register(runner)


def queued_jobs(state: GitHubState) -> list[FakeJob]:
    """Those that no runner has been offered, oldest first."""
    offered = {runner.job for runner in state.runners.registered.values()}
    return [job for job in state.actions.queue.values() if job not in offered]


def available_to(state: GitHubState, runner: FakeRunner) -> list[FakeJob]:
    if runner.busy or runner.id not in state.runners.registered:
        return []
    return [job for job in queued_jobs(state) if runner.fits(job)]


def take_job(state: GitHubState, runner_name: str, job: FakeJob | None = None) -> TakenJob | None:
    """Starts the oldest job that fits on that runner, or the one given. None if there is none."""
    runner = _named(state, runner_name)
    available = available_to(state, runner)
    if job is not None and job not in available:
        raise ApiError(409, f"{runner_name} cannot take {job.check.name}")
    if not available:
        return None
    job = job or available[0]
    start_job(state, runner, job)
    github: Json = github_context(job.run) | {"job": job.leg.job_key}
    environment = {f"GITHUB_{k.upper()}": v for k, v in github.items() if isinstance(v, str)}
    return TakenJob(job.run, job, github["event"], environment | {"RUNNER_NAME": runner.name})


def start_job(state: GitHubState, runner: FakeRunner, job: FakeJob) -> None:
    runner.job, runner.online, job.runner = job, True, runner
    workflow_runs.update_job(state, job, "in_progress")


def finish_job(
    state: GitHubState, job: FakeJob, conclusion: str = "success", log: str = ""
) -> None:
    """The first report counts: a runner may send two, or one after a forced cancellation."""
    job.log += log.encode()
    if job.check.status != "completed":
        workflow_runs.update_job(state, job, conclusion)


def withdraw_offer(state: GitHubState, runner: FakeRunner) -> None:
    """Queues a job again that the runner was offered and has not acquired."""
    if runner.job and runner.job.runner is not runner:
        runner.job = None
        state.runners.wake_polls()


def lose_runner(state: GitHubState, runner_name: str) -> None:
    """Ends a runner that has gone silent: its job fails, and its registration goes."""
    lose(state, _named(state, runner_name))


def lose(state: GitHubState, runner: FakeRunner) -> None:
    withdraw_offer(state, runner)
    job, runner.job, runner.online = runner.job, None, False
    state.runners.remove(runner)
    if job:
        finish_job(state, job, "failure")


def _named(state: GitHubState, name: str) -> FakeRunner:
    return found(state.runners.named(name), f"No runner {name} is registered")
