"""The faults that only Actions jobs can meet, beside the others."""

from contextlib import suppress

import psutil

from benchmarks.faults.cluster import Cluster, Runner
from benchmarks.faults.faults import WRITES, Dealer
from benchmarks.faults.oracle import Oracle


class ServedDealer(Dealer):
    runs_per_round = 4
    writes = (
        *WRITES,
        *[("POST", r"/generate-jitconfig$")] * 3,
        ("POST", r"/rerun(-failed-jobs)?$"),
        ("POST", r"/cancel$"),
        ("DELETE", r"/runners/"),
    )

    def __init__(self, cluster: Cluster, oracle: Oracle, seed: int) -> None:
        super().__init__(cluster, oracle, seed)
        self._deck |= {
            "Runner.Listener killed": self._kill_listener,
            "webhooks doubled and reordered": self._shuffle_webhooks,
        }
        self.counts.update(dict.fromkeys(self._deck, 0))

    async def _kill_runner(self) -> None:
        await self._lie_in_wait(lambda: any(map(_listeners, self._cluster.runners)))
        await self._pause(0, 0.1)
        busy = list(filter(_listeners, self._cluster.runners))
        await self._kill_one([each.program for each in busy or self._cluster.runners])

    async def _kill_listener(self) -> int:
        """At any point of its life: starting, idle, in the hook, or in a step."""

        def listeners() -> list[psutil.Process]:
            return [each for runner in self._cluster.runners for each in _listeners(runner)]

        await self._lie_in_wait(listeners)
        await self._pause(0, 0.1)
        await self._lie_in_wait(listeners)
        with suppress(IndexError, psutil.NoSuchProcess):
            self._random.choice(listeners()).kill()
            return 1
        return 0

    async def _shuffle_webhooks(self) -> int:
        webhooks = self._cluster.github.webhooks
        with webhooks.held() as late:
            await self._pause(0.1, 0.4)
            await self._lie_in_wait(lambda: len(late) > 1)
        for delivery in self._random.sample(late * 2, len(late) * 2):
            webhooks.enqueue(delivery)
        return len(late)


def _listeners(runner: Runner) -> list[psutil.Process]:
    """Only those that descend from the run's own agent."""
    if runner.program.killed:
        return []
    with suppress(psutil.NoSuchProcess):
        descendants = psutil.Process(runner.program.process.pid).children(recursive=True)
        return [each for each in descendants if each.name() == "Runner.Listener"]
    return []
