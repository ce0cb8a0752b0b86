"""The life of a lease: claimed, renewed, and ended by a result or by silence."""

from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from bot.fleet.bell import Bell
from bot.fleet.scheduler import choose
from bot.fleet.secrets import named_secrets, secrets_for
from bot.model import Attempt, Runner
from bot.protocol import Assignment, Gpu, Offer, Outcome, Result
from bot.settings import Settings
from bot.store.database import Store, Transaction
from bot.store.secrets import SealError
from bot.store.tokens import new_token

log = structlog.get_logger()


@dataclass
class Fleet:
    store: Store
    settings: Settings
    clock: Callable[[], float]
    doorbell: Bell
    news: Bell = field(default_factory=Bell)
    """Rung when an attempt is queued, stopped or cleaned up."""
    closed: bool = False
    _listening_since: float = 0
    _last_look: float = 0

    def close(self) -> None:
        """Ends the long polls, so that the process can stop."""
        self.closed = True
        self.news.ring()

    async def check_in(self, runner: Runner, offer: Offer) -> None:
        """Frees what the runner no longer holds: it restarted, or never got the assignment."""
        async with self.store.transaction() as tx:
            await tx.runners.seen(runner.id, offer, self.clock())
            occupying = await tx.leases.occupying(runner.name)
            gone = [attempt for attempt in occupying if attempt.id not in offer.holding]
            for attempt in gone:
                await self._fault(tx, attempt, "The runner restarted, or lost the job.")
            await tx.leases.vacate([attempt.id for attempt in gone])
        if gone:
            self._announce()

    async def claim(self, runner: Runner) -> Assignment | None:
        async with self.store.transaction() as tx:
            occupying, queue = await tx.leases.occupying(runner.name), await tx.leases.queue()
            choice = choose(runner, occupying, queue, await tx.runners.all(), self.clock())
            if choice is None:
                return None
            assignment = await self._assign(tx, runner, *choice)
        self._announce()
        return assignment

    async def renew(self, attempt_id: str) -> bool:
        async with self.store.transaction() as tx:
            return await tx.leases.renew(attempt_id, self.clock() + self.settings.lease_seconds)

    async def finish(self, attempt: Attempt, result: Result) -> bool:
        """Frees the GPUs in any case. False if the result comes too late to count."""
        if result.outcome is Outcome.CANCELLED:
            # Had the server cancelled it, this would come too late. So the machine gave up.
            result = result.model_copy(update={"outcome": Outcome.MACHINE_FAULT})
        async with self.store.transaction() as tx:
            await tx.leases.vacate([attempt.id])
            counts = await tx.attempts.finish(attempt.id, result, self.clock())
            if counts:
                await tx.subjects.wake_run(attempt.run_id, self.clock())
        self._announce()
        return counts or result == attempt.result

    async def expire_leases(self) -> None:
        """After its own outage the server gives runners a whole lease to be heard again."""
        now, lease = self.clock(), self.settings.lease_seconds
        if now - self._last_look > max(lease / 3, 2 * self.settings.tick_seconds):
            self._listening_since = now
        async with self.store.transaction() as tx:
            expired = await tx.leases.expired(now) if now - self._listening_since > lease else []
            for attempt in expired:
                await self._fault(tx, attempt, f"The runner was silent for {lease:g} seconds.")
        self._last_look = now
        if expired:
            self._announce()

    async def _assign(
        self, tx: Transaction, runner: Runner, attempt: Attempt, gpus: list[Gpu]
    ) -> Assignment | None:
        task, token, now = attempt.task, new_token(), self.clock()
        assert task
        try:
            stored = await tx.secrets.all(task.repository_id)
            secrets = secrets_for(task, stored, self.settings.secret_key)
        except SealError as error:
            await self._fault(tx, attempt, str(error))
            return None
        until = now + self.settings.lease_seconds
        if not await tx.leases.grant(attempt.id, runner.name, gpus, token, now, until):
            return None
        await tx.subjects.wake_run(attempt.run_id, now)
        return Assignment(
            attempt_id=attempt.id,
            token=token,
            task=task,
            gpus=gpus,
            secrets=secrets,
            withheld_secrets=[name for name in named_secrets(task) if name not in secrets],
        )

    async def _fault(self, tx: Transaction, attempt: Attempt, reason: str) -> None:
        result = Result(outcome=Outcome.MACHINE_FAULT, reason=reason)
        if await tx.attempts.finish(attempt.id, result, self.clock()):
            log.warning("attempt lost", job=attempt.job, runner=attempt.runner, reason=reason)
            await tx.subjects.wake_run(attempt.run_id, self.clock())

    def _announce(self) -> None:
        self.doorbell.ring()
        self.news.ring()
