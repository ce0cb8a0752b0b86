"""Times the calls of a side's process: alone, or by turns with the other side's."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from bot.asyncutil import cancel, uninterrupted, within
from bot.runner.benchmark.channel import Call, CallEndedError, Reply
from bot.runner.benchmark.timed_calls import Observation, TimedCall

T = TypeVar("T")
CallTask = Literal["time", "watch", "profile"]

PATIENCE_SECONDS, PATIENCE_FACTOR = 30, 3
"""One side waits for the other that long, and that many times as long as its batch has run."""


class InterleavingError(Exception):
    """The sides cannot take turns. The message ends the sentence that says so."""


class ProcessFailedError(InterleavingError):
    """A process failed, hung or gave wrong results. Others in its batch may have caused that."""


@dataclass(frozen=True)
class CallPlan:
    """What to do with each call of one process."""

    chosen: Collection[str] | None = None
    """None is all. Any other is skipped, and returns what it did before."""
    earlier: Observation = field(default_factory=Observation)
    task: CallTask = "time"
    """`watch` leaves `do_bench` as Triton wrote it."""

    def skips(self, name: str) -> bool:
        return self.chosen is not None and name not in self.chosen and name in self.earlier.calls


@dataclass
class SideProcess:
    """One side's process, and what its calls have given."""

    label: str
    plan: CallPlan
    seen: Observation = field(default_factory=Observation)

    async def on_call(self, call: Call) -> None:
        if self.plan.skips(call.name):
            return await self.skip(call)
        if self.plan.task == "watch" and not call.is_named:
            return self.record(call, await call.order("plain"))
        bursts = (await call.order("warm-up")).bursts
        if self.plan.task == "profile" and call.name in self.plan.earlier.calls:
            await self.profile(call)
            return await self.skip(call)
        for _ in range(max(1, bursts)):
            await call.order("burst")
        return self.record(call, await call.order("finish"))

    async def on_exit(self) -> None:
        """Alone, it has nothing to wait for."""

    async def skip(self, call: Call) -> None:
        await call.order("skip", returned=self.plan.earlier.calls[call.name].returned)

    async def profile(self, call: Call) -> None:
        self.seen.profiles[call.name] = (await call.order("profile")).kernels or []

    def record(self, call: Call, reply: Reply) -> None:
        self.seen.calls[call.name] = TimedCall(
            call.is_named, reply.returned, reply.seconds, reply.launch
        )


class PairedProcess(SideProcess):
    """A side's process whose calls wait for the other side's."""

    def __init__(self, label: str, at_exit: Callable[["PairedProcess"], Awaitable[None]]) -> None:
        super().__init__(label, CallPlan())
        self._at_exit = at_exit
        self.call_count = 0
        self.has_started = asyncio.Event()
        """It has come to its first call, or has ended without one."""
        self.waiting: asyncio.Queue[Call | None] = asyncio.Queue()
        """None comes when the process has no more to do."""
        self.is_busy = False
        self.overlapped = False

    async def on_call(self, call: Call) -> None:
        self.call_count += 1
        self.overlapped |= self.is_busy
        self.is_busy = True
        self.waiting.put_nowait(call)
        self.has_started.set()
        await call.closed.wait()

    async def on_exit(self) -> None:
        await self._at_exit(self)

    def end(self) -> None:
        self.waiting.put_nowait(None)
        self.has_started.set()

    def require_one_call(self) -> None:
        if self.overlapped:
            raise InterleavingError("several processes or threads of a side time calls at once")


class Patience:
    """The time limit on a process that keeps others waiting."""

    def __init__(self) -> None:
        self._started = time.monotonic()

    async def for_one(self, side: PairedProcess, work: Awaitable[T]) -> T:
        seconds = PATIENCE_SECONDS + PATIENCE_FACTOR * (time.monotonic() - self._started)
        try:
            return await within(work, seconds)
        except TimeoutError:
            side.require_one_call()
            raise ProcessFailedError(
                f"{side.label} kept the other waiting for {seconds:.0f} s"
            ) from None

    async def for_all(
        self, sides: Sequence[PairedProcess], works: Sequence[Awaitable[T]]
    ) -> list[T]:
        """The limit applies once the first is done."""
        tasks = [asyncio.ensure_future(work) for work in works]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return [await self.for_one(*each) for each in zip(sides, tasks, strict=True)]
        finally:
            await uninterrupted(cancel(*tasks))


class PairTimer:
    """Lets two processes take turns at each timed call. While one has its turn, the other waits."""

    def __init__(
        self,
        sides: Sequence[PairedProcess],
        on_meeting: Callable[[], Awaitable[None]],
        patience: Patience,
    ) -> None:
        self._sides, self._on_meeting, self._patience = sides, on_meeting, patience
        self._cpu = random.randrange(2**16)

    async def run(self) -> None:
        """Returns when both processes have ended. Raises InterleavingError."""
        count = 0
        while any(calls := await self._both([side.waiting.get() for side in self._sides])):
            if not count:
                await self._on_meeting()
            count += 1
            met = self._agreed(calls)
            try:
                await self._serve(met, count)
            except CallEndedError:
                raise ProcessFailedError(f"a process failed in {met[0].name}") from None
            finally:
                for call in met:
                    call.closed.set()
        if not count:
            raise InterleavingError("it calls neither measure nor Triton's do_bench")

    def _agreed(self, calls: Sequence[Call | None]) -> list[Call]:
        met = [call for call in calls if call]
        if len(met) == len(calls) and met[0].name == met[1].name:
            return met
        names = (call.name if call else "nothing more" for call in calls)
        doing = (
            f"{side.label} times {name}" for side, name in zip(self._sides, names, strict=True)
        )
        raise InterleavingError(" where ".join(doing))

    async def _serve(self, calls: list[Call], number: int) -> None:
        turns, name = list(zip(self._sides, calls, strict=True)), calls[0].name
        skips = all(side.plan.skips(name) for side in self._sides)
        profiles = all(
            s.plan.task == "profile" and name in s.plan.earlier.calls for s in self._sides
        )
        if not skips:
            warmed = await self._both([call.order("warm-up") for call in calls])
            if profiles:
                for side, call in turns:
                    await self._patience.for_one(side, side.profile(call))
            else:
                await self._take_turns(
                    turns[:: (-1) ** number], max(1, *(e.bursts for e in warmed))
                )
        for side in self._sides:
            side.is_busy = False  # Before the last order, after which its next call may come.
        if skips or profiles:
            await self._both([side.skip(call) for side, call in turns])
            return
        for side, call in turns:
            side.record(call, await self._patience.for_one(side, call.order("finish")))

    async def _take_turns(self, turns: list[tuple[PairedProcess, Call]], bursts: int) -> None:
        """In the order ab, ba, ab, so that a drift favours neither."""
        for burst in range(bursts):
            for side, call in turns[:: (-1) ** burst]:
                for each in self._sides:
                    each.require_one_call()
                if (await self._patience.for_one(side, call.order("burst", cpu=self._cpu))).waits:
                    raise InterleavingError(f"{call.name} waits for the GPU, at {side.label}")

    async def _both(self, works: Sequence[Awaitable[T]]) -> list[T]:
        return await self._patience.for_all(self._sides, works)
