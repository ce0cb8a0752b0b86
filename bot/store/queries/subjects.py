"""Subjects: what was last seen of them, and marking them as due for a reconcile."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from sqlalchemy import ColumnElement, case, exists, func, select, update

from bot.model import (
    CachedRead,
    EventKind,
    PullRequest,
    PullRequestSubject,
    PullState,
    RefEvent,
    RefSubject,
    Repository,
    Subject,
)
from bot.store.queries.base import Insert, Queries, lookup
from bot.store.queries.locks import locked_subjects
from bot.store.tables import attempts, repositories, runs, served_runs, subjects

_BY_ID = lookup(PullRequestSubject, subjects, "id").add_columns(
    *subjects.c["repository_id", "ref_event"]
)
_SUBJECT: TypeAdapter[Subject] = TypeAdapter(Annotated[Subject, Field(discriminator="event")])


class Subjects(Queries):
    async def find(self, repository_id: int, event: EventKind, key: str) -> int | None:
        same = (subjects.c.event == event) & (subjects.c.key == key)
        found: int | None = await self._value(
            select(subjects.c.id).where(subjects.c.repository_id == repository_id, same)
        )
        return found

    async def pull_request(self, repository_id: int, number: int, now: float) -> int:
        """Finds or makes the subject, and locks it."""
        key = {"repository_id": repository_id, "event": EventKind.PULL_REQUEST, "key": str(number)}
        while not (found := await self.lock(repository_id, EventKind.PULL_REQUEST, str(number))):
            await self._insert_new(subjects, **key, created_at=now)
        return found

    async def lock(self, repository_id: int, event: EventKind, key: str) -> int | None:
        same = (subjects.c.event == event) & (subjects.c.key == key)
        found: int | None = await self._value(
            locked_subjects((subjects.c.repository_id == repository_id) & same)
        )
        return found

    async def pull_with_head(self, repository_id: int, sha: str) -> int | None:
        """The number of a pull request that was last seen at this commit; an open one if any."""
        rows = await self._rows(
            select(subjects.c.key, subjects.c.last_seen).filter_by(
                repository_id=repository_id, event=EventKind.PULL_REQUEST, last_seen_sha=sha
            )
        )
        return max(((row["last_seen"].open, int(row["key"])) for row in rows), default=(0, None))[1]

    async def pull_that_had(self, repository_id: int, sha: str) -> int | None:
        """The number of a pull request whose run of this commit has been superseded."""
        replaced = (
            select(subjects.c.key)
            .join(runs)
            .where(runs.c.head_sha == sha, runs.c.superseded.is_not(None))
        )
        own = (subjects.c.repository_id == repository_id) & (
            subjects.c.event == EventKind.PULL_REQUEST
        )
        key = await self._value(replaced.where(own).order_by(runs.c.id.desc()).limit(1))
        return int(key) if key else None

    async def start(
        self, repository_id: int, event: EventKind, key: str, ref_event: RefEvent, now: float
    ) -> bool:
        """Makes a subject that is no pull request, already due. False if it was there."""
        return await self._insert_new(
            subjects,
            repository_id=repository_id,
            event=event,
            key=key,
            ref_event=ref_event,
            branch=ref_event.branch,
            created_at=now,
            due_at=now,
        )

    async def get(self, subject_id: int) -> Subject:
        [row] = await self._rows(_BY_ID, id=subject_id)
        owner = await self._get(Repository, repositories, id=row["repository_id"])
        return _SUBJECT.validate_python(row | {"repository": owner})

    async def last_seen_states(
        self, repository_id: int, numbers: list[int]
    ) -> dict[int, PullState | None]:
        rows = await self._rows(
            select(subjects.c.key, subjects.c.last_seen).where(
                subjects.c.repository_id == repository_id,
                subjects.c.event == EventKind.PULL_REQUEST,
                subjects.c.key.in_(map(str, numbers)),
            )
        )
        return {int(row["key"]): row["last_seen"] for row in rows}

    async def record_events(self, pulls: Iterable[tuple[int, PullRequest]], now: float) -> None:
        """Notes what events or a list say of pull requests, by repository id, and wakes them."""
        rows = [
            _woken(repository_id, pull.number, now) | _last_seen_columns(pull) | {"head_since": now}
            for repository_id, pull in sorted(pulls, key=lambda pair: (pair[0], pair[1].number))
        ]
        await self._insert_each(subjects, _or_record, rows)

    async def observe(self, subject_id: int, pull: PullRequest, now: float) -> None:
        """Notes a read that is believed."""
        since = _head_since(pull.state.head_sha, now)
        await self._set(subject_id, **_last_seen_columns(pull), head_since=since)

    async def cache_read(self, subject_id: int, cached_read: CachedRead | None) -> None:
        await self._set(
            subject_id, cached_read=cached_read, cached_at=cached_read and cached_read.read_at
        )

    async def count_busy(self, installation_id: int, since: float) -> int:
        """How many of an installation's subjects have had jobs going lately."""
        own = select(repositories.c.id).where(repositories.c.installation_id == installation_id)
        busy = (subjects.c.cached_at >= since) & subjects.c.repository_id.in_(own)
        return int(await self._value(select(func.count()).where(busy)))

    async def expect_labels(self, subject_id: int, labels: list[str]) -> None:
        """After adding labels, so that a read that lacks them counts as stale."""
        last_seen = await self._value(
            select(subjects.c.last_seen).where(subjects.c.id == subject_id)
        )
        expected = last_seen.labels | frozenset(map(str.casefold, labels))
        await self._set(subject_id, last_seen=last_seen.model_copy(update={"labels": expected}))

    async def count_stale_read(self, subject_id: int, now: float) -> None:
        await self._set(subject_id, stale_since=now, stale_reads=subjects.c.stale_reads + 1)

    async def has_successor(self, subject: RefSubject, tip: str | None) -> bool:
        """Whether a later run of the branch has begun; for a push, the run of the live tip."""
        later = runs.c.head_sha == tip if tip else subjects.c.id > subject.id
        rows = await self._values(
            select(subjects.c.ref_event)
            .join(runs)
            .where(self._on_branch(subject.repository.id, subject.event, subject.ref_event.branch))
            .where(later, subjects.c.id != subject.id)
            .where(exists().where(attempts.c.run_id == runs.c.id))
        )
        return any(ref_event.schedule == subject.ref_event.schedule for ref_event in rows)

    async def wake(self, subject_id: int, now: float, *, github_changed: bool = True) -> None:
        await self._wake(subjects.c.id == subject_id, now, int(github_changed))

    async def wake_commit(self, repository_id: int, sha: str, now: float) -> None:
        """Those whose check lists the commit's served jobs."""
        current = select(runs.c.subject_id).filter_by(head_sha=sha, superseded=None)
        own = (subjects.c.repository_id == repository_id) & (subjects.c.event != EventKind.ACTIONS)
        await self._wake(own & subjects.c.id.in_(current), now, generation=0)

    async def wake_pull_requests(self, pulls: Iterable[tuple[int, int]], now: float) -> None:
        """By repository id and number. It makes the subjects that are missing."""
        await self._insert_each(subjects, _or_wake, [_woken(*pull, now) for pull in sorted(pulls)])

    async def wake_run(self, run_id: int, now: float, *, github_changed: bool = False) -> None:
        """For what its jobs did, which is seldom a reason to ask GitHub again."""
        owner = select(runs.c.subject_id).where(runs.c.id == run_id).scalar_subquery()
        await self._wake(subjects.c.id == owner, now, int(github_changed))

    async def wake_unfinished(
        self, repository_id: int, event: EventKind, branch: str, now: float, *, but: int = 0
    ) -> None:
        unfinished = exists().where(
            runs.c.subject_id == subjects.c.id,
            attempts.c.run_id == runs.c.id,
            attempts.c.phase != "done",
        )
        others = self._on_branch(repository_id, event, branch) & (subjects.c.id != but)
        await self._wake(others & unfinished, now)

    async def wake_unfinished_actions(self, repository_id: int, now: float) -> None:
        """Each is read again, since other jobs of it may fit the label sets now."""
        own = (subjects.c.repository_id == repository_id) & (subjects.c.event == EventKind.ACTIONS)
        await self._wake(unfinished := own & subjects.c.due_at.is_not(None), now)
        woken = served_runs.c.subject_id.in_(select(subjects.c.id).where(unfinished))
        await self._change(update(served_runs).where(woken).values(read_wanted=True))

    async def wake_watchers(self, repository_id: int, sha: str, now: float) -> None:
        watching = (
            select(runs.c.subject_id)
            .join(attempts)
            .where(runs.c.head_sha == sha, attempts.c.phase == "watching")
        )
        await self._wake(
            (subjects.c.repository_id == repository_id) & subjects.c.id.in_(watching), now
        )

    async def _wake(self, which: ColumnElement[bool], now: float, generation: int = 1) -> None:
        rows = update(subjects).where(subjects.c.id.in_(locked_subjects(which)))
        await self._change(rows.values(_waking(now, generation)))

    async def _set(self, subject_id: int, **values: Any) -> None:
        await self._change(update(subjects).where(subjects.c.id == subject_id).values(values))

    @staticmethod
    def _on_branch(repository_id: int, event: EventKind, branch: str) -> ColumnElement[bool]:
        same_repository = subjects.c.repository_id == repository_id
        return same_repository & (subjects.c.event == event) & (subjects.c.branch == branch)


def _woken(repository_id: int, number: int, now: float) -> dict[str, Any]:
    key = {"repository_id": repository_id, "event": EventKind.PULL_REQUEST, "key": str(number)}
    return key | {"created_at": now, "due_at": now}


def _last_seen_columns(pull: PullRequest) -> dict[str, Any]:
    last_seen = {
        "last_seen": pull.state,
        "last_seen_sha": pull.state.head_sha,
        "last_seen_at": pull.updated_at,
    }
    return last_seen | {"stale_since": None, "stale_reads": 0}


def _head_since(sha: object, now: object) -> ColumnElement[float]:
    return case((subjects.c.last_seen_sha == sha, subjects.c.head_since), else_=now)


def _waking(now: object, generation: int = 1) -> dict[str, Any]:
    due = case((subjects.c.due_at < now, subjects.c.due_at), else_=now)
    return {
        "wakes": subjects.c.wakes + 1,
        "generation": subjects.c.generation + generation,
        "due_at": due,
    }


def _or_wake(insert: Insert, **changes: Any) -> Insert:
    return insert.on_conflict_do_update(
        index_elements=["repository_id", "event", "key"],
        set_=_waking(insert.excluded.due_at) | changes,
    )


def _or_record(insert: Insert) -> Insert:
    """An older event leaves `last_seen` as it is, but another head in it resets `head_since`."""
    new, old = insert.excluded, subjects.c
    latest = {
        name: case((new.last_seen_at < old.last_seen_at, old[name]), else_=new[name])
        for name in ("last_seen", "last_seen_sha", "last_seen_at", "stale_since", "stale_reads")
    }
    return _or_wake(insert, **latest, head_since=_head_since(new.last_seen_sha, new.head_since))
