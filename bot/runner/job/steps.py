"""Runs the steps of one side, as GitHub Actions would."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from pydantic import JsonValue

from bot.asyncutil import in_thread
from bot.pipeline import value_rules
from bot.pipeline.fields import known_shell
from bot.pipeline.spec import StepSpec
from bot.runner.errors import JobError, MachineError, TimedOutError
from bot.runner.executors.base import Executor, ProcessSpec
from bot.runner.job.context import JobContext
from bot.runner.job.env_files import StepFiles, strictly
from bot.runner.job.shard import NOT_LISTED_YET, ShardTests, list_position, write_tests_file
from bot.runner.job.variables import JobVariables, checked
from bot.runner.logs.job_log import JobLog, StepOutput
from bot.runner.machine.tool_cache import ToolCache

MAX_TITLE_CHARS = 100
MAX_STDOUT_BYTES = 32 * 2**20
_STDOUT = "stdout"
_WITH_PYTHON_PATH = 'export PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}"; exec "$@"'
_WITH_STDOUT = 'exec "$@" > "$0"'

Conclusion = Literal["success", "failure", "cancelled", "skipped"]


@dataclass(frozen=True)
class StepCall:
    """A step, and what the runner hands to it as data."""

    step: StepSpec
    arguments: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Each variable is set to the path of a file with this text."""
    python_path: str = ""
    """A folder to put before whatever PYTHONPATH the job or its image has."""
    take_stdout: Callable[[str], Awaitable[None]] | None = None
    """Gets the standard output of a step that passes, in place of the log."""
    label: str = ""
    """For one of several that run at once, and share a step in the log. It starts each line."""


@dataclass
class StepRunner:
    context: JobContext
    job_log: JobLog
    variables: JobVariables
    executor: Executor
    tool_cache: ToolCache
    last_output: StepOutput | None = None
    shard: ShardTests | None = None
    """Set once its tests are listed."""

    @property
    def has_no_tests(self) -> bool:
        """Then no further step runs, since `pytest` without arguments would run every test."""
        return self.shard is not None and not self.shard.own

    async def run_all(self) -> None:
        """Raises the first failure, once the steps that ask to run after one have run."""
        pending = iter(self._calls())
        try:
            failures = await self._run_each(pending)
        except asyncio.CancelledError:
            await self._run_after_cancellation(pending)
            raise
        if failures:
            raise failures[0]

    async def run(self, call: StepCall) -> None:
        title = await in_thread(self._title, call.step)
        own_step = self.job_log.step(title, partial(self._tolerates_failure, call.step))
        with contextlib.nullcontext() if call.label else own_step:
            await self._execute(call, title)

    async def _execute(self, call: StepCall, title: str) -> None:
        step_files = StepFiles(self.variables.actual, self.variables.seen)
        spec = await in_thread(self._process, call, step_files)
        output = self.last_output = StepOutput(self.job_log, str(spec.cwd), call.label)
        minutes = checked(value_rules.minutes, self.variables.resolve(call.step.timeout_minutes))
        try:
            async with asyncio.timeout(minutes and minutes * 60):
                code = await self.executor.run(spec, output.feed)
        except TimeoutError:
            code = None
        finally:
            output.feed(b"", final=True)
        if not self.variables.actual.steps.is_dir():  # Its outputs would read as empty.
            raise MachineError(f'The job\'s folder was deleted in step "{title}".', output.tail())
        self._read_env_files(call.step, step_files, output)
        if code is None:
            reason = f'Step "{title}" timed out after {minutes:g} minutes.'
            raise TimedOutError(reason, output.tail())
        if code != 0 and self.context.machine.disk_is_full():
            raise MachineError(f'The runner\'s disk filled up in step "{title}".', output.tail())
        if code != 0:
            raise JobError(f'Step "{title}" exited with code {code}.', output.tail())
        if output.problem:
            raise JobError(f'Step "{title}" failed: {output.problem}', output.tail())
        if call.take_stdout:
            await call.take_stdout(await in_thread(step_files.read, _STDOUT, MAX_STDOUT_BYTES))

    async def _take_list(self, text: str) -> None:
        self.shard = await in_thread(ShardTests, self.context.assignment, text)
        write_tests_file(self.shard.own, self.variables)
        self.job_log.info(self.shard.summary)

    def _calls(self) -> list[StepCall]:
        job, tests = self.context.job, self.context.task.chosen_tests
        calls = [StepCall(step) for step in job.steps]
        if job.shards:
            write_tests_file(tests or [NOT_LISTED_YET], self.variables)
        if job.shards and not tests:
            step = StepSpec(run=job.shards.list_, name="List the tests")
            listing = StepCall(step, take_stdout=self._take_list)
            calls.insert(list_position(job.steps), listing)
        if not tests:
            return calls
        if not job.rerun_test:
            raise JobError("This job has no `rerun-test`, so it cannot run chosen tests.")
        last = job.steps[-1] if job.steps else StepSpec(run=job.rerun_test.run)
        replaced = {"run": job.rerun_test.run, "name": "Chosen tests", "if_": None}
        step = last.model_copy(update={**replaced, "continue_on_error": False})
        return [*calls[:-1], StepCall(step, arguments=tests)]

    async def _run_each(self, calls: Iterator[StepCall]) -> list[JobError]:
        failures = []
        for call in calls:
            try:
                await self._run_if_wanted(call)
            except asyncio.CancelledError:
                self._record(call.step, "cancelled", "cancelled")
                raise
            except MachineError:
                raise
            except JobError as error:
                self.job_log.info(error.reason)
                tolerated = self._tolerates_failure(call.step)
                self._record(call.step, "failure", "success" if tolerated else "failure")
                if not tolerated:
                    failures.append(error)
                    if self.variables.status == "success":
                        self.variables.status = "failure"
        return failures

    async def _run_after_cancellation(self, calls: Iterator[StepCall]) -> None:
        """Steps with `always()` or `cancelled()` get one grace period between them."""
        self.variables.status = "cancelled"
        interrupted = self.last_output
        with contextlib.suppress(TimeoutError, JobError):
            async with asyncio.timeout(self.context.grace_seconds):
                await self._run_each(calls)
        self.last_output = interrupted

    async def _run_if_wanted(self, call: StepCall) -> None:
        if self.has_no_tests or not await in_thread(self._is_wanted, call.step):
            self._record(call.step, "skipped", "skipped")
            return
        guarded = call.step.clear_tool_cache_on_failure
        with self.tool_cache.dirty_until_success() if guarded else contextlib.nullcontext():
            await self.run(call)
        self._record(call.step, "success", "success")

    def _tolerates_failure(self, step: StepSpec) -> bool:
        tolerance = self.variables.resolve(step.continue_on_error)
        return checked(value_rules.continue_on_error, tolerance)

    def _is_wanted(self, step: StepSpec) -> bool:
        env = {}
        # A condition may be there to guard an expression in the step's own `env`.
        for name, template in step.env.items() if step.if_ else ():
            with contextlib.suppress(JobError):
                env[name] = self.variables.render(template)
        return self.variables.holds(step.if_, env)

    def _title(self, step: StepSpec) -> str:
        name = self.variables.render(step.name) if step.name else step.run
        first_line = self.job_log.masker.mask(name).strip().partition("\n")[0]
        return first_line[:MAX_TITLE_CHARS]

    def _process(self, call: StepCall, step_files: StepFiles) -> ProcessSpec:
        step, variables = call.step, self.variables
        layers = [step, self.context.job.defaults.run, self.context.task.defaults.run]
        shell = next((layer.shell for layer in layers if layer.shell), "")
        folder = next((layer.working_directory for layer in layers if layer.working_directory), "")
        step_env = variables.render_all(step.env)
        shell = shell and checked(known_shell, variables.render(shell, step_env))
        script = checked(value_rules.script, variables.render(step.run, step_env))
        prefix = ["/bin/sh", "-c", _WITH_PYTHON_PATH, call.python_path] if call.python_path else []
        if call.take_stdout:
            shell, script = strictly(shell, script)  # Or half of a list would pass for the whole.
            prefix += ["/bin/sh", "-c", _WITH_STDOUT, step_files.write(_STDOUT, "")]
        return ProcessSpec(
            argv=[*prefix, *step_files.command(shell, script, call.arguments)],
            cwd=variables.seen.workspace / variables.render(folder, step_env),
            env={
                **variables.environment(step_env, self.executor.search_path),
                **step_files.variables,
                **call.env,
                **{name: step_files.write(name, text) for name, text in call.files.items()},
            },
        )

    def _read_env_files(self, step: StepSpec, step_files: StepFiles, output: StepOutput) -> None:
        try:
            self.job_log.add_summary(step_files.read("GITHUB_STEP_SUMMARY"))
        except JobError as error:
            self.job_log.report("warning", f"A step's summary is left out. {error.reason}")
        self.variables.env |= step_files.assignments("GITHUB_ENV")
        self.variables.added_paths += filter(None, step_files.read("GITHUB_PATH").splitlines())
        self._entry(step)["outputs"] = {**output.outputs, **step_files.assignments("GITHUB_OUTPUT")}

    def _record(self, step: StepSpec, outcome: Conclusion, conclusion: Conclusion) -> None:
        self._entry(step).update(outcome=outcome, conclusion=conclusion)

    def _entry(self, step: StepSpec) -> dict[str, JsonValue]:
        """The step's part of the `steps` context."""
        entry = self.variables.steps.setdefault(step.id, {"outputs": {}}) if step.id else {}
        assert isinstance(entry, dict)
        return entry
