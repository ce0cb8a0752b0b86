"""Tests that both failed and passed on one commit."""

from collections.abc import Iterable

from sqlalchemy import func, select

from bot.model import Value
from bot.store.queries import Queries
from bot.store.tables import flakes


class FlakyTest(Value):
    job: str
    test: str
    commits: int
    last_seen_at: float


class Flakes(Queries):
    async def note(
        self, repository_id: int, sha: str, job: str, tests: Iterable[str], now: float
    ) -> None:
        for test in tests:
            key = {"repository_id": repository_id, "job": job, "digest": test, "sha": sha}
            await self._insert_new(flakes, **key, test=test, seen_at=now)

    async def since(
        self, repository_id: int, since: float, job: str | None = None, limit: int = 1000
    ) -> list[FlakyTest]:
        """The flakiest first."""
        commits = func.count().label("commits")
        found = (
            select(
                flakes.c.job,
                flakes.c.test,
                commits,
                func.max(flakes.c.seen_at).label("last_seen_at"),
            )
            .where(flakes.c.repository_id == repository_id, flakes.c.seen_at >= since)
            .group_by(flakes.c.job, flakes.c.test)
            .order_by(commits.desc(), flakes.c.job, flakes.c.test)
            .limit(limit)
        )
        return await self._all(FlakyTest, found.where(flakes.c.job == job) if job else found)
