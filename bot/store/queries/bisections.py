"""Bisections. Each is a subject, and only its own reconcile writes its trials."""

from sqlalchemy import insert, literal, select, update

from bot.model import EventKind
from bot.model.bisections import Bisection, BisectionPlan, Trial
from bot.store.queries.base import Queries
from bot.store.queries.subjects import Subjects
from bot.store.tables import bisections, image_pins, subjects


class Bisections(Queries):
    async def add(self, subject_id: int, plan: BisectionPlan, first: Trial) -> None:
        await self._change(
            insert(bisections).values(subject_id=subject_id, plan=plan, trials=[first], going=True)
        )

    async def get(self, subject_id: int) -> Bisection:
        return await self._get(Bisection, bisections, subject_id=subject_id)

    async def going_on(self, repository_id: int, ref: str) -> list[Bisection]:
        """Those of a branch, or of a pull request's ref, that have not ended or been stopped."""
        same = {"repository_id": repository_id, "event": EventKind.BISECT, "branch": ref}
        theirs = bisections.c.subject_id.in_(select(subjects.c.id).filter_by(**same))
        found = select(bisections).where(theirs, bisections.c.going, bisections.c.stopped.is_(None))
        return await self._all(Bisection, found.order_by(bisections.c.subject_id))

    async def lock_starts(self, repository_id: int) -> None:
        """So that two that start at once count each other."""
        await self._advisory_lock(f"bisections of {repository_id}")

    async def save(self, bisection: Bisection) -> None:
        """Not `stopped`, which others may have written meanwhile."""
        row = update(bisections).filter_by(subject_id=bisection.subject_id)
        await self._change(row.values(trials=bisection.trials, going=bisection.going))

    async def stop(self, subject_id: int, reason: str, now: float) -> bool:
        """False if it has ended already. Its next reconcile cancels its jobs."""
        await Subjects(self._connection).wake(subject_id, now)  # First, since it locks the subject.
        row = update(bisections).filter_by(subject_id=subject_id, going=True, stopped=None)
        return await self._change(row.values(stopped=reason))

    async def hand_on_images(self, earlier_run: int, run: int) -> None:
        """A tag that moves between two trials would be taken for a commit's doing."""
        pins = select(literal(run), *image_pins.c["image", "digest"]).filter_by(run_id=earlier_run)
        await self._change(insert(image_pins).from_select(["run_id", "image", "digest"], pins))
