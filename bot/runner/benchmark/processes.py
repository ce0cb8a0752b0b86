"""Runs a benchmark's command for one side, and gathers what the process gave."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.asyncutil import in_thread
from bot.pipeline.spec import BenchmarkSpec, StepSpec
from bot.runner.benchmark import channel, flopgate_bench
from bot.runner.benchmark.results_files import ResultsFiles
from bot.runner.benchmark.timed_calls import Observation
from bot.runner.benchmark.timing import CallPlan, SideProcess
from bot.runner.errors import JobError
from bot.runner.job.environment import JobEnvironment
from bot.runner.job.steps import StepCall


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
        await self.clear_results(job_env)
        await self.run(job_env, side, asyncio.Lock(), cases=cases)
        return await self.with_results(job_env, side, complete=not cases)

    async def run(
        self,
        job_env: JobEnvironment,
        side: SideProcess,
        tuning: asyncio.Lock,
        *,
        cases: Sequence[str] = (),
        beside: Sequence[JobEnvironment] = (),
        label: str = "",
    ) -> None:
        assert job_env.steps
        benchmark, variables = self.benchmark, job_env.variables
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
        async with channel.listening(variables.actual, variables.seen, side, tuning) as folder:
            env = {
                "FLOPGATE_ROUND": str(self.number),
                flopgate_bench.FOLDER_VARIABLE: str(folder),
                flopgate_bench.CHECKOUTS_VARIABLE: os.pathsep.join(checkouts),
            }
            call = StepCall(step, env=env, files=listing, python_path=str(folder), label=label)
            await job_env.steps.run(call)

    async def results_files(self, job_env: JobEnvironment) -> ResultsFiles:
        assert job_env.steps
        await job_env.steps.executor.share_files()
        return ResultsFiles(self.benchmark, job_env)

    async def clear_results(self, job_env: JobEnvironment, begun: Mapping[str, bytes] = {}) -> None:
        await in_thread((await self.results_files(job_env)).clear, begun)

    async def with_results(
        self, job_env: JobEnvironment, side: SideProcess, complete: bool
    ) -> Observation:
        written = await self.results_files(job_env)
        if side.plan.task == "profile":
            return side.seen
        if self.benchmark.results:
            # A baseline may predate one of the files, and a round of chosen cases may skip one.
            needs_every_file = complete and job_env is self.head
            side.seen.from_files = await in_thread(written.measurements, needs_every_file)
        elif not side.seen.calls and side.plan.chosen is None:
            raise JobError(
                "The benchmark timed nothing. Call flopgate_bench.measure or Triton's do_bench, "
                "or name the files that it writes as its results."
            )
        return side.seen
