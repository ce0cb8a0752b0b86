"""Runs, and the checks that each would like its commit to show."""

from typing import Any

from sqlalchemy import case, func, insert, select, update

from bot.model import (
    CheckReport,
    EventKind,
    JobSummary,
    RefEvent,
    Run,
    RunOptions,
    RunSpec,
    Value,
    Verdict,
)
from bot.policy.jobs.verdict import verdict_of
from bot.store.queries.base import Queries, lookup
from bot.store.tables import attempts, image_pins, runs, subjects

_LATEST = lookup(Run, runs, "subject_id").order_by(runs.c.id.desc()).limit(1)
_OF_COMMIT = lookup(Run, runs, "subject_id", "head_sha").order_by(runs.c.id)


class CommitReport(Value):
    """One run's checks on a commit."""

    subject_id: int
    event: EventKind
    ref_event: RefEvent | None
    superseded: str | None
    reports: list[CheckReport]


class Runs(Queries):
    async def create(self, subject_id: int, spec: RunSpec, author: str, now: float) -> Run:
        """Inputs and overrides belong to the commit, so a new run of it keeps them."""
        earlier = await self.with_jobs_of(subject_id, spec)
        options = (
            earlier[-1].options.model_copy(update={"chosen_tests": []}) if earlier else RunOptions()
        )
        subject = select(subjects.c.repository_id, subjects.c.event, subjects.c.branch)
        new = insert(runs).values(
            **(await self._rows(subject.filter_by(id=subject_id)))[0],
            verdict=Verdict.QUEUED,
            subject_id=subject_id,
            head_sha=spec.head_sha,
            author=author.casefold(),
            created_at=now,
            spec=spec,
            options=options,
            reports=[],
            published=True,
        )
        run_id = await self._value(new.returning(runs.c.id))
        return Run(id=run_id, subject_id=subject_id, spec=spec, options=options)

    async def get(self, run_id: int) -> Run:
        return await self._get(Run, runs, id=run_id)

    async def latest(self, subject_id: int) -> Run | None:
        return await self._one(Run, _LATEST, subject_id=subject_id)

    async def with_jobs_of(self, subject_id: int, spec: RunSpec) -> list[Run]:
        """The subject's runs of the same jobs on the same commit, oldest first."""
        found = await self._all(Run, _OF_COMMIT, subject_id=subject_id, head_sha=spec.head_sha)
        return [run for run in found if run.spec.has_jobs_of(spec)]

    async def supersede(self, subject_id: int, reason: str) -> list[int]:
        current = update(runs).where(runs.c.subject_id == subject_id, runs.c.superseded.is_(None))
        going = runs.c.verdict.in_([each for each in Verdict if not each.completed])
        current = current.values(
            verdict=case((going, Verdict.CANCELLED.value), else_=runs.c.verdict)
        )
        return await self._values(
            current.values(superseded=reason, published=False).returning(runs.c.id)
        )

    async def set_options(self, run_id: int, options: RunOptions) -> None:
        await self._set(run_id, options=options)

    async def note_autofix(self, run_id: int, note: str) -> None:
        await self._set(run_id, autofix_note=note)

    async def report(self, run_id: int, reports: list[CheckReport], jobs: list[JobSummary]) -> None:
        """A run in Actions has jobs, but no check of its own."""
        verdict = reports[-1].verdict if reports else verdict_of(jobs)
        await self._set(
            run_id, reports=reports, jobs=jobs, verdict=verdict, superseded=None, published=False
        )

    async def unpublished_commits(self, subject_id: int) -> list[str]:
        mine = select(runs.c.head_sha).where(runs.c.subject_id == subject_id, ~runs.c.published)
        return list(dict.fromkeys(await self._values(mine.order_by(runs.c.id.desc()))))

    async def mark_published(self, subject_id: int, sha: str) -> None:
        mine = update(runs).where(runs.c.subject_id == subject_id, runs.c.head_sha == sha)
        await self._change(mine.values(published=True))

    async def commit_reports(self, repository_id: int, sha: str) -> list[CommitReport]:
        """Oldest first."""
        found = (
            select(runs.c.subject_id, subjects.c.event, runs.c.superseded, runs.c.reports)
            .add_columns(subjects.c.ref_event)
            .join(subjects)
            .where(subjects.c.repository_id == repository_id, runs.c.head_sha == sha)
            .where(subjects.c.event != EventKind.BISECT)
        )
        return await self._all(CommitReport, found.order_by(runs.c.id))

    async def cooldown_starts(self, repository_id: int, author: str) -> dict[int, float]:
        """When this author's latest runs began a job that uses the cooldown."""
        counts = attempts.c.started_at.is_not(None) | attempts.c.phase.in_(["queued", "pending"])
        counts |= attempts.c.in_actions | attempts.c.workflow_run_id.is_not(None)
        began = func.min(func.coalesce(attempts.c.started_at, attempts.c.created_at)).label("began")
        rows = await self._rows(
            select(runs.c.id, began)
            .select_from(runs.join(attempts).join(subjects))
            .where(subjects.c.repository_id == repository_id, runs.c.author == author.casefold())
            .where(subjects.c.event == EventKind.PULL_REQUEST, attempts.c.uses_cooldown, counts)
            .group_by(runs.c.id)
            .order_by(began.desc())
            .limit(50)
        )
        return {row["id"]: row["began"] for row in rows}

    async def pin_image(self, run_id: int, image: str, digest: str | None) -> str | None:
        if digest:
            await self._insert_new(image_pins, run_id=run_id, image=image, digest=digest)
        pinned = select(image_pins.c.digest).filter_by(run_id=run_id, image=image)
        found: str | None = await self._value(pinned)
        return found

    async def _set(self, run_id: int, **values: Any) -> None:
        await self._change(update(runs).where(runs.c.id == run_id).values(values))
