"""One job, from checkout to clean-up. The agent and `flopgate run` both use it."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import Awaitable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import structlog

from bot.asyncutil import cancel, first_of, in_thread
from bot.pipeline.spec import ArtifactsSpec
from bot.protocol import Assignment, BaselineReport, Outcome, Purpose, Result, Side
from bot.results.junit import JunitCase
from bot.results.series import medians
from bot.runner import files
from bot.runner.benchmark.session import BenchmarkSession
from bot.runner.errors import (
    CancelledByServerError,
    JobError,
    MachineError,
    TimedOutError,
    as_job_error,
)
from bot.runner.executors.base import OutputSink
from bot.runner.git.command import GitCommandError
from bot.runner.job.autofix import UnusableChangesError, collect_changes
from bot.runner.job.context import JobContext, github_context
from bot.runner.job.environment import JobEnvironment, PreparedWorkspace
from bot.runner.job.services import JobServices
from bot.runner.job.source_paths import SourcePaths
from bot.runner.logs import sanitize
from bot.runner.logs.job_log import JobLog, StepAnnotation
from bot.runner.logs.masking import Masker
from bot.runner.machine.resources import MachineResources

Located = TypeVar("Located", StepAnnotation, JunitCase)

MAX_SAVING_SECONDS = 600
"""How long artifacts and caches may take to save, once the job's own time is over."""

log = structlog.get_logger()


class JobRun:
    """Await `run`, or its two halves, and then `clean_up`. End it early with `stop` only."""

    def __init__(
        self,
        assignment: Assignment,
        machine: MachineResources,
        services: JobServices,
        output: OutputSink,
    ) -> None:
        self._context = JobContext(assignment, machine, services, deadline=math.inf)
        self._task = assignment.task
        self._job_log = JobLog(output, Masker(assignment.secrets.values()))
        self._stopped: asyncio.Future[JobError] = asyncio.get_running_loop().create_future()
        self._folder: Path | None = None
        self._usable_baselines: list[JobEnvironment] = []
        self._environments: list[JobEnvironment] = []
        self._result = Result(outcome=Outcome.PASSED)

    def stop(self, cause: JobError) -> None:
        if not self._stopped.done():
            self._stopped.set_result(cause)

    @property
    def current_step(self) -> str:
        return self._job_log.timer.current_step

    async def run(self) -> Result:
        await self.run_steps()
        return await self.finish()

    async def run_steps(self, prepared: PreparedWorkspace | None = None) -> None:
        # Only now, since a slow probe of the machine must not use up the job's time.
        deadline = time.monotonic() + self._task.timeout_seconds
        self._context = replace(self._context, deadline=deadline)
        work = asyncio.create_task(self._work(prepared))
        ends: list[asyncio.Future[Any]] = [work, self._stopped]
        await asyncio.wait(
            ends, timeout=self._context.seconds_left, return_when=asyncio.FIRST_COMPLETED
        )
        if not work.done():
            await self._interrupt(work)
        elif error := work.exception():
            self._end_with(as_job_error(error))
        if self._environments and (head := self._environments[0]).steps:
            if self._ran_its_course:
                await self._collect_tests(head)
            await self._locate_sources(head)

    @property
    def has_uploads(self) -> bool:
        """Whether `finish` has artifacts or caches to save."""
        caches = (each.transfers.has_caches_to_save for each in self._saving_caches)
        return self._may_save and (self._artifacts_to_save is not None or any(caches))

    async def make_way(self) -> None:
        """Ends its processes, and leaves its tool cache and its path to the next job.

        Raises MachineError while a process or container is left.
        """
        await self._destroy()
        # A benchmark's sides stay, since it cannot run again here before it has uploaded.
        if not (folder := self._folder) or not self._ran_its_course or self._task.job.benchmark:
            return
        head, machine = self._environments[0], self._context.machine
        if not head.transfers.saves_through_link(self._artifacts_to_save):
            self._folder = folder.rename(folder.with_name(f"uploading-{machine.new_job_id()}"))
            machine.work.release(folder)
            head.moved_to(self._folder / "0")

    async def finish(self) -> Result:
        """Saves the artifacts and caches."""
        if self._may_save:
            await self._save(self._environments[0])
        self._job_log.heading(self._result.reason or "The job passed.")
        return sanitize.sanitize_result(self._result, self._job_log)

    async def clean_up(self) -> None:
        """Raises MachineError while a process or container is left. May be repeated."""
        await self._destroy()
        if folder := self._folder:
            self._folder = None
            await self._context.machine.remove_job_folder(folder)

    @property
    def _ran_its_course(self) -> bool:
        """Whether its steps began, and neither a cancellation nor the machine ended them."""
        abandoned = self._result.outcome in (Outcome.CANCELLED, Outcome.MACHINE_FAULT)
        return bool(self._environments and self._environments[0].steps) and not abandoned

    @property
    def _may_save(self) -> bool:
        steps = self._environments[0].steps if self._ran_its_course else None
        return steps is not None and not steps.has_no_tests

    async def _destroy(self) -> None:
        endings = [each.destroy() for each in self._environments]
        for error in filter(None, await asyncio.gather(*endings, return_exceptions=True)):
            if not isinstance(error, OSError):
                raise as_job_error(error)
            log.warning("Cannot empty a tool cache", error=str(error))

    async def _interrupt(self, work: asyncio.Task[None]) -> None:
        minutes = self._task.timeout_seconds / 60
        timed_out = TimedOutError(f"The job timed out after {minutes:.4g} minutes.")
        cause = self._stopped.result() if self._stopped.done() else timed_out
        await cancel(work)
        steps = self._environments[0].steps if self._environments else None
        tail = steps.last_output.tail() if steps and steps.last_output else ""
        self._result = Result(outcome=cause.outcome, reason=cause.reason, log_tail=tail)

    async def _collect_tests(self, head: JobEnvironment) -> None:
        """After a failure or a time-out too. They explain the outcome, and never change it."""
        shard = head.steps.shard if head.steps else None
        if head.reports and (shard is None or shard.own):
            with contextlib.suppress(MachineError):  # `clean_up` tries again.
                await head.stop()
            tests = await in_thread(head.reports.collect)
            for problem in tests.problems:
                self._job_log.info(problem)
            self._update(tests=tests)
        if shard:
            reports = head.reports.contents if head.reports else {}
            self._result = await shard.added_to(self._result, reports, self._job_log)

    async def _locate_sources(self, head: JobEnvironment) -> None:
        """GitHub shows an annotation only for a path from the repository's root."""
        tests, notes = self._result.tests, self._job_log.annotations
        failed = tests.failed if tests else []
        if not any(note.path for note in notes) and not any(case.path for case in failed):
            return
        names: list[str] = []
        with contextlib.suppress(GitCommandError, OSError):
            names = await self._context.mirror.files_of(head.commit)
        paths = SourcePaths(head.variables.seen.workspace, names)
        notes[:] = [_located(note, paths, note.folder) for note in notes]
        if tests:
            failed = [_located(case, paths) for case in failed]
            self._update(tests=tests.model_copy(update={"failed": failed}))

    async def _work(self, prepared: PreparedWorkspace | None) -> None:
        self._check_allowed()
        self._log_header()
        head = self._new_environment(self._task.side, self._job_log)
        await self._check_out(head, prepared)
        session = self._benchmark(head)
        try:
            await self._run_steps(head, session)
        except GitCommandError as error:  # In a baseline's checkout.
            await self._context.mirror.discard_if_damaged(error)
            raise
        except (MachineError, CancelledByServerError):
            raise
        except JobError as error:
            if not head.steps:
                raise
            self._end_with(error)
        for each in self._environments:
            await each.stop()
        await self._collect_outputs(head)
        self._usable_baselines = session.usable_baselines() if session else []

    async def _check_out(self, head: JobEnvironment, prepared: PreparedWorkspace | None) -> None:
        if prepared and await prepared.transfers.has_outdated_cache(self._context.services):
            prepared = None  # Unpacking over the older cache would leave files of both.
        try:
            await head.check_out(prepared)
        except GitCommandError as error:
            if not await self._context.mirror.discard_if_damaged(error):
                raise
            self._job_log.info(f"Trying again, after a look at the runner's mirror. {error}")
            await head.destroy()
            await in_thread(files.empty, head.workspace)
            await head.check_out()

    def _check_allowed(self) -> None:
        """The server knows these rules too, but the runner enforces its operator's flags itself."""
        config = self._context.machine.config
        if not self._task.job.container and not config.host_jobs:
            raise MachineError(f"The runner {config.name} runs no jobs outside a container.")
        if not self._task.job.container and self._task.fork and not config.fork_host_jobs:
            raise MachineError(f"The runner {config.name} runs forks' jobs only in a container.")

    def _log_header(self) -> None:
        assignment = self._context.assignment
        self._job_log.info(f"{self._task.name} on {self._context.machine.config.name}")
        for gpu in assignment.gpus:
            self._job_log.info(f"{gpu.name} ({gpu.id})")
        for name in assignment.withheld_secrets:
            cause = "unset or closed to forks" if self._task.fork else "not set"
            self._job_log.report("notice", f"The secret {name} is empty, because it is {cause}.")

    def _new_environment(self, side: Side, job_log: JobLog) -> JobEnvironment:
        self._folder = self._folder or self._context.machine.work.take_job_folder(self._identity)
        # Numbered, not named: a longer path shifts memory layout, and with it timings.
        folder = self._folder / str(len(self._environments))
        self._environments.append(JobEnvironment(self._context, side, job_log, folder))
        return self._environments[-1]

    @property
    def _identity(self) -> str:
        """Not by the task's name where there is an id: a name can hold a commit, or an input."""
        task = self._task
        job = github_context(task).get("job", task.name)
        return json.dumps([task.repository_id, job, task.contexts.get("matrix"), task.side.name])

    @property
    def _is_whole_job(self) -> bool:
        """Not a rerun of chosen tests, and not a build for a baseline."""
        return self._task.purpose is Purpose.VERDICT

    def _benchmark(self, head: JobEnvironment) -> BenchmarkSession | None:
        if not self._task.job.benchmark or not self._is_whole_job:
            return None
        sides, job_log = self._task.baselines, self._job_log
        baselines = [self._new_environment(side, job_log.for_baseline()) for side in sides]
        return BenchmarkSession(self._task.job.benchmark, head, baselines)

    async def _run_steps(self, head: JobEnvironment, session: BenchmarkSession | None) -> None:
        if not session:
            await head.run_steps()
            return
        await session.prepare()
        await head.run_steps()
        reports = await session.run()
        measured = [each for found in session.head_rounds for each in found]
        self._update(baselines=reports, measurements=medians(session.head_rounds))
        if reason := _why_no_pass(reports):
            self._update(outcome=Outcome.REGRESSED, reason=reason)
        if all(each.value is None for each in measured):
            # A baseline that is just as broken makes it no regression, but nothing was measured.
            self._fail_unless_failed(JobError("The benchmark gave no usable measurement."))

    async def _collect_outputs(self, head: JobEnvironment) -> None:
        """Outputs and autofix changes count after a failure too."""
        try:
            if self._task.job.autofix and self._is_whole_job:
                await self._collect_changes(head)
            outputs = await in_thread(head.variables.render_all, self._task.job.outputs)
            self._update(outputs=sanitize.sanitize_outputs(outputs, self._job_log))
            self._result = self._result.requiring(outputs)
        except MachineError:
            raise
        except JobError as error:
            self._fail_unless_failed(error)

    async def _collect_changes(self, head: JobEnvironment) -> None:
        try:
            changes = await collect_changes(head)
        except UnusableChangesError as error:
            self._job_log.report("warning", error.reason)
            self._fail_unless_failed(error)
            return
        if changes:
            count = len(changes.files)
            self._fail_unless_failed(JobError(f"The job changed {count} file{'s' * (count > 1)}."))
            self._update(outcome=Outcome.FAILED, changes=changes)

    async def _save(self, head: JobEnvironment) -> None:
        """After a time-out too. Only a job that passed can be failed by its artifacts."""
        if error := await self._error_of(self._save_artifacts(head)):
            if self._result.outcome == Outcome.PASSED:
                self._end_with(error)
            else:
                self._job_log.report("warning", f"The artifacts were not saved. {error.reason}")
        for each in self._saving_caches:
            if error := await self._error_of(each.transfers.save_caches()):
                self._job_log.report("warning", f"A cache was not saved. {error.reason}")

    @property
    def _saving_caches(self) -> list[JobEnvironment]:
        passed = self._result.outcome == Outcome.PASSED and not self._task.chosen_tests
        return [*self._environments[:1], *self._usable_baselines] if passed else []

    @property
    def _artifacts_to_save(self) -> ArtifactsSpec | None:
        declared, outcome = self._task.job.artifacts, self._result.outcome
        wanted = {"always", "failure"} if outcome != Outcome.PASSED else set()
        # A regression is a failure whose steps passed, so it counts as both.
        if outcome in (Outcome.PASSED, Outcome.REGRESSED) and not self._task.chosen_tests:
            wanted |= {"always", "success"}
        return declared if declared and declared.when in wanted else None

    async def _save_artifacts(self, head: JobEnvironment) -> None:
        if declared := self._artifacts_to_save:
            await head.stop()
            failed = self._result.outcome != Outcome.PASSED
            await head.transfers.save_artifacts(declared, failed=failed)

    async def _error_of(self, saving: Awaitable[None]) -> JobError | None:
        seconds = max(self._context.seconds_left, MAX_SAVING_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                return await first_of(saving, asyncio.shield(self._stopped))
        except TimeoutError:
            return MachineError(f"The server took no archive within {seconds / 60:.0f} minutes.")
        except Exception as error:
            return as_job_error(error)

    def _fail_unless_failed(self, error: JobError) -> None:
        if self._result.outcome == Outcome.PASSED:
            self._end_with(error)

    def _end_with(self, error: JobError) -> None:
        self._update(outcome=error.outcome, reason=error.reason, log_tail=error.log_tail)

    def _update(self, **fields: object) -> None:
        self._result = self._result.model_copy(update=fields)


def _located(item: Located, paths: SourcePaths, folder: str = "") -> Located:
    return item.model_copy(update={"path": paths.find(item.path, folder)}) if item.path else item


def _why_no_pass(reports: list[BaselineReport]) -> str:
    deciding = ((each.comparison, each.side) for each in reports if each.side.fails)
    reasons = (c.why_no_pass(None if side.unavailable else side.label) for c, side in deciding)
    return " ".join(dict.fromkeys(filter(None, reasons)))
