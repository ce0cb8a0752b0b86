"""Leases on attempts: claimed, renewed, and ended by a result or by expiry."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import structlog

from bot.asyncutil import Signal
from bot.fleet.cancellation import CancellationWatcher
from bot.fleet.estimates import update_estimates
from bot.fleet.noise import noise_history
from bot.fleet.placements import PlacementCache, host_of
from bot.fleet.quarantine import add_strikes, blockers, record_probe, record_result
from bot.fleet.scheduler import Placement, still_fits
from bot.fleet.shards import history_for, note_test_times, without_test_times
from bot.model import Attempt, Phase, Runner
from bot.policy.jobs.needs import whole_task
from bot.protocol import (
    Assignment,
    Gpu,
    Health,
    Offer,
    Outcome,
    Preparations,
    Purpose,
    Result,
    Task,
)
from bot.render import wording
from bot.settings import Settings
from bot.store.database import Store, Transaction
from bot.store.errors import TryAgainError
from bot.store.queries.runners import RunnerRecord, new_token
from bot.store.queries.secrets import EncryptionError, secrets_for

CLAIM_SECONDS = 25
# A runner asks again at once, so the plan goes on counting on it for this long.
BETWEEN_CLAIMS_SECONDS = 2

log = structlog.get_logger()


@dataclass
class LeaseService:
    """The server's side of the runner protocol."""

    store: Store
    settings: Settings
    clock: Callable[[], float]
    wakeup: Signal
    changed: Signal = field(default_factory=Signal)
    """Notified when an attempt is queued, stopped or cleaned up, or a machine changes."""
    closed: bool = False
    _listening_since: float = 0
    _last_expiry: float = 0

    @cached_property
    def placements(self) -> PlacementCache:
        return PlacementCache(self.store, self.clock, self.changed)

    @cached_property
    def cancellations(self) -> CancellationWatcher:
        return CancellationWatcher(self.store, self.changed)

    def close(self) -> None:
        """Ends the long polls, so that the process can stop."""
        self.closed = True
        self.cancellations.close()
        self.changed.notify()

    async def begin_poll(self, runner: Runner, offer: Offer) -> float:
        """Begins a request for work, and returns when it ends.

        Frees what the runner no longer holds: it restarted, or never got the assignment.
        """
        until = self.clock() + CLAIM_SECONDS
        async with self.store.transaction() as tx:
            is_news = await self.record_offer(tx, runner, offer, until)
            active_attempts = await tx.leases.active_attempts(runner.name)
            if gone := [active for active in active_attempts if active.id not in offer.holding]:
                await tx.locks.runs([active.run_id for active in gone])
            for active in gone:
                attempt = await tx.attempts.get(active.id)
                assert attempt
                await self.fault(tx, attempt, wording("runner_restarted"))
                await tx.leases.vacate(attempt.id)
        if gone:
            self.notify()
        elif is_news:
            self.changed.notify()
        return until

    async def record_offer(
        self, tx: Transaction, runner: Runner, offer: Offer, until: float
    ) -> bool:
        """Locks the runner. True if the plan is out of date."""
        record, now = await tx.runners.lock(runner.name), self.clock()
        probed = await record_probe(tx, record, offer.health, now)
        await tx.runners.change(runner.name, offer=offer, listening_until=until)
        return record.listening_until <= now or not _is_unchanged(record, probed, offer)

    async def end_poll(self, runner: Runner, until: float, *, hung_up: bool) -> None:
        """Ends a request for work, so that no job is kept for a runner that has left."""
        at = self.clock() + (0 if hung_up else BETWEEN_CLAIMS_SECONDS)
        async with self.store.transaction() as tx:
            await tx.runners.stop_listening(runner.name, planned=until, at=at)
        if hung_up:
            self.changed.notify()

    async def report_health(self, runner: Runner, health: Health) -> None:
        async with self.store.transaction() as tx:
            record = await tx.runners.lock(runner.name)
            probed = await record_probe(tx, record, health, self.clock())
        if blockers(probed) != blockers(record):
            self.changed.notify()

    async def has_assignment(self, runner: Runner) -> bool:
        """Whether there is a job for the runner, or its token is gone. Cheap to ask."""
        plan = await self.placements.current()
        return runner.name in plan.next_for or runner.name not in plan.registered

    async def claim(self, runner: Runner) -> Assignment | None:
        placement = (await self.placements.current()).next_for.get(runner.name)
        if placement is None:
            return None
        async with self.store.transaction() as tx:
            if not (taken := await self.take(tx, placement)):
                return None
            attempt, gpus = taken
            token, now = new_token(), self.clock()
            assignment = await self.assignment(tx, attempt, gpus, token)
            until = now + self.settings.lease_seconds
            if assignment and not await tx.leases.grant(
                attempt.id, runner.name, gpus, token, now, until
            ):
                return None
            await tx.subjects.wake_run(attempt.run_id, now)
        self.notify()
        return assignment

    async def preparations(self, runner: Runner, has: list[str]) -> Preparations | None:
        """What the runner is to prepare, or None if it has just that. Then it is cheap to ask."""
        planned = (await self.placements.current()).to_prepare.get(runner.name, [])
        if set(planned) == set(has):
            return None
        async with self.store.transaction() as tx:
            found = await tx.attempts.by_id({*planned, *has})
            wanted = [found[each] for each in planned if each in found and _is_queued(found[each])]
            # The assignment of one that it has just claimed may still be on its way.
            wanted += [each for each in found.values() if each.id in has and _runs_on(each, runner)]
            if {each.id for each in wanted} == set(has):
                return None
            await tx.runners.change(runner.name, preparing=[each.id for each in wanted])
            new = {each.id: await task_of(tx, each) for each in wanted if each.id not in has}
        return Preparations(keep=[each.id for each in wanted if each.id in has], new=new)

    async def prepared_by(self, runner: RunnerRecord, attempt_id: str) -> Attempt | None:
        """The attempt, while this runner may read its commit, caches and needed artifacts."""
        async with self.store.transaction() as tx:
            attempt = await tx.attempts.get(attempt_id)
        if attempt and _is_queued(attempt) and attempt.id in runner.preparing:
            return attempt
        return attempt if attempt and _runs_on(attempt, runner) else None

    async def release(self, attempt: Attempt, health: Health) -> None:
        """Frees its GPUs and its slot. It keeps its lease, and only its result can pass it."""
        assert attempt.runner
        if attempt.node:  # A cluster holds them until the runner exits.
            return
        now = self.clock()
        async with self.store.transaction() as tx:
            record = await tx.runners.lock(attempt.runner)
            await tx.locks.runs([attempt.run_id])
            if await tx.leases.release(attempt.id, now):
                await record_probe(tx, record, health, now)
        self.changed.notify()

    async def renew(self, attempt_id: str) -> bool:
        try:
            async with self.store.transaction() as tx:
                return await tx.leases.renew(attempt_id, self.clock() + self.settings.lease_seconds)
        except TryAgainError:  # A full database can still be read, so nothing else would notice.
            self._listening_since = self.clock()
            raise

    async def finish(self, attempt: Attempt, result: Result) -> bool:
        """Frees the GPUs in any case. False if the result comes too late to count."""
        if result.outcome is Outcome.CANCELLED and not attempt.jit_runner:
            # Had the server cancelled it, this would come too late. So the machine gave up.
            result = result.model_copy(update={"outcome": Outcome.MACHINE_FAULT})
        report, result = result.shard, without_test_times(result)
        now = self.clock()
        async with self.store.transaction() as tx:
            # One transaction, so that no GPU is ever free with its last probe unrecorded.
            assert attempt.runner
            record = await tx.runners.lock(attempt.runner)
            if attempt.jit_runner:  # It may have moved to another job.
                attempt = await tx.attempts.locked(attempt.id)
            await tx.locks.runs([attempt.run_id])
            counts = await tx.attempts.finish(attempt.id, result, now)
            if await tx.leases.vacate(attempt.id):
                await record_result(tx, record, attempt, result, now)
                await tx.leases.add_gpu_use(attempt, result.gpu_use)
            if counts:  # Only a live read commits an autofix.
                await tx.subjects.wake_run(attempt.run_id, now, github_changed=bool(result.changes))
            if passed := counts and result.outcome is Outcome.PASSED:
                await _note_duration(tx, attempt, now)
            if counts and report:
                await note_test_times(tx, attempt, report, now)
        if passed:
            await add_strikes(self.store, attempt, now)
        self.notify()
        return counts or result == attempt.result

    async def expire_leases(self) -> None:
        """After its own outage the server gives runners a whole lease to be heard again."""
        now, lease = self.clock(), self.settings.lease_seconds
        if now - self._last_expiry > max(lease / 3, 2 * self.settings.tick_seconds):
            self._listening_since = now
        async with self.store.transaction() as tx:
            expired = await tx.leases.expired(now) if now - self._listening_since > lease else []
            if expired:
                await tx.locks.runs([attempt.run_id for attempt in expired])
            for attempt in expired:
                await self.fault(tx, attempt, wording("lease_expired", seconds=lease))
        self._last_expiry = now
        if expired:
            self.notify()

    async def review_queue(self) -> None:
        """Brings places and estimates up to date, in one process each period."""
        now, period = self.clock(), self.settings.progress_seconds
        async with self.store.transaction() as tx:
            due = await tx.queue.resource_requests() and await tx.repositories.claim_timer(
                "queue", now, period
            )
        if due and await update_estimates(self.store, now, period):
            self.wakeup.notify()

    async def take(self, tx: Transaction, placement: Placement) -> tuple[Attempt, list[Gpu]] | None:
        """The plan may be a moment old, so the machine and the attempt are read again."""
        record, now = await tx.runners.lock(placement.host), self.clock()
        host = host_of(record, await tx.leases.active_attempts(record.name), now)
        attempt = await tx.attempts.get(placement.job.id)
        if not (attempt and attempt.phase is Phase.QUEUED and still_fits(placement, host, now)):
            return None
        await tx.locks.runs([attempt.run_id])
        if attempt.task is None:  # Or it would stay at the front of the queue.
            await self.fault(tx, attempt, wording("unreadable"))
            self.notify()
            return None
        if (await tx.pauses.of(attempt.task.repository_id)).reason is not None:
            return None
        return attempt, [gpu for gpu in host.offer.gpus if gpu.id in placement.gpus]

    async def assignment(
        self, tx: Transaction, attempt: Attempt, gpus: list[Gpu], token: str
    ) -> Assignment | None:
        """None, with the attempt ended, if its secrets cannot be read."""
        task = await task_of(tx, attempt)
        try:
            stored = await tx.secrets.all(task.repository_id)
            secrets = secrets_for(task, stored, self.settings.secret_keys)
        except EncryptionError as error:
            await self.fault(tx, attempt, str(error))
            return None
        return Assignment(
            attempt_id=attempt.id,
            token=token,
            task=task,
            gpus=gpus,
            secrets=secrets,
            withheld_secrets=[name for name in task.secret_names if name not in secrets],
            noise=await noise_history(tx, attempt, gpus),
            test_history=await history_for(tx, attempt),
        )

    async def fault(self, tx: Transaction, attempt: Attempt, reason: str) -> None:
        await self.end(tx, attempt, Result(outcome=Outcome.MACHINE_FAULT, reason=reason))

    async def end(self, tx: Transaction, attempt: Attempt, result: Result) -> bool:
        """Ends an attempt for which no runner will report. False if it had ended."""
        now = self.clock()
        # Only an attempt that has started is tried again.
        started = {"started_at": now} if attempt.phase is Phase.PENDING else {}
        if ended := await tx.attempts.finish(attempt.id, result, now, **started):
            reason = result.reason
            log.warning("attempt lost", job=attempt.job, runner=attempt.runner, reason=reason)
            await tx.subjects.wake_run(attempt.run_id, now)
        return ended

    def notify(self) -> None:
        self.wakeup.notify()
        self.changed.notify()


async def task_of(tx: Transaction, attempt: Attempt) -> Task:
    sources = [each for ids in (attempt.outputs_from or {}).values() for each in ids]
    return whole_task(attempt, await tx.attempts.by_id(sources) if sources else {})


def _is_queued(attempt: Attempt) -> bool:
    return attempt.phase is Phase.QUEUED and attempt.task is not None


def _runs_on(attempt: Attempt, runner: Runner) -> bool:
    is_own = attempt.phase is Phase.RUNNING and attempt.runner == runner.name
    return is_own and not attempt.jit_runner


def _is_unchanged(record: RunnerRecord, probed: RunnerRecord, offer: Offer) -> bool:
    passing = {"holding": offer.holding, "health": offer.health}
    same_offer = record.offer is not None and record.offer.model_copy(update=passing) == offer
    return same_offer and blockers(probed) == blockers(record)


async def _note_duration(tx: Transaction, passed: Attempt, now: float) -> None:
    """A fork writes no history that other jobs read."""
    task = passed.task
    if task and passed.started_at and not task.fork and task.purpose is not Purpose.BASELINE_BUILD:
        held = (passed.released_at or now) - passed.started_at
        await tx.queue.add_duration(task.repository_id, passed.ref, held)
