"""Attempts, as the fleet sees them: claimed and leased."""

from sqlalchemy import func, insert, select, true, update

from bot.model import Attempt, Phase, Value
from bot.model.resources import ResourceRequest
from bot.protocol import Gpu, GpuUse, Result
from bot.store.queries.base import Queries
from bot.store.queries.runners import digest
from bot.store.tables import attempts, gpu_use, resource_requests


class ActiveAttempt(Value):
    """An attempt on a machine, from its claim to its clean-up."""

    id: str
    run_id: int
    job: str
    runner: str
    node: str | None
    phase: Phase
    estimate: str | None
    estimate_at: float
    gpus: list[Gpu]
    gpu_count: int
    """On all its nodes, whereas `gpus` are those of the first."""
    started_at: float
    """When it was queued, as long as it is pending."""
    released_at: float | None
    """From then on it only uploads, and holds neither its GPUs nor a slot."""
    expected_seconds: float | None
    resources: ResourceRequest
    repository_id: int


class LeasedAttempt(Attempt):
    occupying: bool


class Leases(Queries):
    async def active_attempts(self, runner: str | None = None) -> list[ActiveAttempt]:
        own = attempts.c["id", "run_id", "job", "runner", "node", "phase", "gpus", "gpu_count"]
        times = attempts.c["released_at", "expected_seconds", "estimate", "estimate_at"]
        since = func.coalesce(attempts.c.started_at, attempts.c.created_at).label("started_at")
        found = select(*own, *times, since, *resource_requests.c["resources", "repository_id"])
        found = found.join(resource_requests).where(attempts.c.occupying == true())
        return await self._all(
            ActiveAttempt, found.where(attempts.c.runner == runner if runner else true())
        )

    async def grant(
        self, attempt_id: str, runner: str, gpus: list[Gpu], token: str, now: float, until: float
    ) -> bool:
        return await self._change(
            update(attempts)
            .where(attempts.c.id == attempt_id, attempts.c.phase == Phase.QUEUED)
            .values(phase=Phase.RUNNING, runner=runner, gpus=gpus, gpu_count=len(gpus))
            .values(token_hash=digest(token), started_at=now, lease_until=until, occupying=True)
        )

    async def submit(self, attempt_id: str, runner: str, token: str) -> bool:
        """It takes a slot, but has no lease: it starts even while its provisioner is away."""
        return await self._change(
            update(attempts)
            .filter_by(id=attempt_id, phase=Phase.QUEUED)
            .values(phase=Phase.PENDING, runner=runner, token_hash=digest(token), occupying=True)
            .values(estimate=None, estimate_at=0)
        )

    async def start(
        self, attempt: Attempt, node: str, gpus: list[Gpu], token: str, now: float, until: float
    ) -> bool:
        """`gpus` are those of its first node."""
        count = len(gpus) * (attempt.task.job.nodes if attempt.task else 1)
        return await self._change(
            update(attempts)
            .filter_by(id=attempt.id, phase=Phase.PENDING)
            .values(phase=Phase.RUNNING, node=node, gpus=gpus, gpu_count=count)
            .values(token_hash=digest(token), started_at=now, lease_until=until)
        )

    async def holder(self, attempt_id: str, token: str) -> LeasedAttempt | None:
        return await self._find(LeasedAttempt, attempts, id=attempt_id, token_hash=digest(token))

    async def renew(self, attempt_id: str, until: float) -> bool:
        running = (attempts.c.id == attempt_id) & (attempts.c.phase == Phase.RUNNING)
        return await self._change(update(attempts).where(running).values(lease_until=until))

    async def running(self) -> set[str]:
        return set(await self._values(select(attempts.c.id).filter_by(phase=Phase.RUNNING)))

    async def expired(self, now: float) -> list[Attempt]:
        leased = select(attempts).where(attempts.c.phase.in_([Phase.PENDING, Phase.RUNNING]))
        return await self._all(Attempt, leased.where(attempts.c.lease_until < now))

    async def release(self, attempt_id: str, now: float) -> bool:
        """False if it held no GPUs or slot any more."""
        mine = update(attempts).filter_by(id=attempt_id, released_at=None)
        return await self._change(mine.where(attempts.c.occupying).values(released_at=now))

    async def add_gpu_use(self, attempt: Attempt, steps: list[GpuUse]) -> None:
        whose = {"run_id": attempt.run_id, "job": attempt.job, "started_at": attempt.started_at}
        if steps:
            await self._connection.execute(insert(gpu_use), [whose | dict(s) for s in steps])

    async def vacate(self, attempt_id: str) -> bool:
        """False if it held nothing any more."""
        mine = update(attempts).where(attempts.c.id == attempt_id, attempts.c.occupying)
        return await self._change(mine.values(occupying=False))

    async def started_on(self, runner: str, since: float) -> list[Attempt]:
        mine = select(attempts).where(attempts.c.runner == runner, attempts.c.started_at >= since)
        return await self._all(Attempt, mine)

    async def overrule(self, attempt_id: str, result: Result) -> None:
        await self._change(update(attempts).filter_by(id=attempt_id).values(result=result))

    async def void_tokens(self, runner: str) -> None:
        """Their leases end too, since nobody can renew them."""
        mine = update(attempts).where(attempts.c.occupying, attempts.c.runner == runner)
        await self._change(mine.values(token_hash=None, lease_until=0))
