"""Attempts, as the fleet sees them: queued, claimed and leased."""

from collections.abc import Collection

from sqlalchemy import select, update

from bot.model import Attempt, Phase
from bot.protocol import Gpu
from bot.store.queries import Queries
from bot.store.tables import attempts, repositories, runs, subjects
from bot.store.tokens import digest


class Queued(Attempt):
    repository: str
    avoid_runner: str | None


class Leased(Attempt):
    occupying: bool


class Leases(Queries):
    async def queue(self) -> list[Queued]:
        queued = (
            select(attempts, repositories.c.full_name.label("repository"))
            .select_from(attempts.join(runs).join(subjects).join(repositories))
            .where(attempts.c.phase == Phase.QUEUED, repositories.c.installed)
        )
        return await self._all(Queued, queued.order_by(attempts.c.place))

    async def occupying(self, runner: str) -> list[Attempt]:
        mine = select(attempts).where(attempts.c.occupying, attempts.c.runner == runner)
        return await self._all(Attempt, mine)

    async def grant(
        self, attempt_id: str, runner: str, gpus: list[Gpu], token: str, now: float, until: float
    ) -> bool:
        return await self._change(
            update(attempts)
            .where(attempts.c.id == attempt_id, attempts.c.phase == Phase.QUEUED)
            .values(phase=Phase.RUNNING, runner=runner, gpus=gpus, occupying=True)
            .values(token_hash=digest(token), started_at=now, lease_until=until)
        )

    async def holder(self, attempt_id: str, token: str) -> Leased | None:
        same = (attempts.c.id == attempt_id) & (attempts.c.token_hash == digest(token))
        return await self._one(Leased, select(attempts).where(same))

    async def renew(self, attempt_id: str, until: float) -> bool:
        running = (attempts.c.id == attempt_id) & (attempts.c.phase == Phase.RUNNING)
        return await self._change(update(attempts).where(running).values(lease_until=until))

    async def is_running(self, attempt_id: str) -> bool:
        phase = await self._value(select(attempts.c.phase).where(attempts.c.id == attempt_id))
        return bool(phase == Phase.RUNNING)

    async def expired(self, now: float) -> list[Attempt]:
        running = select(attempts).where(attempts.c.phase == Phase.RUNNING)
        return await self._all(Attempt, running.where(attempts.c.lease_until < now))

    async def vacate(self, attempt_ids: Collection[str]) -> None:
        mine = update(attempts).where(attempts.c.id.in_(attempt_ids))
        await self._change(mine.values(occupying=False))

    async def void_tokens(self, runner: str) -> None:
        mine = update(attempts).where(attempts.c.occupying, attempts.c.runner == runner)
        await self._change(mine.values(token_hash=None))
