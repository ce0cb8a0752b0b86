"""The benchmark loop: the head against its baselines, in rounds or pairs, until it is decided."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import islice

from bot.asyncutil import in_thread
from bot.pipeline.spec import BenchmarkSpec
from bot.protocol import BaselineReport
from bot.results import Comparison, Measurement, Round, Rules, compare
from bot.runner import files
from bot.runner.benchmark.batches import Batch, DamagedFilesError, batch_size
from bot.runner.benchmark.causes import differences
from bot.runner.benchmark.isolation import IsolationError, SideIsolation
from bot.runner.benchmark.processes import BenchmarkProcesses
from bot.runner.benchmark.results_files import ResultsFiles
from bot.runner.benchmark.timed_calls import (
    LAUNCH_THRESHOLD,
    CallSources,
    Observation,
    unpairable_call,
)
from bot.runner.benchmark.timing import CallPlan, CallTask, InterleavingError, ProcessFailedError
from bot.runner.errors import CancelledByServerError, JobError, MachineError
from bot.runner.job.environment import JobEnvironment
from bot.runner.transfers import archives

# Of the time that the job has left, so that a baseline which hangs cannot time the head out.
BASELINE_TIME_SHARE = 0.75
# Another round starts only if this many of the last one would fit before the job's timeout.
ROUND_MARGIN = 2
PAIR_TIME_SHARE = 0.4
"""So that separate rounds still have time after a pair in which both sides hang."""
PROFILED_CASES = 5


@dataclass
class _Baseline:
    job_env: JobEnvironment
    unavailable: str | None
    rounds: list[Round] = field(default_factory=list)
    comparison: Comparison | None = None
    first: dict[JobEnvironment, Observation] = field(default_factory=dict)
    """The first round, which times every call."""
    sources: CallSources | None = None
    causes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_wanted(self) -> bool:
        return not self.unavailable and (not self.comparison or self.comparison.another_round)

    @property
    def in_doubt(self) -> list[str]:
        return self.comparison.in_doubt if self.comparison else []


class BenchmarkSession:
    def __init__(
        self, benchmark: BenchmarkSpec, head: JobEnvironment, baselines: list[JobEnvironment]
    ) -> None:
        self._benchmark = benchmark
        self._interleaves = benchmark.interleave
        self._batch_size = 1
        self._end = math.inf
        self._note: str | None = None
        self._head = head
        self._baselines = [_Baseline(job_env, job_env.side.unavailable) for job_env in baselines]
        self._overlay = head.scratch / "overlay.tar.gz"
        self._isolation = SideIsolation([head, *self.usable_baselines()], self._overlay)
        self.head_rounds: list[list[Measurement]] = []

    async def prepare(self) -> None:
        """Call it before the head's steps, which may change the overlay's files."""
        patterns = self._head.variables.patterns(self._benchmark.overlay)
        names = await in_thread(files.select, self._head.workspace, patterns)
        if self._benchmark.overlay and not names:
            shown = ", ".join(patterns) or "which comes out empty"
            raise JobError(f"No file matches the benchmark's overlay, {shown}.")
        await in_thread(archives.pack, self._head.workspace, names, self._overlay)
        await self._isolation.begin()

    async def run(self) -> list[BaselineReport]:
        await self._isolation.after_head_steps()
        await self._set_up(self._wanted())
        self._end = time.monotonic() + 60 * (self._benchmark.max_minutes or math.inf)
        self._batch_size = min(batch_size(self._benchmark, self._head), self._benchmark.max_rounds)
        while True:
            try:
                await self._run_rounds()
                break
            except InterleavingError as error:
                await self._fall_back(error)
        for baseline in self._baselines:
            await self._find_causes(baseline)
        return [await self._report(baseline) for baseline in self._baselines]

    @property
    def _rules(self) -> Rules:
        return Rules(
            thresholds=[*self._benchmark.thresholds, LAUNCH_THRESHOLD],
            max_rounds=self._benchmark.max_rounds,
            interleaved=self._interleaves,
            pairs_at_once=self._batch_size,
            noise=self._head.context.assignment.noise,
        )

    async def _run_rounds(self) -> None:
        self._interleaves &= bool(self._wanted())
        number = 0
        while not number or self._wanted():
            started, number = time.monotonic(), number + 1
            await (self._run_batches() if self._interleaves else self._run_round(number))
            if number == 1:
                names = await in_thread(ResultsFiles(self._benchmark, self._head).names)
                await self._isolation.check_first_round(self.usable_baselines(), names)
            has_time = self._has_time(time.monotonic() - started)
            for baseline in self._wanted():
                await self._judge(baseline, final=not has_time)

    async def _fall_back(self, error: InterleavingError) -> None:
        """From batches to single pairs, and from those to separate rounds.

        What was measured is dropped, since it is in doubt or would give different figures.
        """
        cause = str(error).rstrip(".")
        if self._batch_size > 1 and isinstance(error, ProcessFailedError):
            self._note = f"The pairs started one at a time, since {cause}."
        else:
            self._note = f"The sides could not take turns, and ran separately: {cause}."
            self._interleaves = False
        self._head.job_log.report("notice", self._note)
        self._batch_size, self.head_rounds = 1, []
        self._baselines = [_Baseline(each.job_env, each.unavailable) for each in self._baselines]
        await self._isolation.after_failed_pair()
        damaged = error.job_envs if isinstance(error, DamagedFilesError) else set()
        if self._head in damaged:
            await self._isolation.set_up(self._head)
        await self._set_up([each for each in self._wanted() if each.job_env in damaged])

    async def _set_up(self, baselines: list[_Baseline]) -> None:
        for baseline in baselines:
            async with self._tolerating(baseline, "does not build"):
                await self._isolation.set_up(baseline.job_env)

    def usable_baselines(self) -> list[JobEnvironment]:
        return [baseline.job_env for baseline in self._baselines if not baseline.unavailable]

    def _wanted(self) -> list[_Baseline]:
        return [baseline for baseline in self._baselines if baseline.is_wanted]

    def _has_time(self, round_seconds: float) -> bool:
        fits_the_job = round_seconds * ROUND_MARGIN < self._head.context.seconds_left
        return fits_the_job and time.monotonic() + round_seconds < self._end

    async def _run_round(self, number: int) -> None:
        """Every other round runs backwards, so that a drifting machine favours no side."""
        baselines = self._wanted()
        processes = self._processes(number, f"Benchmark, round {number}")
        in_doubt = list(dict.fromkeys(case for each in baselines for case in each.in_doubt))
        if number % 2:
            head = await self._measure(processes, self._head, in_doubt)
            bases = [await self._measure_baseline(processes, each) for each in baselines]
        else:
            baselines.reverse()
            bases = [await self._measure_baseline(processes, each) for each in baselines]
            head = await self._measure(processes, self._head, in_doubt)
        alone = CallSources(Observation(), head, bool(self._benchmark.results))
        self.head_rounds.append(alone.measurements(head))
        for baseline, base in zip(baselines, bases, strict=True):
            await self._add_round(baseline, {baseline.job_env: base, self._head: head}, None)

    async def _run_batches(self) -> None:
        later = len(wanted := self._wanted())
        for baseline in wanted:
            later -= 1
            started, first = time.monotonic(), len(baseline.rounds) + 1
            last = min(first + self._batch_size - 1, self._benchmark.max_rounds)
            rounds = [self._processes(n, f"Benchmark, pair {n}") for n in range(first, last + 1)]
            title = f"Benchmark, pairs {first} to {last}" if last > first else rounds[0].title
            async with self._batch(baseline, rounds, title) as batch:
                while baseline.is_wanted:
                    await self._time_pair(baseline, batch)
                    # The baselines that come later need as long as this one has had.
                    needed = batch.pair_seconds + later * (time.monotonic() - started)
                    if not (batch.pairs_left and self._has_time(needed)):
                        break
                    await self._judge(baseline, final=False)

    @asynccontextmanager
    async def _batch(
        self, baseline: _Baseline, rounds: list[BenchmarkProcesses], title: str
    ) -> AsyncIterator[Batch]:
        job_envs = [self._head, baseline.job_env]
        async with self._isolation.measuring_together(job_envs) as on_meeting:
            # Whatever fails here is tried again in another way, or is only a profile.
            with self._head.job_log.step(title, is_excused=lambda: True):
                async with Batch(rounds, job_envs, on_meeting).running() as batch:
                    yield batch

    async def _time_pair(self, baseline: _Baseline, batch: Batch) -> None:
        cases = {*baseline.in_doubt} if baseline.sources else None
        calls = baseline.sources.calls_behind(baseline.in_doubt) if baseline.sources else None
        seen = await self._run_pair(baseline, batch, calls, "time")
        if broken := [
            e for each in seen.values() for e in each.from_files if e.problem and not e.skipped
        ]:
            raise ProcessFailedError(f"{broken[0].case} failed, perhaps for want of memory")
        sources = await self._add_round(baseline, seen, cases)
        if sources.timed_otherwise:
            raise InterleavingError(f"the script times {sources.timed_otherwise[0]} by itself")
        if cases and self._batch_size > 1:  # A script may keep a file open that all of them share.
            own = await in_thread(CallSources, seen[baseline.job_env], seen[self._head], True)
            if mixed := sorted(cases.intersection(own.timed_otherwise)):
                raise ProcessFailedError(f"the result of {mixed[0]} is not its own pair's")
        self.head_rounds.append(baseline.rounds[-1].head)
        self._head.job_log.info(f"Pair {len(baseline.rounds)} is timed.")

    async def _run_pair(
        self, baseline: _Baseline, batch: Batch, calls: set[str] | None, task: CallTask
    ) -> dict[JobEnvironment, Observation]:
        plans = {
            each: CallPlan(calls, baseline.first.get(each, Observation()), task)
            for each in (self._head, baseline.job_env)
        }
        try:
            async with asyncio.timeout(self._head.context.seconds_left * PAIR_TIME_SHARE):
                return await batch.run_next(plans)
        except TimeoutError:
            raise InterleavingError("a pair took too much of the job's time") from None

    async def _add_round(
        self, baseline: _Baseline, seen: dict[JobEnvironment, Observation], only: set[str] | None
    ) -> CallSources:
        base, head = seen[baseline.job_env], seen[self._head]
        if not baseline.sources:
            if name := unpairable_call(base, head, bool(self._benchmark.results)):
                raise JobError(
                    f"Several calls go by {name}, and more on one side, so they cannot be paired. "
                    "Name each with flopgate_bench.measure, or in a results file."
                )
            baseline.first = seen
            baseline.sources = await in_thread(
                CallSources, base, head, bool(self._benchmark.results)
            )
        baseline.rounds.append(baseline.sources.round_of(base, head, only))
        return baseline.sources

    async def _judge(self, baseline: _Baseline, final: bool) -> None:
        baseline.comparison = await in_thread(compare, baseline.rounds, self._rules, final=final)

    async def _measure_baseline(
        self, processes: BenchmarkProcesses, baseline: _Baseline
    ) -> Observation:
        async with self._tolerating(baseline, "cannot be measured"):
            return await self._measure(processes, baseline.job_env, baseline.in_doubt)
        return Observation()

    async def _measure(
        self, processes: BenchmarkProcesses, job_env: JobEnvironment, cases: list[str]
    ) -> Observation:
        if self.head_rounds and {each.case for each in self.head_rounds[0]} <= {*cases}:
            cases = []  # No list means all of them.
        plan = CallPlan(task="watch" if self._benchmark.results else "time")
        async with self._isolation.measuring(job_env):
            return await processes.run_alone(job_env, plan, cases)

    async def _find_causes(self, baseline: _Baseline) -> None:
        """Profiles the worst regressions, after the verdict, which nothing here can change."""
        if baseline.unavailable or not (baseline.comparison and baseline.sources):
            return
        regressed = [case for case in baseline.comparison.ranked if case.verdict == "regressed"]
        found = (
            (baseline.sources.call_of(each.case, each.metric), each.case) for each in regressed
        )
        timed = baseline.first[self._head].calls
        on_gpu = {call: case for call, case in found if call in timed and timed[call].may_use_a_gpu}
        if not (cases := dict(islice(on_gpu.items(), PROFILED_CASES))):
            return
        try:
            async with asyncio.timeout(self._head.context.seconds_left * PAIR_TIME_SHARE):
                seen = await self._profile(baseline, {*filter(None, cases)})
        except CancelledByServerError:
            raise
        except (JobError, InterleavingError, TimeoutError) as error:
            self._head.job_log.info(f"The regressions could not be profiled. {error}")
            return
        base, head = seen[baseline.job_env].profiles, seen[self._head].profiles
        for call, case in cases.items():
            if call in base and call in head and (lines := differences(base[call], head[call])):
                baseline.causes.setdefault(case, []).extend(lines)

    async def _profile(
        self, baseline: _Baseline, calls: set[str]
    ) -> dict[JobEnvironment, Observation]:
        processes = self._processes(len(baseline.rounds) + 1, "Profile")
        if self._interleaves:
            async with self._batch(baseline, [processes], processes.title) as batch:
                return await self._run_pair(baseline, batch, calls, "profile")
        seen = {}
        for job_env, earlier in baseline.first.items():
            async with self._isolation.measuring(job_env):
                seen[job_env] = await processes.run_alone(
                    job_env, CallPlan(calls, earlier, "profile")
                )
        return seen

    def _processes(self, number: int, title: str) -> BenchmarkProcesses:
        return BenchmarkProcesses(self._benchmark, self._head, number, title)

    @asynccontextmanager
    async def _tolerating(self, baseline: _Baseline, failure: str) -> AsyncIterator[None]:
        """A baseline's own failure is no fault of the head, and only makes it unavailable."""
        job_env = baseline.job_env
        try:
            async with asyncio.timeout(job_env.context.seconds_left * BASELINE_TIME_SHARE):
                yield
        except (MachineError, CancelledByServerError, IsolationError):
            raise
        except (JobError, TimeoutError) as error:
            cause = str(error) or "It ran out of time."
            baseline.unavailable = f"{job_env.side.label} {failure}. {cause}"
            job_env.job_log.info(f"No baseline: {baseline.unavailable}")
            await job_env.stop()

    async def _report(self, baseline: _Baseline) -> BaselineReport:
        side = baseline.job_env.side
        if baseline.comparison and not baseline.unavailable:
            return BaselineReport(
                side=side, comparison=baseline.comparison, note=self._note, causes=baseline.causes
            )
        # A baseline that is lost in a later round must not take the earlier rounds' loss with it.
        if paired := baseline.rounds[:-1]:
            earlier = await in_thread(compare, paired, self._rules, final=True)
            if earlier.failed or earlier.undecided:
                return BaselineReport(side=side, comparison=earlier)
        alone = [Round(base=[], head=head) for head in self.head_rounds]
        comparison = await in_thread(compare, alone, self._rules, final=True)
        side = side.model_copy(update={"unavailable": baseline.unavailable})
        return BaselineReport(side=side, comparison=comparison)
