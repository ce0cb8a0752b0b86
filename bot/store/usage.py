"""GPU-hours, added up in the database: a busy project's week has 350,000 attempts."""

from collections.abc import Collection
from typing import Literal

from sqlalchemy import func, select

from bot.model import Value
from bot.store.queries import Queries
from bot.store.tables import attempts, repositories, runs, subjects


class Share(Value):
    """What one author's runs of a subject, or a job in all its runs, have used."""

    repository: str
    gpu_hours: float
    attempts: int
    job: str = ""
    author: str = ""
    event: str = ""
    key: str = ""


_GROUPS = {"subject": [runs.c.author, subjects.c.event, subjects.c.key], "job": [attempts.c.job]}


class Usage(Queries):
    async def shares(
        self,
        by: Literal["subject", "job"],
        since: float,
        now: float,
        repository_ids: Collection[int] | None,
    ) -> list[Share]:
        seconds = func.coalesce(attempts.c.finished_at, now) - attempts.c.started_at
        group = [repositories.c.full_name.label("repository"), *_GROUPS[by]]
        found = (
            select(*group, func.count().label("attempts"))
            .add_columns(func.sum(attempts.c.gpu_count * seconds / 3600).label("gpu_hours"))
            .select_from(attempts.join(runs).join(subjects).join(repositories))
            .where(attempts.c.started_at >= since, attempts.c.gpu_count > 0)
            .group_by(*group)
        )
        if repository_ids is not None:
            found = found.where(repositories.c.id.in_(repository_ids))
        return await self._all(Share, found)
