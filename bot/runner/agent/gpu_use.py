"""Samples how busy the GPUs of running jobs are, with one query for the whole machine."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bot.asyncutil import first_of
from bot.protocol import Gpu, GpuUse, Step
from bot.runner.agent.quiet import QuietLock
from bot.runner.gpus import amd, nvidia
from bot.runner.gpus.driver import DriverError

SAMPLE_SECONDS = 15.0
IDLE_PERCENT = 1
"""A GPU that ran kernels for less of the driver's last period than this is idle."""


@dataclass
class SampledJob:
    gpus: list[Gpu]
    current_step: Callable[[], str]
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    idle_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def by_step(self, steps: list[Step]) -> list[GpuUse]:
        """Only under the names of these steps, which have been masked once more since."""
        reported = {step.name for step in steps}
        names = defaultdict(list)
        for name in self.seconds:
            names[name if name in reported else ""].append(name)
        return [
            GpuUse(
                step=step,
                seconds=sum(self.seconds[name] for name in sampled),
                idle_seconds=sum(self.idle_seconds[name] for name in sampled),
            )
            for step, sampled in names.items()
        ]


class GpuSampler:
    def __init__(self, quiet: QuietLock) -> None:
        self._quiet = quiet
        self._jobs: dict[int, SampledJob] = {}

    @contextmanager
    def watching(self, job: SampledJob) -> Iterator[None]:
        self._jobs[id(job)] = job
        try:
            yield
        finally:
            del self._jobs[id(job)]

    async def run(self) -> None:
        while True:
            async with self._quiet.background():
                await first_of(self._sample_regularly(), self._quiet.wanted())

    async def _sample_regularly(self) -> None:
        """By a clock of its own, so that steps shorter than the period get their share too."""
        last = time.monotonic()
        while True:
            await asyncio.sleep(SAMPLE_SECONDS)
            earlier, last = last, time.monotonic()
            with suppress(DriverError):  # The probes report that.
                await self._sample(last - earlier)

    async def _sample(self, seconds: float) -> None:
        steps = [(job, job.current_step()) for job in self._jobs.values()]
        gpus = [gpu for job, _ in steps for gpu in job.gpus if gpu.vendor]
        if not gpus:
            return
        percents = await (nvidia if gpus[0].vendor == "nvidia" else amd).busy_percents(gpus)
        for job, step in steps:
            for percent in (percents[gpu.id] for gpu in job.gpus if gpu.id in percents):
                job.seconds[step] += seconds
                job.idle_seconds[step] += seconds if percent < IDLE_PERCENT else 0
