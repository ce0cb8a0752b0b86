"""The server's side of a cluster: it answers the provisioner, and starts pending attempts.

A provisioner remembers nothing. Each poll lists all of its jobs, and is compared with the store.
"""

from dataclasses import dataclass

from bot.fleet.estimates import REVIEWS_BETWEEN_CHANGES
from bot.fleet.leases import LeaseService, task_of
from bot.fleet.quarantine import avoid_node, record_decline
from bot.model import Attempt, Phase, Runner
from bot.protocol import (
    Assignment,
    ClusterCapacity,
    ClusterJob,
    ClusterOrders,
    ClusterReport,
    Outcome,
    Result,
    Start,
    Submission,
)
from bot.render import wording
from bot.store.database import Transaction
from bot.store.queries.leases import ActiveAttempt
from bot.store.queries.runners import new_token

SUBMISSIONS_PER_POLL = 32


@dataclass(frozen=True)
class ClusterService:
    fleet: LeaseService

    async def begin_poll(self, runner: Runner, report: ClusterReport) -> float:
        """Ends the attempts whose jobs are over, and returns when the poll ends."""
        fleet, cluster = self.fleet, report.offer.cluster
        assert cluster
        until, woken = fleet.clock() + report.wait_seconds, False
        async with fleet.store.transaction() as tx:
            is_news = await fleet.record_offer(tx, runner, report.offer, until)
            if report.jobs is not None:
                woken = await self._compare(tx, runner, cluster, report.jobs)
        if woken:
            fleet.notify()
        elif is_news:
            fleet.changed.notify()
        return until

    async def submissions(self, runner: Runner) -> list[Submission]:
        found: list[Submission] = []
        while len(found) < SUBMISSIONS_PER_POLL and (submission := await self._next(runner)):
            found.append(submission)
            self.fleet.changed.notify()
        return found

    async def orders(self, runner: Runner, submit: list[Submission]) -> ClusterOrders:
        async with self.fleet.store.transaction() as tx:
            active = await tx.leases.active_attempts(runner.name)
        wanted = [each.id for each in active if each.phase is not Phase.DONE]
        return ClusterOrders(runner=runner.name, submit=submit, wanted=wanted)

    async def start(self, attempt: Attempt, start: Start) -> Assignment | None:
        """None if it is not to run. Only now are its secrets read, and its GPU-hours counted."""
        fleet, now = self.fleet, self.fleet.clock()
        assert attempt.runner
        async with fleet.store.transaction() as tx:
            record = await tx.runners.lock(attempt.runner)
            attempt = await tx.attempts.locked(attempt.id)
            if attempt.phase is not Phase.PENDING or not attempt.task:
                return None
            gpus, until = start.gpus, now + fleet.settings.lease_seconds
            await tx.leases.start(attempt, start.node, gpus, start.token, now, until)
            await tx.subjects.wake_run(attempt.run_id, now)
            if problem := start.problem:
                await avoid_node(tx, record, start.node, problem, now)
            elif (pause := (await tx.pauses.of(attempt.task.repository_id)).reason) is not None:
                problem = wording("paused", reason=pause)
            assignment = None
            if problem:
                await fleet.end(tx, attempt, _declined(problem))
            else:
                assignment = await fleet.assignment(tx, attempt, gpus, start.token)
        fleet.notify()
        return assignment

    async def repeat_start(self, attempt: Attempt, start: Start) -> Assignment | None:
        """For the runner that has started it, and has lost the answer."""
        if attempt.phase is not Phase.RUNNING or attempt.node != start.node:
            return None
        async with self.fleet.store.transaction() as tx:
            return await self.fleet.assignment(tx, attempt, attempt.gpus, start.token)

    async def _next(self, runner: Runner) -> Submission | None:
        fleet = self.fleet
        if not (placement := (await fleet.placements.current()).next_for.get(runner.name)):
            return None
        async with fleet.store.transaction() as tx:
            if not (taken := await fleet.take(tx, placement)):
                return None
            attempt, token = taken[0], new_token()
            if not await tx.leases.submit(attempt.id, runner.name, token):
                return None
            avoided = (await tx.runners.lock(runner.name)).avoided_at(fleet.clock())
            task = await task_of(tx, attempt)
        return Submission(attempt_id=attempt.id, token=token, task=task, avoided_nodes=[*avoided])

    async def _compare(
        self, tx: Transaction, runner: Runner, cluster: ClusterCapacity, listed: list[ClusterJob]
    ) -> bool:
        """True if it has changed an attempt."""
        jobs = {job.attempt_id: job for job in listed}
        active = await tx.leases.active_attempts(runner.name)
        over = [each for each in active if each.id not in jobs or jobs[each.id].state == "ended"]
        reasons = {
            each.id: reason
            for each in active
            if (reason := self._new_reason(each, cluster, jobs.get(each.id)))
        }
        explained = [each.run_id for each in active if each.id in reasons]
        if not (over or explained):
            return False
        now, declined = self.fleet.clock(), False
        await tx.locks.runs([*explained, *(each.run_id for each in over)])
        for each in over:
            attempt = await tx.attempts.get(each.id)
            assert attempt
            job = jobs.get(each.id)
            result = _result_of(job, attempt, cluster)
            if await self.fleet.end(tx, attempt, result) and result.declined:
                if job and job.sick_node:
                    record = await tx.runners.lock(runner.name)
                    await avoid_node(tx, record, job.sick_node, job.reason, now)
                else:
                    declined = True
            await tx.leases.vacate(each.id)
        if declined:
            await record_decline(tx, await tx.runners.lock(runner.name), True, now)
        if reasons:
            await tx.queue.set_estimates(reasons, now)
        for run_id in set(explained):
            await tx.subjects.wake_run(run_id, now)
        return True

    def _new_reason(
        self, attempt: ActiveAttempt, cluster: ClusterCapacity, job: ClusterJob | None
    ) -> str | None:
        """Each costs a request to GitHub, so one that keeps changing is shown now and then."""
        if not (job and job.state == "pending" and job.reason and attempt.phase is Phase.PENDING):
            return None
        period = REVIEWS_BETWEEN_CHANGES * self.fleet.settings.progress_seconds
        if self.fleet.clock() < attempt.estimate_at + period:
            return None
        reason = wording("pending_reason", cluster=cluster, job=job)
        return reason if reason != attempt.estimate else None


def _result_of(job: ClusterJob | None, attempt: Attempt, cluster: ClusterCapacity) -> Result:
    """An attempt that has run no step can be turned down."""
    is_pending = attempt.phase is Phase.PENDING
    if job is None:
        reason = wording("cluster_lost_job", cluster=cluster)
        return Result(outcome=Outcome.MACHINE_FAULT, reason=reason, declined=is_pending)
    if (job.declined or job.sick_node) and is_pending:
        return _declined(job.reason)
    is_early = is_pending and job.outcome is Outcome.TIMED_OUT  # The job's time had not begun.
    return Result(outcome=Outcome.MACHINE_FAULT if is_early else job.outcome, reason=job.reason)


def _declined(reason: str) -> Result:
    return Result(outcome=Outcome.MACHINE_FAULT, reason=reason, declined=True)
