"""One fault run, from starting the processes to the report."""

import asyncio
import json
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import ClassVar, Self

from benchmarks.faults.cluster import Cluster, open_cluster
from benchmarks.faults.faults import Dealer
from benchmarks.faults.oracle import CRASHED, LEFT, Oracle
from benchmarks.faults.people import POLL_SECONDS, GaveUpError, People
from benchmarks.faults.project import main_branch
from bot.service import in_background

MOST_PROBLEMS = 10


@dataclass(frozen=True)
class Options:
    runs: int
    seed: int
    database: str
    outage_seconds: float
    lease_seconds: float
    patience: float
    actions_runner: Path | None


@dataclass
class FaultRun:
    at_once: ClassVar[int] = 12

    options: Options
    cluster: Cluster
    oracle: Oracle
    dealer: Dealer
    people: People
    finished: int = 0

    @classmethod
    async def prepare(cls, options: Options, cluster: Cluster, ledger: Path) -> Self:
        oracle = Oracle(ledger / "lines")
        await cluster.project.push(main_branch(ledger))
        people = People(cluster, oracle, ledger, options.patience + options.outage_seconds)
        return cls(options, cluster, oracle, Dealer(cluster, oracle, options.seed), people)

    async def play(self) -> None:
        numbers = iter(range(self.options.runs))
        async with in_background(self._watch()):
            async with asyncio.TaskGroup() as tasks:  # If the dealer fails, so does the run.
                dealing = tasks.create_task(self.dealer.deal())
                await asyncio.gather(*(self._contribute(numbers) for _ in range(self.at_once)))
                self.dealer.closing = True
                await self.dealer.table.acquire()
                dealing.cancel()
            self.cluster.github.faults.clear()
            for story in self.people.stories.copy():
                await self._unless_hopeless(self.people.look_back(story))
            await self._look_for_leftovers()
        self._look()

    def report(self) -> Iterator[str]:
        yield f"{self.finished} of {self.options.runs} runs, {self.people.commands} commands"
        sections = {
            **self._played(),
            "Faults that struck": self.dealer.counts,
            "Sound commits that needed /rerun-failed-ci": self.people.reruns,
            "Errors that the processes logged": self._logged_errors(),
            "Broken promises": {name: len(cases) for name, cases in self.oracle.broken.items()},
        }
        for title, counts in sections.items():
            yield f"\n{title}{'' if counts else ': none'}"
            yield from (f"{count:7}  {name}" for name, count in counts.items())
        yield from self._broken_promises()
        if idle := [fault for fault, count in self.dealer.counts.items() if not count]:
            yield f"\nNot tested, since it never struck: {', '.join(idle)}"
        if not self.cluster.has_docker:
            yield "\nNot tested: containers. They need Docker, and script/test-image."

    def _played(self) -> dict[str, Counter[str]]:
        return {"Jobs started, on simulated GPUs (boxed runs in Docker)": self.oracle.starts()}

    def _broken_promises(self) -> Iterator[str]:
        for promise, cases in self.oracle.broken.items():
            yield from (f"{promise}: {case}" for case in sorted(cases))

    @property
    def problems(self) -> int:
        return sum(map(len, self.oracle.broken.values()))

    async def _contribute(self, numbers: Iterator[int]) -> None:
        for number in numbers:
            if number == self.options.runs - 1:  # So that even a short run meets every fault.
                await self.dealer.dealt_all.wait()
            if self.options.outage_seconds and number == self.options.runs // 2:
                await self._unless_hopeless(self._outage())
            await self._unless_hopeless(self._run(number))
            self.dealer.runs_over.release()

    async def _run(self, number: int) -> None:
        await self.people.play(number, Random(f"{self.options.seed}/{number}"))
        self.finished += 1
        if self.finished % 25 == 0:
            so_far = f"{time.strftime('%X')} {self.finished} runs"
            print(so_far, *self._broken_promises(), sep="; ", file=sys.stderr)

    async def _outage(self) -> None:
        async with self.dealer.table:
            await self.people.sit_out(self.options.outage_seconds)
        self.dealer.counts[f"all servers away for {self.options.outage_seconds:g} s"] += 1

    async def _unless_hopeless(self, step: Awaitable[None]) -> None:
        """Each problem can take the whole patience, so after a few the rest is left out."""
        task = asyncio.ensure_future(step)
        if self.problems >= MOST_PROBLEMS:
            task.cancel()
            return
        with suppress(GaveUpError):
            await task

    async def _watch(self) -> None:
        while True:
            self._look()
            await asyncio.sleep(0.1)

    def _look(self) -> None:
        """Every check that was written, as GitHub's answers and its events show it."""
        github = self.cluster.github
        self.oracle.catch_up()
        for exchange in github.exchanges:
            self.dealer.note(exchange)
            if (
                exchange.method != "GET"
                and "/check-runs" in exchange.path
                and exchange.status < 300
            ):
                self.oracle.see_check(exchange.response_body)
        for delivery in github.webhooks.log:
            if delivery.event == "check_run":
                self.oracle.see_check(delivery.payload["check_run"])
        github.exchanges.clear()
        github.webhooks.log.clear()
        for program in self.cluster.programs:
            if program.has_crashed:
                self.oracle.broken[CRASHED].add(program.log.stem)

    async def _look_for_leftovers(self) -> None:
        lines = self.people.ledger / "lines"
        deadline = time.monotonic() + self._tidying_seconds
        while True:
            size = lines.stat().st_size
            await asyncio.sleep(2 * POLL_SECONDS)
            left = self._leftovers() + ["a job still works"] * (lines.stat().st_size > size)
            if not left or time.monotonic() > deadline:
                return self.oracle.broken[LEFT].update(left)

    @property
    def _tidying_seconds(self) -> float:
        """A cancelled job has two leases to go."""
        return 2 * self.options.lease_seconds + 10

    def _leftovers(self) -> list[str]:
        return self.cluster.containers()

    def _logged_errors(self) -> Counter[str]:
        errors: Counter[str] = Counter()
        for program in self.cluster.programs:
            for line in program.log.read_text(errors="replace").splitlines():
                if '"level": "error"' in line:
                    entry = json.loads(line)
                    cause = entry.get("exception", "").rpartition("\n")[2]
                    errors[f"{entry['event'].splitlines()[0]} {cause}"[:200]] += 1
                elif line.startswith("Traceback"):
                    errors["a traceback"] += 1
        return errors


async def fault_run(kind: type[FaultRun], options: Options, folder: Path) -> bool:
    """Prints the report, and says whether every promise held."""
    began, ledger = time.monotonic(), folder / "ledger"
    ledger.mkdir()
    async with open_cluster(
        folder,
        ledger,
        postgresql=options.database == "postgresql",
        lease_seconds=options.lease_seconds,
        actions_runner=options.actions_runner,
    ) as cluster:
        run = await kind.prepare(options, cluster, ledger)
        await cluster.project.until(lambda: cluster.project.api("GET", "labels"))  # It has swept.
        try:
            await run.play()
        finally:  # Also if it is interrupted.
            print(*run.report(), sep="\n")
    print(f"\n{'FAILED' if run.problems else 'Passed'} after {time.monotonic() - began:.0f} s.")
    return not run.problems
