"""Runs a benchmark's command: for one side alone, or for two that take turns."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot import results
from bot.asyncutil import cancel, in_thread, uninterrupted
from bot.pipeline.spec import BenchmarkSpec, StepSpec
from bot.results import Measurement
from bot.runner import files
from bot.runner.benchmark import channel, flopgate_bench
from bot.runner.benchmark.timed_calls import Observation
from bot.runner.benchmark.timing import (
    CallPlan,
    InterleavingError,
    PairedProcess,
    PairTimer,
    SideProcess,
)
from bot.runner.errors import CancelledByServerError, JobError, MachineError
from bot.runner.job.environment import JobEnvironment
from bot.runner.job.steps import StepCall

MAX_RESULT_FILES = 200


@dataclass(frozen=True)
class BenchmarkProcesses:
    """The command's runs in one round."""

    benchmark: BenchmarkSpec
    head: JobEnvironment
    number: int
    title: str

    async def run_alone(
        self, job_env: JobEnvironment, plan: CallPlan, cases: Sequence[str] = ()
    ) -> Observation:
        """`cases` are those that the command is told of; none means all."""
        side = SideProcess(job_env.side.label, plan)
        await self._run(job_env, side.time_alone, asyncio.Lock(), cases)
        return await self._with_files(job_env, side, complete=not cases)

    async def run_pair(
        self, plans: Mapping[JobEnvironment, CallPlan], on_meeting: Callable[[], Awaitable[None]]
    ) -> dict[JobEnvironment, Observation]:
        """Raises InterleavingError for any failure, which separate rounds then have to explain."""
        sides = {each: PairedProcess(each.side.name, plan) for each, plan in plans.items()}
        tuning = asyncio.Lock()

        async def run(job_env: JobEnvironment, side: PairedProcess) -> None:
            others = [each for each in sides if each is not job_env]
            try:
                await self._run(job_env, side.hand_over, tuning, (), others)
                await self._with_files(job_env, side, complete=True)
            except (MachineError, CancelledByServerError):
                raise
            except JobError as error:
                raise InterleavingError(
                    f"{side.label} failed beside the other. {error.reason}"
                ) from error
            side.waiting.put_nowait(None)

        timer = PairTimer([*sides.values()], on_meeting)
        tasks = [
            asyncio.create_task(work) for work in (*map(run, sides, sides.values()), timer.run())
        ]
        try:
            await asyncio.gather(*tasks)
        finally:
            await uninterrupted(cancel(*tasks))
        return {job_env: side.seen for job_env, side in sides.items()}

    async def _run(
        self,
        job_env: JobEnvironment,
        handle: Callable[[channel.Call], Awaitable[None]],
        tuning: asyncio.Lock,
        cases: Sequence[str],
        beside: Sequence[JobEnvironment] = (),
    ) -> None:
        assert job_env.steps
        benchmark, variables = self.benchmark, job_env.variables
        patterns = variables.patterns(benchmark.results)
        if benchmark.results and all(each[0] == "!" for each in patterns):
            raise JobError("The benchmark's `results` name no file.")
        await job_env.steps.executor.share_files()
        await in_thread(_delete_results, job_env, patterns)
        settings = {
            "name": f"{self.title}, {job_env.side.name}",
            "working_directory": benchmark.working_directory,
        }
        step = StepSpec(run=benchmark.run, shell=benchmark.shell).model_copy(update=settings)
        listing = {"FLOPGATE_CASES_FILE": "".join(f"{case}\n" for case in cases)} if cases else {}
        checkouts = [
            variables.env.get(flopgate_bench.CHECKOUTS_VARIABLE, ""),
            *(str(e.workspace) for e in beside),
        ]
        async with channel.listening(variables.actual, variables.seen, handle, tuning) as folder:
            env = {
                "FLOPGATE_ROUND": str(self.number),
                flopgate_bench.FOLDER_VARIABLE: str(folder),
                flopgate_bench.CHECKOUTS_VARIABLE: os.pathsep.join(checkouts),
            }
            label = job_env.side.name if beside else ""
            call = StepCall(step, env=env, files=listing, python_path=str(folder), label=label)
            await job_env.steps.run(call)
        await job_env.steps.executor.share_files()

    async def _with_files(
        self, job_env: JobEnvironment, side: SideProcess, complete: bool
    ) -> Observation:
        if side.plan.task == "profile":
            return side.seen
        if self.benchmark.results:
            patterns = job_env.variables.patterns(self.benchmark.results)
            side.seen.from_files = await in_thread(self._read_results, job_env, patterns, complete)
        elif not side.seen.calls and side.plan.chosen is None:
            raise JobError(
                "The benchmark timed nothing. Call flopgate_bench.measure or Triton's do_bench, "
                "or name the files that it writes as its results."
            )
        return side.seen

    def _read_results(
        self, job_env: JobEnvironment, patterns: list[str], complete: bool
    ) -> list[Measurement]:
        names = files.select(job_env.workspace, patterns)
        # A baseline may predate one of the files, and a round of chosen cases may skip one.
        required = [[each] for each in patterns if each[0] != "!"]
        for wanted in required if complete and job_env is self.head else [patterns]:
            if not names or not files.select(job_env.workspace, wanted):
                raise JobError(f"The benchmark wrote no {' or '.join(wanted)}.")
        if len(names) > MAX_RESULT_FILES:
            raise JobError(f"The benchmark wrote more than {MAX_RESULT_FILES} results files.")
        # The file's name tells cases apart only where there can be several files.
        qualify = [*map(PurePosixPath, patterns)] != [PurePosixPath(names[0])]
        how, mask, found = self.benchmark.read, job_env.job_log.masker.mask, []
        for name in names:
            data = files.read_inside(job_env.workspace, name, results.MAX_RESULTS_BYTES)
            try:
                found += results.read_measurements(data, name, how, qualify=qualify, mask=mask)
            except results.ResultsError as error:
                cause = str(error).rstrip(".")
                raise JobError(f"The benchmark's results cannot be read. {cause}.") from error
        return found


def _delete_results(job_env: JobEnvironment, patterns: list[str]) -> None:
    """An old file must never be taken for the results of a run that wrote none."""
    for name in map(PurePosixPath, files.select(job_env.workspace, patterns)):
        try:
            with files.open_folder(job_env.workspace, str(name.parent)) as folder:
                os.unlink(name.name, dir_fd=folder)
        except OSError as error:
            raise JobError(f"The old {name} cannot be deleted: {error.strerror}.") from error
